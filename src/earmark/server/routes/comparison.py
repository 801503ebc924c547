"""Routes that compare and embed voices. They look at nobody who is enrolled, and keep nothing."""

from functools import partial
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query
from starlette.responses import JSONResponse, Response

from earmark import AudioError, Comparison, Embedding, Gallery, Recording, comparison
from earmark.backend import FALSE_ACCEPT
from earmark.recognition.method import SUBSYSTEMS
from earmark.server.openapi import responses
from earmark.server.routing import ASKING
from earmark.server.uploads import Audio, Upload, Uploads
from earmark.server.wording import reworded
from earmark.server.workers import Dispatcher, unusable

_COMPARISON = {"path": "monday.wav", "other": "friday.wav", "same": True, "probability": 0.98, "score": 3.1}
_EMBEDDING = {"path": "call.wav", "embedding": [0.6, -0.8], "model": "aa3cfc16963a1058"}

Pair = Annotated[Upload, Depends(Uploads(most=2, least=2), scope="function")]
FalseAccept = Annotated[float, Query(description="The share of pairs of two people that may be called the same.")]


def add_routes(app: FastAPI, dispatcher: Dispatcher) -> None:
    """Add `/compare` and `/embed`."""
    post = partial(app.post, tags=[ASKING])

    @post("/compare", response_model=Comparison, responses=responses(example=_COMPARISON))
    async def compare(upload: Pair, false_accept: FalseAccept = FALSE_ACCEPT) -> Response:
        """Say whether two recordings hold one person. Two people are a 200 with `same` false."""
        first, second = upload.recordings
        question = partial(_compare, second=second, false_accept=false_accept)
        return JSONResponse(await dispatcher.ask_slowly(question, first))

    @post("/embed", response_model=Embedding, responses=responses(example=_EMBEDDING))
    async def embed(audio: Audio) -> Response:
        """Give a unit vector of a recording's voice, to keep in a database of your own. It needs the neural model."""
        return JSONResponse(await dispatcher.ask(_embed, audio))


def _compare(gallery: Gallery, first: Recording, second: Recording, false_accept: float) -> dict[str, Any]:
    """The method is the gallery's, so a server that was set up to need no model downloads none for this."""
    method = gallery.method if gallery.method in SUBSYSTEMS else "builtin"
    try:
        answer = comparison.compare(first, second, false_accept=false_accept, method=method, model=gallery.model)
    except AudioError as error:
        if not str(error).startswith(f"{second.name}: "):
            raise
        raise unusable(second, error) from None
    return reworded(answer.as_json())


def _embed(gallery: Gallery, recording: Recording) -> dict[str, Any]:
    return reworded(comparison.embed(recording, model=gallery.model).as_json())
