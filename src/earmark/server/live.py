"""Live audio over a WebSocket: 16-bit samples in, updates out."""

from contextlib import suppress

import numpy as np
from fastapi import FastAPI, WebSocket, WebSocketDisconnect, status
from fastapi.exceptions import WebSocketRequestValidationError

from earmark.decision import FALSE_ACCEPT
from earmark.errors import UsageError
from earmark.gallery import Gallery
from earmark.server.answers import cause
from earmark.server.lanes import Lane

PROTOCOL = "earmark"


def add_routes(app: FastAPI, gallery: Gallery) -> None:
    lane = Lane(gallery.pool.jobs)

    @app.websocket("/listen")
    async def listen(socket: WebSocket, rate: int = 16000, false_accept: float = FALSE_ACCEPT) -> None:
        await _accept(socket)
        stream = await lane(gallery.stream, rate, false_accept=false_accept)
        with suppress(WebSocketDisconnect):
            spare, ended = b"", False
            while not ended:
                message = await socket.receive()
                if message["type"] == "websocket.disconnect":
                    return
                if ended := message.get("text") == "end":
                    updates = await lane(stream.finish)
                elif message.get("bytes") is None:
                    raise UsageError("send 16-bit little-endian mono samples as binary messages, then the text `end`")
                else:
                    data = spare + message["bytes"]
                    samples = np.frombuffer(data, "<i2", len(data) // 2)
                    spare = data[samples.nbytes :]  # a message may end in the middle of a sample
                    updates = await lane(stream.feed, samples)
                for update in updates:
                    await socket.send_json(update.as_json())
            await socket.close()

    @app.exception_handler(WebSocketRequestValidationError)
    async def bad_parameters(socket: WebSocket, error: Exception) -> None:
        await _accept(socket)
        await fail(socket, error)


async def fail(socket: WebSocket, error: Exception) -> None:
    """The cause goes in a message, since a browser shows nothing of a refused handshake."""
    with suppress(WebSocketDisconnect):
        await socket.send_json({"error": cause(error)})
        await socket.close(status.WS_1008_POLICY_VIOLATION)


async def _accept(socket: WebSocket) -> None:
    await socket.accept(PROTOCOL if PROTOCOL in socket.scope.get("subprotocols", ()) else None)
