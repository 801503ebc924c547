"""Routes that ask who is speaking. None of them keeps the audio."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from earmark import Gallery, Match, NoSpeechError, Recording, Verification
from earmark.features import FRONT_END
from earmark.server.guard import READ_ONLY
from earmark.server.openapi import responses
from earmark.server.parameters import FalseAccept, Name, given
from earmark.server.routing import ASKING
from earmark.server.schemas import ExplainedMatch, SpeechDuration
from earmark.server.uploads import Audio
from earmark.server.wording import reword, reworded
from earmark.server.workers import Dispatcher

_TOP = 3
_CANDIDATE = {"speaker": "Ann", "score": 4.2, "probability": 0.98}
_SPEECH = {"path": "call.wav", "speech_seconds": 5.1}
_MATCH = _SPEECH | {"speaker": "Ann", "probability": 0.98, "candidates": [_CANDIDATE], "others": []}
_VERIFICATION = {"path": "call.wav", "speaker": "Ann", "accepted": True, "probability": 0.98}
_EXPERT = {"expert": "neural embedding", "scores": [4.2], "share": 1.0}
_REASONS = {"summary": "This is Ann.", "method": "neural", "experts": [_EXPERT], "threshold": 2.5, "notes": []}
_EXPLANATION = _MATCH | _REASONS

Top = Annotated[int, Query(ge=1, description=f"How many candidates to list. The read-only token gets at most {_TOP}.")]
ClosedSet = Annotated[bool, Query(description="Always name the best candidate.")]
Format = Annotated[Literal["json", "png", "html"], Query(description="Figures, a picture or a page.")]


def add_routes(app: FastAPI, dispatcher: Dispatcher) -> None:
    """Add the routes that take one recording and answer a question about it."""
    post = partial(app.post, tags=[ASKING])

    @post("/identify", response_model=Match, responses=responses(409, example=_MATCH))
    async def identify(
        request: Request, audio: Audio, top: Top = _TOP, false_accept: FalseAccept = None, closed_set: ClosedSet = False
    ) -> Response:
        """Name the speaker of a recording. `speaker` is null when the best candidate is not likely enough."""
        if request.scope[READ_ONLY]:
            top = min(top, _TOP)  # A long list of candidates would be a list of everyone enrolled.
        options = given(top=top, false_accept=false_accept, closed_set=closed_set)
        return JSONResponse(await dispatcher.ask(partial(_identify, **options), audio))

    @post("/verify/{name:path}", response_model=Verification, responses=responses(409, example=_VERIFICATION))
    async def verify(name: Name, audio: Audio, false_accept: FalseAccept = None) -> Response:
        """Test the claim that this person is speaking. A rejection is a 200 with `accepted` false."""
        question = partial(_verify, name=name, **given(false_accept=false_accept))
        return JSONResponse(await dispatcher.ask(question, audio))

    @post(
        "/explain",
        response_model=ExplainedMatch,
        responses=responses(409, example=_EXPLANATION, also=("image/png", "text/html")),
    )
    async def explain(audio: Audio, format: Format = "json", false_accept: FalseAccept = None) -> Response:
        """Show why a recording gets the answer that it does."""
        return await dispatcher.ask_slowly(partial(_explain, format=format, **given(false_accept=false_accept)), audio)

    @post("/speech", response_model=SpeechDuration, responses=responses(example=_SPEECH))
    async def speech(audio: Audio) -> Response:
        """Count a recording's seconds of speech. It works with nobody enrolled."""
        return JSONResponse(await dispatcher.ask(_speech, audio))


def _identify(gallery: Gallery, recording: Recording, **options: Any) -> dict[str, Any]:
    return reworded(gallery.identify(recording, **options).as_json())


def _verify(gallery: Gallery, recording: Recording, name: str, **options: Any) -> dict[str, Any]:
    return reworded(gallery.verify(name, recording, **options).as_json())


def _explain(gallery: Gallery, recording: Recording, format: str, **options: Any) -> Response:
    explanation = gallery.explain(recording, **options)
    if format == "png":
        return Response(explanation.png(), media_type="image/png")
    if format == "json":
        return JSONResponse(reworded(explanation.as_json()))
    match = explanation.match
    return HTMLResponse(replace(explanation, match=replace(match, note=match.note and reword(match.note))).html())


def _speech(gallery: Gallery, recording: Recording) -> dict[str, Any]:
    try:
        seconds = sum(clip.speech_seconds for clip in FRONT_END.clips(recording.blocks()))
    except NoSpeechError:
        seconds = 0.0
    return given(path=recording.name, channel=recording.channel, speech_seconds=round(seconds, 2))
