"""A line in the log and a count in the metrics for each request."""

import time
from collections.abc import Sequence
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.server.logs import LOG

_BUCKETS = 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300


class Metrics:
    """One application's Prometheus metrics. No label's value comes from a caller."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "earmark_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "earmark_request_seconds", "Time to answer.", ["method", "route"], registry=registry, buckets=_BUCKETS
        )
        self.in_progress = Gauge(
            "earmark_requests_in_progress", "Requests and live streams in hand.", ["kind"], registry=registry
        )
        self._changes = Counter("earmark_changes", "Changes made to the gallery.", ["action"], registry=registry)

    def record_change(self, action: str, **numbers: int) -> None:
        """Log and count a change to the gallery. It takes only numbers, so that no name can reach the log."""
        self._changes.labels(action).inc()
        LOG.info("change %s", " ".join([action, *(f"{key}={value:d}" for key, value in numbers.items())]))


class Monitor:
    """ASGI middleware that logs and counts every request, refused ones too, by its route and never by its address."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute], metrics: Metrics) -> None:
        self._app, self._routes, self._metrics = app, routes, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        route, method = self._route(scope), _method(scope)
        status, start = 500, time.perf_counter()

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = 101 if message["type"] == "websocket.accept" else message.get("status", status)
            await send(message)

        try:
            with self._metrics.in_progress.labels(scope["type"]).track_inprogress():
                await self._app(scope, receive, send_noting_status)
        finally:
            seconds, client = time.perf_counter() - start, (scope.get("client") or "-")[0]
            self._metrics.requests.labels(method, route, status).inc()
            self._metrics.seconds.labels(method, route).observe(seconds)
            LOG.info("request %s %s status=%d ms=%.0f client=%s", method, route, status, 1000 * seconds, client)

    def _route(self, scope: Scope) -> str:
        """The route's pattern, such as `/speakers/{name}`."""
        for route in self._routes:
            if route.matches(scope)[0] != Match.NONE:
                return str(getattr(route, "path_format", "other"))
        return "other"


def _method(scope: Scope) -> str:
    method = scope.get("method", "GET")
    return str(method) if method in HTTPMethod.__members__ else "other"
