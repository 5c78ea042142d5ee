# Adds a broker and two workers: docker compose -f compose.yaml -f compose.workers.yaml up --build
services:
  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_NUM_PARTITIONS: "4"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes:
      - kafka:/var/lib/kafka/data
    restart: unless-stopped

  # Workers make their own topics, but not the one that they read.
  topic:
    image: apache/kafka:4.0.0
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: [--bootstrap-server=kafka:19092, --create, --if-not-exists, --topic=events]
    depends_on: [kafka]

  worker:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [worker, --config=/etc/evalmon/monitor.yaml, --data=/var/lib/evalmon/data]
    healthcheck: {disable: true}
    # Each replica keeps its state in the image's anonymous volume.
    volumes: &config
      - ${EVALMON_CONFIG:-./monitor.workers.yaml}:/etc/evalmon/monitor.yaml:ro
    deploy: {replicas: 2}
    depends_on:
      topic: {condition: service_completed_successfully}
    stop_grace_period: 30s
    restart: unless-stopped

  evalmon:
    volumes: *config

  generate:
    volumes: *config

volumes:
  kafka:
