"""Routes that say who spoke when in one recording. Neither keeps the audio."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query
from starlette.responses import Response

from earmark import Gallery, Recording
from earmark.backend import require_rate
from earmark.diarization import load_diarizer
from earmark.parallel import one_blas_thread
from earmark.recognition.voices import diarizer_for
from earmark.server.downloads import MEDIA_TYPES, written
from earmark.server.openapi import responses
from earmark.server.parameters import FalseAccept, given
from earmark.server.routing import ASKING
from earmark.server.schemas import TimelineRow, WhisperTranscript
from earmark.server.uploads import Transcribed, Upload
from earmark.server.wording import collected_notes
from earmark.server.workers import Dispatcher
from earmark.timeline import anonymous_timeline, name_segments
from earmark.transcripts import Transcript, assign_speakers, to_json

_ANONYMOUS = {"path": "call.wav", "start": 0.4, "end": 5.9, "speaker": None, "voice": 1}
_NAMED = _ANONYMOUS | {"speaker": "Ann", "probability": 0.98}

Speakers = Annotated[int | None, Query(ge=1, description="How many people speak, if you know.")]
Format = Annotated[
    Literal["csv", "txt", "srt", "vtt", "rttm", "html", "json"] | None,
    Query(description="A file in place of the list. `json` is the transcript's own JSON, or Whisper's, with speakers."),
]


def add_routes(app: FastAPI, dispatcher: Dispatcher) -> None:
    """Add `/timeline` and `/diarize`."""
    post = partial(app.post, tags=[ASKING], response_model=list[TimelineRow] | WhisperTranscript)
    files = tuple(MEDIA_TYPES.values())

    @post("/timeline", responses=responses(409, example=[_NAMED], also=files))
    async def timeline(
        upload: Transcribed, speakers: Speakers = None, false_accept: FalseAccept = None, format: Format = None
    ) -> Response:
        """List who spoke when, in seconds. Turns may overlap, and `voice` numbers each voice, named or not.

        With a transcript, the rows are its segments, with their `label` and `text`.
        """
        options = given(speakers=speakers, false_accept=false_accept)
        return await dispatcher.ask_slowly(partial(_timeline, upload, format, options), upload.recordings[0])

    @post("/diarize", responses=responses(example=[_ANONYMOUS], also=files))
    async def diarize(upload: Transcribed, speakers: Speakers = None, format: Format = None) -> Response:
        """List who spoke when as `/timeline` does, but only by numbered voices. It works with nobody enrolled."""
        return await dispatcher.ask_slowly(partial(_diarize, upload, format, speakers), upload.recordings[0])


def _timeline(
    upload: Upload, form: str | None, options: dict[str, Any], gallery: Gallery, recording: Recording
) -> Response:
    transcript = upload.transcript()
    rows: list[Any]
    with collected_notes() as notes:
        # Whisper's segments often hold two people, so turns are laid over them. Other segments are named as they are.
        if transcript is None or transcript.document is not None:
            rows = _laid_over(gallery.timeline(recording, **options), transcript, recording)
        else:
            require_rate(options.setdefault("false_accept", gallery.false_accept))
            recognizer = gallery.recognizer()
            diarizer = diarizer_for(recognizer.method, gallery.model)
            with one_blas_thread():
                rows = name_segments(
                    recognizer, recording, transcript.segments, diarizer=diarizer, pool=gallery.pool, **options
                )
    return _answer(rows, transcript, form, ["start", "end", "speaker", "probability"], notes)


def _diarize(
    upload: Upload, form: str | None, speakers: int | None, gallery: Gallery, recording: Recording
) -> Response:
    """A server that was set up to need no embedding model downloads none for this."""
    transcript = upload.transcript()
    with collected_notes() as notes, one_blas_thread():
        diarizer = load_diarizer(model=gallery.model, download=False)
        turns = anonymous_timeline(diarizer, recording, speakers=speakers, pool=gallery.pool)
    return _answer(_laid_over(turns, transcript, recording), transcript, form, ["start", "end"], notes)


def _laid_over(turns: list[Any], transcript: Transcript | None, recording: Recording) -> list[Any]:
    if transcript is None:
        return turns
    return [
        replace(part, path=recording.name, channel=recording.channel) for part in assign_speakers(transcript, turns)
    ]


def _answer(
    rows: list[Any], transcript: Transcript | None, form: str | None, columns: list[str], notes: list[str]
) -> Response:
    if form == "json":
        return Response(to_json(rows, transcript), media_type="application/json")
    without = None if "probability" in columns else "probability"
    return written(rows, form, [*columns, *(["label", "text"] if transcript else []), "voice"], notes, without)
