"""Live audio over a WebSocket: 16-bit samples in, updates out."""

from contextlib import suppress

import numpy as np
from fastapi import FastAPI, WebSocket, WebSocketDisconnect

from earmark import Gallery, UsageError
from earmark.server.errors import accept, answer_error
from earmark.server.parameters import FalseAccept, given
from earmark.server.routing import check_query, query_names
from earmark.server.workers import Threads


def add_routes(app: FastAPI, gallery: Gallery) -> None:
    """Add `/listen`, which either token may use."""
    threads = Threads(gallery.pool.jobs)

    @app.websocket("/listen")
    async def listen(socket: WebSocket, rate: int = 16000, false_accept: FalseAccept = None) -> None:
        try:
            check_query(socket, query_names(socket.scope["route"].dependant))
            with suppress(WebSocketDisconnect):
                await accept(socket)
                await follow(socket, rate, false_accept)
        except Exception as error:
            await answer_error(socket, error)

    async def follow(socket: WebSocket, rate: int, false_accept: float | None) -> None:
        stream = await threads.run(gallery.stream, rate, **given(false_accept=false_accept))
        spare, ended = b"", False
        while not ended:
            message = await socket.receive()
            if message["type"] == "websocket.disconnect":
                return
            if ended := message.get("text") == "end":
                updates = await threads.run(stream.finish)
            elif message.get("bytes") is None:
                raise UsageError("send 16-bit little-endian mono samples as binary messages, then the text `end`")
            else:
                data = spare + message["bytes"]
                samples = np.frombuffer(data, "<i2", len(data) // 2)
                spare = data[samples.nbytes :]  # A message may end in the middle of a sample.
                updates = await threads.run(stream.feed, samples)
            for update in updates:
                await socket.send_json(update.as_json())
        await socket.close()
