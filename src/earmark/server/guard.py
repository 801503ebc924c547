"""Who may call, and how much. Every check here comes before any of the body is read."""

import asyncio
import hmac
import re
from collections.abc import Collection
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.errors import UsageError
from earmark.server.answers import refusal

_MEGABYTE = 10**6
# The page's own files hold no data, and a browser cannot add a header when it follows a link.
_OPEN = re.compile(r"/(health|docs|page/[\w.]+)?")
_HOST = re.compile(r"(?:(?P<address>[\d.]+|\[[\da-f:.]+\])|(?P<name>[^:]+))(?::\d+)?")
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
    """Sizes are in bytes. `uploads` is for all requests in hand together, and `patience` for a stalled one."""

    upload: int = 500 * _MEGABYTE
    uploads: int = 1000 * _MEGABYTE
    requests: int = 64
    streams: int = 16
    message: int = 1 << 20
    patience: float = 30


class Guard:
    """ASGI middleware. It runs on the event loop alone, so its counts need no lock."""

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str], limits: Limits) -> None:
        self._app, self._token, self._limits = app, token, limits
        self._hosts = {"localhost", *(host.lower() for host in hosts)}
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
            self._check_site(headers)
            if not is_open:
                self._check_token(headers, scope.get("subprotocols", ()))
                if not self._room[scope["type"]]:
                    raise _busy()
                self._reserve(0, size)
        except HTTPException as error:
            return await refusal(error)(scope, receive, send_guarded)
        if is_open:
            return await self._app(scope, receive, send_guarded)
        return await self._admit(scope, receive, send_guarded, size)

    def _check_site(self, headers: Headers) -> None:
        """Another site can point its own name at this machine (DNS rebinding), but cannot own an address."""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        parts = _HOST.fullmatch(host)
        if not parts or not (parts["address"] or parts["name"] in self._hosts):
            raise HTTPException(403, "this server does not go by that name; use its address, or add --allow-host")
        if origin is not None and origin.lower().partition("://")[2] != host:
            raise HTTPException(403, "other sites' pages may not call this server")

    def _check_token(self, headers: Headers, protocols: Collection[str]) -> None:
        """A browser's WebSocket takes no headers, and addresses get logged, so it offers a subprotocol."""
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(given.strip(), self._token):
            return
        if not any(_same(protocol, f"bearer.{self._token.encode().hex()}") for protocol in protocols):
            message = "the token is missing or wrong; send `Authorization: Bearer TOKEN`"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def _reserve(self, held: int, size: int) -> int:
        """Grow a request's share of the bytes in hand from `held` to `size`."""
        if size > self._limits.upload:
            limit = self._limits.upload / _MEGABYTE
            raise HTTPException(413, f"the upload is over the limit of {limit:g} MB; compress or split the recording")
        if self._bytes_in_hand + size - held > self._limits.uploads:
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
            if received > held:  # a chunked body declares no size
                held = self._reserve(held, received)
            return message

        self._room[kind] -= 1
        try:
            await self._app(scope, receive_counted if kind == "http" else receive, send)
        finally:
            self._room[kind] += 1
            self._bytes_in_hand -= held


def require_token(token: str) -> str:
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError("a token must fit in a header: use ASCII letters, digits and punctuation, with no spaces")
    return token


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _busy() -> HTTPException:
    return HTTPException(503, "the server is busy; try again in a moment", {"Retry-After": "1"})
