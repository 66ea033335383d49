"""Health checks for whatever runs Toolglass."""

from collections.abc import Callable

from fastapi import FastAPI
from fastapi.responses import JSONResponse


def admin_app(recorder_state: Callable[[], str]) -> FastAPI:
    app = FastAPI(title="Toolglass", docs_url=None, redoc_url=None)  # those pages load from the internet

    @app.get("/livez")
    async def livez() -> dict[str, str]:
        """The relay is up. Traffic flows even while the recorder does not."""
        return {"relay": "ready"}

    @app.get("/healthz")
    async def healthz() -> JSONResponse:
        """200 once the relay and the recorder are both ready, and 503 otherwise."""
        state = recorder_state()
        return JSONResponse({"relay": "ready", "recorder": state}, 200 if state == "ready" else 503)

    return app
