"""The web page's own files."""

from pathlib import Path

from fastapi import FastAPI, HTTPException
from starlette.responses import RedirectResponse, Response

_FOLDER = Path(__file__).parents[1] / "page"
# Python's own table comes from the registry on Windows, which often calls `.js` plain text. No browser would run that.
_MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}


def add_routes(app: FastAPI) -> None:
    """Add the page, which needs no token because its files hold no data."""
    files = {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES}

    @app.get("/page/{name:path}", include_in_schema=False)
    async def file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name].read_bytes(), media_type=_MEDIA_TYPES[files[name].suffix])

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return await file("index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return RedirectResponse("./#api")
