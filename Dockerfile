FROM python:3.13-slim

COPY pyproject.toml constraints.txt README.md /src/
COPY adapters /src/adapters
COPY proxy /src/proxy
COPY migrations /src/migrations
COPY dashboards /src/dashboards
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[otel]" \
    && useradd --uid 10001 --home-dir /data toolglass \
    && install -d -o toolglass -m 700 /data

USER toolglass
WORKDIR /data
VOLUME /data
ENV TOOLGLASS_HOST=0.0.0.0
EXPOSE 8400 8401
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8401/livez', timeout=3)"]
ENTRYPOINT ["toolglass"]
CMD ["serve"]
