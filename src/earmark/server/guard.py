"""Admitting requests. Every check here comes before any of the body is read."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.server.access import Access
from earmark.server.errors import Refusal

READ_ONLY = "earmark.read_only"  # The key in an admitted request's scope that says whether its token can only ask.

_MEGABYTE = 10**6
# The page's own files hold no data, and a browser cannot add a header when it follows a link.
_OPEN = re.compile(r"/(health|docs|page/(views/)?[\w.]+)?")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' blob: data:; media-src blob:; "
        b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]


@dataclass(frozen=True)
class Limits:
    """How much a server takes on. Sizes are in bytes.

    `upload` bounds one request's body, and `uploads` those of all requests and jobs in hand. `requests`, `streams` and
    `jobs` count the HTTP requests, WebSockets and jobs in hand. `message` bounds one WebSocket message. An upload that
    sends nothing for `patience` seconds is dropped.
    """

    upload: int = 500 * _MEGABYTE
    uploads: int = 1000 * _MEGABYTE
    requests: int = 64
    streams: int = 16
    message: int = 1 << 20
    patience: float = 30
    jobs: int = 100


class Guard:
    """ASGI middleware that applies `Access` and `Limits`. It runs on one event loop, so its counts need no lock.

    `bytes_queued` gives the size of the uploads that have outlived their requests.
    """

    def __init__(self, app: ASGIApp, access: Access, limits: Limits, bytes_queued: Callable[[], int]) -> None:
        self._app, self._access, self._limits, self._bytes_queued = app, access, limits, bytes_queued
        self._room = {"http": limits.requests, "websocket": limits.streams}
        self._bytes_in_hand = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers = Headers(scope=scope)
        size = int(headers.get("content-length", 0))
        is_open = scope.get("method") in ("GET", "HEAD") and _OPEN.fullmatch(scope["path"])
        try:
            self._access.check_site(headers)
            if not is_open:
                scope[READ_ONLY] = self._access.authenticate(headers, scope.get("subprotocols", ()))
                if not self._room[scope["type"]]:
                    raise _busy()
                self._reserve(0, size)
        except HTTPException as error:
            return await Refusal.of(error).response()(scope, receive, send_guarded)
        if is_open:
            return await self._app(scope, receive, send_guarded)
        return await self._admit(scope, receive, send_guarded, size)

    def _reserve(self, held: int, size: int) -> int:
        """Grow a request's share of the bytes in hand from `held` to `size`."""
        if size > self._limits.upload:
            limit = self._limits.upload / _MEGABYTE
            raise HTTPException(413, f"the upload is over the limit of {limit:g} MB; compress or split the recording")
        if size > held and self._bytes_in_hand + self._bytes_queued() + size - held > self._limits.uploads:
            raise _busy()
        self._bytes_in_hand += size - held
        return size

    async def _admit(self, scope: Scope, receive: Receive, send: Send, held: int) -> None:
        kind, received, patience = scope["type"], 0, self._limits.patience

        async def receive_counted() -> Message:
            nonlocal received, held
            try:
                async with asyncio.timeout(patience):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the upload stalled for {patience:g} s; send it again") from None
            received += len(message.get("body", b""))
            if received > held:  # A chunked body declares no size.
                held = self._reserve(held, received)
            return message

        self._room[kind] -= 1
        try:
            await self._app(scope, receive_counted if kind == "http" else receive, send)
        finally:
            self._room[kind] += 1
            self._bytes_in_hand -= held


def _busy() -> HTTPException:
    return HTTPException(503, "the server is busy; try again in a moment", {"Retry-After": "1"})
