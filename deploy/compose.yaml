# A demonstration on simulated clicks: docker compose -f deploy/compose.yaml up --build
# Then open http://127.0.0.1:3000. Nothing here asks for a password, so every port is on loopback.
name: click-fraud-detector

x-detector: &detector
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    topic:
      condition: service_completed_successfully

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The simulator never stops, and must not fill the disk.
      KAFKA_LOG_RETENTION_HOURS: 6
      KAFKA_LOG_ROLL_HOURS: 1
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]
      interval: 3s
      retries: 40

  # The detector never creates its input topic.
  topic:
    image: apache/kafka:4.1.0
    entrypoint: [/opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092"]
    command: [--create, --if-not-exists, --topic, clicks, --partitions, "6"]
    depends_on:
      kafka:
        condition: service_healthy

  simulator:
    <<: *detector
    command: simulate --bootstrap-servers kafka:19092 --live --endless --hours 0.1 --rate 50

  detector:
    <<: *detector
    command: >-
      run --bootstrap-servers kafka:19092 --state-dir /var/lib/detector --archive /srv/detector/archive
      --set archive.retention_days=1 --set training.retrain_seconds=60
    # The first is unnamed, so that each replica gets its own.
    volumes: [/var/lib/detector, "archive:/srv/detector"]
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9108/healthz')"]
      interval: 10s
      start_period: 60s

  # Compose has no scheduler, so a loop stands in for one. A review that fails is tried at the next turn.
  review:
    <<: *detector
    init: true
    entrypoint: [sh, -c, 'sleep 120; while :; do detector "$$@"; sleep 600; done', loop]
    command: >-
      review --archive /srv/detector/archive --from 1d --publish --bootstrap-servers kafka:19092
      --report /srv/detector/report.html --blocklist /srv/detector/blocklist.toml
    environment:
      # A review's working files belong on a disk, not in the memory behind /tmp.
      TMPDIR: /var/lib/detector
    volumes: [/var/lib/detector, "archive:/srv/detector"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:11.6.5
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/click-fraud.json

volumes:
  kafka:
  archive:
