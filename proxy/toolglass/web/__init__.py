"""The admin port: health checks, the dashboard and the JSON API."""
