# POSTGRES_PASSWORD=... TOOLGLASS_UPSTREAM=http://host.docker.internal:11434 docker compose up
services:
  toolglass:
    build: .
    restart: unless-stopped
    stop_grace_period: 2m # exchanges in flight are finished first
    environment:
      TOOLGLASS_UPSTREAM: ${TOOLGLASS_UPSTREAM:?set TOOLGLASS_UPSTREAM to the URL of your serving stack}
      TOOLGLASS_DB: postgresql://toolglass@postgres/toolglass
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    extra_hosts:
      - host.docker.internal:host-gateway
    ports:
      - 127.0.0.1:8400:8400
      - 127.0.0.1:8401:8401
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

volumes:
  spool:
  postgres:
