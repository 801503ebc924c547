"""Routes about the server itself: its health, its metrics and its description."""

from functools import cache
from typing import Any

from fastapi import FastAPI, HTTPException
from prometheus_client import generate_latest
from starlette.responses import PlainTextResponse

from earmark import Gallery, GalleryError
from earmark.server.monitoring import Metrics
from earmark.server.openapi import describe, responses
from earmark.server.routing import ASKING
from earmark.server.schemas import Health, Problem
from earmark.server.workers import Threads

_UNREADABLE = {"model": Problem, "description": "The gallery cannot be read."}


def add_routes(app: FastAPI, gallery: Gallery, metrics: Metrics) -> None:
    """Add the routes that hold no names."""
    threads, description = Threads(1), cache(lambda: describe(app))
    answers = responses(example={"status": "ok", "method": "fusion"}) | {503: _UNREADABLE}

    @app.get("/health", openapi_extra={"security": []}, responses=answers)
    async def health() -> Health:
        """Say that the server is up, and which method it uses. It needs no token."""
        try:
            return Health("ok", await threads.run(lambda: gallery.method))
        except GalleryError:  # Its message holds a path, and anyone may ask.
            raise HTTPException(503, "the gallery cannot be read; `GET /speakers` gives the cause") from None

    @app.get("/metrics", name="metrics", tags=[ASKING], response_class=PlainTextResponse)
    async def prometheus() -> PlainTextResponse:
        """Give counts and times of requests, and counts of changes, in Prometheus's text format."""
        return PlainTextResponse(generate_latest(metrics.registry), media_type="text/plain; version=0.0.4")

    @app.get("/openapi.json", tags=[ASKING], include_in_schema=False)
    async def openapi() -> dict[str, Any]:
        return description()
