# docs/guides/run-in-production.md has the variables to set. The profiles `ollama` and `monitoring` are optional.
services:
  toolglass:
    build: .
    user: "10001"
    restart: unless-stopped
    stop_grace_period: 2m # exchanges in flight are finished first
    environment:
      TOOLGLASS_UPSTREAM: ${TOOLGLASS_UPSTREAM:?set TOOLGLASS_UPSTREAM to the URL of your serving stack}
      TOOLGLASS_ADMIN_TOKEN: ${TOOLGLASS_ADMIN_TOKEN:?set TOOLGLASS_ADMIN_TOKEN}
      TOOLGLASS_ALLOWED_HOSTS: toolglass # and loopback, where the ports are published
      TOOLGLASS_DB: postgresql://toolglass@postgres/toolglass
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    extra_hosts:
      - host.docker.internal:host-gateway
    ports:
      - 127.0.0.1:8400:8400
      - 127.0.0.1:8401:8401
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8401/livez', timeout=3)"]
    volumes:
      - spool:/data
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: toolglass
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=toolglass]
      interval: 3s
      retries: 20
    volumes:
      - postgres:/var/lib/postgresql/data

  ollama:
    profiles: [ollama]
    image: ollama/ollama:0.24.0
    restart: unless-stopped
    volumes:
      - ollama:/root/.ollama

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets: [admin_token]
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./dashboards/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./dashboards/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${TOOLGLASS_ADMIN_TOKEN:?set TOOLGLASS_ADMIN_TOKEN}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./dashboards/grafana/datasources.yml:/etc/grafana/provisioning/datasources/toolglass.yml:ro
      - ./dashboards/grafana/providers.yml:/etc/grafana/provisioning/dashboards/toolglass.yml:ro
      - ./dashboards/grafana/toolglass.json:/etc/grafana/dashboards/toolglass.json:ro
      - grafana:/var/lib/grafana

secrets:
  admin_token:
    environment: TOOLGLASS_ADMIN_TOKEN

volumes:
  spool:
  postgres:
  ollama:
  prometheus:
  grafana:
