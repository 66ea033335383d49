"""The dashboard and the API as one app."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from toolglass.errors import DatabaseUnreachableError, NotFoundError, ToolglassError
from toolglass.util.resources import shipped
from toolglass.util.version import __version__
from toolglass.web import api, guard_routes, pages
from toolglass.web.site import Site


def _explained(error: Exception) -> tuple[int, str]:
    """The status and message for an error."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        said = "there is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        where = [part for part in first["loc"][1:] if isinstance(part, str)] or first["loc"][:1]
        return 422, f"{'.'.join(where)}: {said.removeprefix('Value error, ')}"
    if isinstance(error, HTTPException):
        return 422 if error.status_code == 400 else error.status_code, error.detail  # a body that is no text
    message = error.worded(lambda option: option.name) if isinstance(error, ToolglassError) else str(error)
    if isinstance(error, NotFoundError):
        return 404, message
    return 503 if isinstance(error, DatabaseUnreachableError) else 400, message


def _failure(request: Request, error: Exception) -> Response:
    status, message = _explained(error)
    if request.url.path.startswith("/api/"):
        return api.Json({"detail": message}, status)
    site: Site = request.app.state.site
    form = pages.form_with_its_problem(site, request, message) if status in (400, 422) else None
    return HTMLResponse(form or site.render("error", status=status, message=message), status)


def dashboard_app(site: Site) -> FastAPI:
    # The interactive docs would load from the internet.
    app = FastAPI(
        title="Toolglass", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False
    )
    app.state.site = site
    app.include_router(api.router)
    app.include_router(guard_routes.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(directory=shipped("dashboards") / "static"))
    for kind in (ToolglassError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _failure)
    return app
