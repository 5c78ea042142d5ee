# No image is published. Build deploy/Dockerfile, push it, and name it here.
image:
  repository: ""
  tag: ""              # the default is the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of the config: --set-file config=monitor.yaml. The default is the example config.
# It is text so that Helm does not turn a class such as `no` into a boolean.
config: ""

tokens:
  # A Secret with the keys `read`, `write` and, for backups, `admin`. Without one, the chart makes
  # random tokens and keeps them across upgrades. That needs Helm to reach the cluster, so name one
  # under Argo CD.
  existingSecret: ""

# For the secrets that the config names. The monitor and the workers both get these.
env: []
volumes: []
volumeMounts: []

# For a new volume only. To grow one, see "Growing a volume" in docs/reference/deployment.md.
storage:
  size: 10Gi
  className: ""
resources:
  requests: {cpu: 500m, memory: 512Mi}
podAnnotations: {}
nodeSelector: {}
tolerations: []

# These two need the Prometheus Operator. `labels` are for its selectors.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  rules: ""            # with your own config: --set-file, from `evalmon generate rules`

# A ConfigMap for each dashboard, for Grafana's sidecar to find.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  quality: ""          # with your own config: --set-file, from `evalmon generate dashboard`
  fleet: ""
  health: ""

# The config needs a Kafka source with a `changes_topic`.
workers:
  replicas: 0
  storage:
    size: 10Gi
    className: ""
  resources:
    requests: {cpu: "1", memory: 512Mi}
