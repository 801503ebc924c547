"""Routes that ask who is speaking. None of them keeps the audio."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import FastAPI, Query
from starlette.responses import HTMLResponse, JSONResponse, Response

from earmark.corpus import Recording
from earmark.decision import FALSE_ACCEPT
from earmark.errors import AudioError, NoSpeechError
from earmark.features import FRONT_END
from earmark.gallery import Gallery
from earmark.recognition.results import Failure, Match, Result, Verification
from earmark.server.lanes import Lane
from earmark.server.parameters import Audio, AudioRoute, Channel, FalseAccept, Name, recording_of


@dataclass(frozen=True)
class Speech(Result):
    speech_seconds: float


def add_routes(app: FastAPI, gallery: Gallery) -> None:
    quick, slow = Lane(gallery.pool.jobs), Lane(gallery.pool.jobs)

    async def identify(
        audio: Audio,
        top: Annotated[int, Query(description="How many candidates to list.")] = 3,
        false_accept: FalseAccept = FALSE_ACCEPT,
        closed_set: Annotated[bool, Query(description="Always name the best candidate.")] = False,
        channel: Channel = None,
    ) -> Response:
        """Name the speaker of a recording, or answer null for a stranger."""

        def work(recording: Recording) -> Response:
            match = gallery.identify(recording, top=top, false_accept=false_accept, closed_set=closed_set)
            return JSONResponse(match.as_json())

        return await quick(_answer, work, recording_of(audio, channel))

    app.router.add_api_route(
        "/identify", identify, methods=["POST"], response_model=Match, route_class_override=AudioRoute
    )

    @app.post("/verify/{name:path}", response_model=Verification)
    async def verify(
        name: Name, audio: Audio, false_accept: FalseAccept = FALSE_ACCEPT, channel: Channel = None
    ) -> Response:
        """Test the claim that this person is speaking. A rejection is a 200 with `accepted` false."""

        def work(recording: Recording) -> Response:
            return JSONResponse(gallery.verify(name, recording, false_accept=false_accept).as_json())

        return await quick(_answer, work, recording_of(audio, channel))

    @app.post("/explain", responses={200: {"content": {"image/png": {}, "text/html": {}}}})
    async def explain(
        audio: Audio,
        format: Annotated[Literal["json", "png", "html"], Query(description="Figures, a picture or a page.")] = "json",
        false_accept: FalseAccept = FALSE_ACCEPT,
        channel: Channel = None,
    ) -> Response:
        """Show why a recording gets the answer that it does."""

        def work(recording: Recording) -> Response:
            explanation = gallery.explain(recording, false_accept=false_accept)
            if format == "png":
                return Response(explanation.png(), media_type="image/png")
            return HTMLResponse(explanation.html()) if format == "html" else JSONResponse(explanation.as_json())

        return await slow(_answer, work, recording_of(audio, channel))

    @app.post("/timeline")
    async def timeline(audio: Audio, false_accept: FalseAccept = FALSE_ACCEPT, channel: Channel = None) -> Response:
        """List who spoke when. Pauses are left out, and overlapping speech gets one name."""

        def work(recording: Recording) -> Response:
            return JSONResponse([turn.as_json() for turn in gallery.timeline(recording, false_accept=false_accept)])

        return await slow(_answer, work, recording_of(audio, channel))

    @app.post("/speech", response_model=Speech)
    async def speech(audio: Audio, channel: Channel = None) -> Response:
        """Count a recording's seconds of speech. Works with nobody enrolled."""
        return await quick(_answer, _speech, recording_of(audio, channel))


def _speech(recording: Recording) -> Response:
    try:
        seconds = sum(clip.speech_seconds for clip in FRONT_END.clips(recording.blocks()))
    except NoSpeechError:
        seconds = 0.0
    return JSONResponse(Speech(recording.name, round(seconds, 2), channel=recording.channel).as_json())


def _answer(work: Callable[[Recording], Response], recording: Recording) -> Response:
    """Unusable audio gets the row that the command line prints for it."""
    try:
        return work(recording)
    except AudioError as error:
        cause = str(error).removeprefix(f"{recording.name}: ")
        return JSONResponse(Failure(recording.name, cause, channel=recording.channel).as_json(), 422)
