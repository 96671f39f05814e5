# Longline with its dependencies, Jaeger, Prometheus and Grafana, on this machine's loopback.
# In this folder: ./make-env && docker compose up --build
name: longline

x-server: &server
  image: longline:0.1.0
  # The image is built here, and a registry's image of that name would be somebody else's.
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Above drain.timeout.
  stop_grace_period: 20s

x-settings: &settings
  LONGLINE__AUTH__SECRET: ${AUTH_SECRET:?run ./make-env}
  LONGLINE__CLUSTER_SECRET: ${CLUSTER_SECRET:?run ./make-env}
  LONGLINE__REDIS__URL: redis://redis:6379
  LONGLINE__NATS__URL: nats://nats:4222
  LONGLINE__TRACING__ENDPOINT: http://jaeger:4317
  # Every message, which suits a trial and not a load test.
  LONGLINE__TRACING__SAMPLE_RATIO: ${SAMPLE_RATIO:-1}

services:
  im-connect:
    <<: *server
    command: [im-connect]
    environment:
      <<: *settings
      LONGLINE__CONNECT__BUSINESS_URL: http://im-business:9000
    ulimits: {nofile: 262144}
    ports: ["127.0.0.1:8085:8085", "127.0.0.1:8086:8086"]
    depends_on: [im-business]

  im-business:
    <<: *server
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [im-business]
    environment:
      <<: *settings
      LONGLINE__API_KEY: ${API_KEY:?run ./make-env}
      LONGLINE__DATABASE__URL: postgres://longline:${POSTGRES_PASSWORD:?run ./make-env}@postgres/longline
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    volumes: ["files:/data"]
    depends_on: [postgres, redis, nats]

  postgres:
    image: postgres:17-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: longline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-env}
    volumes: ["postgres:/var/lib/postgresql/data"]

  redis:
    image: redis:7.2-bookworm
    restart: unless-stopped
    command: [redis-server, --save, ""]

  nats:
    image: nats:2.10-alpine
    restart: unless-stopped

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/longline.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/longline.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/longline.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/longline.json:ro

volumes:
  files:
  postgres:
