# docker compose -f docker/compose.yaml --profile demo up --build
# Every port is published on loopback only. See docs/how-to/install.md before you open one.
name: cpsmon

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # rotates, unlike the default

x-cpsmon: &cpsmon
  <<: *service
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on: [mosquitto]

services:
  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.20
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data

  cpsmon:
    <<: *cpsmon
    ports: ["127.0.0.1:9883:9883"]
    volumes:
      - ./cpsmon.yaml:/etc/cpsmon/cpsmon.yaml:ro
      - cpsmon:/var/lib/cpsmon

  grid:
    <<: *cpsmon
    profiles: [demo]
    command: [demo, --publish-only, --broker, "mqtt://mosquitto:1883"]
    # The broker queues rows only for a daemon that has subscribed once.
    depends_on:
      cpsmon:
        condition: service_healthy
    healthcheck:
      disable: true

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.3
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:9090  # for the links in alerts
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../config/prometheus/cpsmon.rules.yml:/etc/prometheus/cpsmon.rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.27.0
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.4.12
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # as a viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/cpsmon.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/cpsmon.yml:ro
      - ../config/grafana/fleet.json:/etc/grafana/dashboards/fleet.json:ro
      - ../config/grafana/subsystem.json:/etc/grafana/dashboards/subsystem.json:ro
      - grafana:/var/lib/grafana

volumes:
  mosquitto:
  cpsmon:
  prometheus:
  alertmanager:
  grafana:
