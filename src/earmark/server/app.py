"""The application: routes, the page, and the guard around them."""

from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, WebSocket
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles

from earmark.errors import GalleryError
from earmark.gallery import Gallery
from earmark.server import asking, keeping, live
from earmark.server.answers import EXPECTED, Problem, refusal
from earmark.server.guard import Guard, Limits, require_token
from earmark.server.lanes import Lane
from earmark.server.parameters import MOST_FIELDS

_PAGE = Path(__file__).with_name("page")
_DESCRIPTION = (
    "Send `Authorization: Bearer TOKEN` with every request but `/health`. For live audio, open a WebSocket to "
    "`/listen?rate=16000` and send 16-bit little-endian mono samples, then the text `end`. "
    "This is not authentication: a replayed or cloned voice passes."
)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The guard checks the token before FastAPI sees a request, so FastAPI has to be told of it."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"token": []}]}


def create_app(gallery: Gallery, token: str, hosts: Collection[str] = (), limits: Limits | None = None) -> FastAPI:
    """`hosts` are the names that the server goes by, besides localhost and its addresses."""
    limits, probing = limits or Limits(), Lane(1)
    app = _App(
        title="earmark",
        version=version("earmark"),
        description=_DESCRIPTION,
        docs_url=None,  # FastAPI's own pages load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
        generate_unique_id_function=lambda route: route.name,
        form_limits={"max_files": 1, "max_fields": MOST_FIELDS},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(Guard, require_token(token), hosts, limits)
    for kind in *EXPECTED, Exception:
        app.add_exception_handler(kind, _refuse)  # type: ignore[arg-type]
    for routes in asking, keeping, live:
        routes.add_routes(app, gallery)

    @app.get("/health", openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """Say that the server is up, and which method it uses. Needs no token."""
        try:
            return {"status": "ok", "method": await probing(lambda: gallery.method)}
        except GalleryError:  # its message has a path, and anyone may ask
            raise HTTPException(503, "the gallery cannot be read; `GET /speakers` gives the cause") from None

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return HTMLResponse((_PAGE / "index.html").read_bytes())

    @app.get("/docs", include_in_schema=False)
    def docs() -> Response:
        return RedirectResponse("./#api")

    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


async def _refuse(connection: HTTPConnection, error: Exception) -> Response | None:
    if isinstance(connection, WebSocket):
        await live.fail(connection, error)
        return None
    return refusal(error)
