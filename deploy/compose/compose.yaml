# evalmon with demo traffic, Prometheus, Alertmanager and Grafana: docker compose up --build
# Nothing here asks for a password, so every port is on loopback.
name: evalmon

x-evalmon: &evalmon
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  evalmon:
    <<: *evalmon
    command:
      - serve
      - --config=/etc/evalmon/monitor.yaml
      - --listen=0.0.0.0:8750
      - --data=/var/lib/evalmon/data
      - --allow-unauthenticated
    ports: ["127.0.0.1:8750:8750"]
    volumes:
      - &config ${EVALMON_CONFIG:-../../monitor/interfaces/demo/monitor.yaml}:/etc/evalmon/monitor.yaml:ro
      - evalmon:/var/lib/evalmon
    stop_grace_period: 30s
    restart: unless-stopped

  demo:
    <<: *evalmon
    command: [demo, --url=http://evalmon:8750]
    healthcheck: {disable: true}
    depends_on:
      evalmon: {condition: service_healthy}
    restart: unless-stopped

  # Runs once at each start, so the rules and dashboards always fit the config.
  generate:
    <<: *evalmon
    entrypoint: [sh, -ec]
    command:
      - |
        evalmon generate rules --config /etc/evalmon/monitor.yaml \
          --external-url http://127.0.0.1:8750 > rules.yml
        evalmon generate dashboard --config /etc/evalmon/monitor.yaml --folder dashboards \
          --external-url http://127.0.0.1:8750
    healthcheck: {disable: true}
    volumes:
      - *config
      - generated:/var/lib/evalmon

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://127.0.0.1:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - generated:/generated:ro
      - prometheus:/prometheus
    depends_on: &generated
      generate: {condition: service_completed_successfully}
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /generated/dashboards/quality.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/evalmon.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/evalmon.yml:ro
      - generated:/generated:ro
      - grafana:/var/lib/grafana
    depends_on: *generated
    restart: unless-stopped

volumes:
  evalmon:
  generated:
  prometheus:
  alertmanager:
  grafana:
