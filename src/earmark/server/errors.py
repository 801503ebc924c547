"""Exceptions as HTTP answers: a status, and `{"error": "cause; remedy"}`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect
from fastapi.exceptions import ValidationException
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION, WS_1011_INTERNAL_ERROR
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketState

from earmark.errors import AudioError, EarmarkError, GalleryError, ListError, NotEnrolledError, UsageError
from earmark.server.logs import LOG, code_trace
from earmark.server.wording import reword, without_path

_SUBPROTOCOL = "earmark"
# Starlette's router refuses with the bare phrase of the status.
_ROUTING = {
    "Not Found": "there is no such route; the page at /docs lists them",
    "Method Not Allowed": "this route takes another method, such as POST; the page at /docs lists them",
}


@dataclass(eq=False)
class Refusal(Exception):
    """An error as the caller will get it. Unlike most exceptions, it comes back whole from a worker process.

    `trace` says where in the code the server failed. It is empty when the caller is at fault.
    """

    status: int
    body: dict[str, Any]
    headers: Mapping[str, str] | None = None
    trace: str = field(default="", repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Refusal, (self.status, self.body, self.headers, self.trace)

    @staticmethod
    def of(error: Exception) -> "Refusal":
        """The refusal that any exception stands for."""
        if isinstance(error, Refusal):
            return error
        if isinstance(error, HTTPException):
            return Refusal(error.status_code, {"error": _ROUTING.get(error.detail, error.detail)}, error.headers)
        status = _status(error)
        return Refusal(status, {"error": _message(error)}, trace=code_trace(error) if status == 500 else "")

    def response(self) -> Response:
        """The refusal as an HTTP response."""
        return JSONResponse(self.body, self.status, self.headers)


def _status(error: Exception) -> int:
    match error:
        case ClientDisconnect():
            return 400
        case NotEnrolledError():
            return 404
        case AudioError() | UsageError() | ListError() | ValidationException():
            return 422
        case GalleryError() if not error.__cause__:  # One that has a cause reports damage or a failing disk.
            return 409
    return 500


def _message(error: Exception) -> str:
    match error:
        case ValidationException():
            return "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        case EarmarkError():
            return reword(str(error))
    return "something went wrong in the server; its log says where"


async def answer_error(connection: HTTPConnection, error: Exception) -> Response | None:
    """Tell the caller of an error, and log it if the server is at fault."""
    refusal = Refusal.of(error)
    refusal.body["error"] = without_path(refusal.body["error"], connection.app.state.gallery_path)
    if refusal.trace:
        LOG.error("error %s", refusal.trace)
    if not isinstance(connection, WebSocket):
        return refusal.response()
    # The cause goes in a message, because a browser shows nothing of a refused handshake.
    with suppress(WebSocketDisconnect):
        if connection.application_state == WebSocketState.CONNECTING:
            await accept(connection)
        await connection.send_json(refusal.body)
        await connection.close(WS_1011_INTERNAL_ERROR if refusal.trace else WS_1008_POLICY_VIOLATION)
    return None


async def accept(socket: WebSocket) -> None:
    """Complete a WebSocket's handshake. A browser insists on hearing back one of the subprotocols that it offered."""
    await socket.accept(_SUBPROTOCOL if _SUBPROTOCOL in socket.scope.get("subprotocols", ()) else None)


class CatchAll:
    """ASGI middleware that answers unexpected exceptions, which Starlette would have logged with their messages."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except Exception as error:
            response = await answer_error(HTTPConnection(scope), error)
            if response and scope["type"] == "http":
                await response(scope, receive, send)
