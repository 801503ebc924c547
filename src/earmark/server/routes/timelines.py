"""Routes that say who spoke when in one recording. Neither keeps the audio."""

from collections.abc import Sequence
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
from earmark.server.parameters import FalseAccept
from earmark.server.routing import ASKING
from earmark.server.schemas import TimelineRow, WhisperTranscript
from earmark.server.uploads import Transcribed, Upload
from earmark.server.wording import collected_notes, reword
from earmark.server.workers import Dispatcher
from earmark.timeline import Turn, anonymous_timeline
from earmark.timeline.transcribed import are_segments, laid_over, name_speakers, segments_to_name
from earmark.transcripts import Transcript, to_json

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
        question = partial(_timeline, upload, format, speakers, false_accept)
        return await dispatcher.ask_slowly(question, upload.recordings[0])

    @post("/diarize", responses=responses(example=[_ANONYMOUS], also=files))
    async def diarize(upload: Transcribed, speakers: Speakers = None, format: Format = None) -> Response:
        """List who spoke when as `/timeline` does, but only by numbered voices. It works with nobody enrolled."""
        return await dispatcher.ask_slowly(partial(_diarize, upload, format, speakers), upload.recordings[0])


def _timeline(
    upload: Upload,
    form: str | None,
    speakers: int | None,
    false_accept: float | None,
    gallery: Gallery,
    recording: Recording,
) -> Response:
    transcript, rate = upload.transcript(), require_rate(gallery.false_accept if false_accept is None else false_accept)
    with collected_notes() as notes, one_blas_thread():
        recognizer = gallery.recognizer()
        options = {"speakers": speakers, "diarizer": diarizer_for(recognizer.method, gallery.model)}
        segments = segments_to_name(transcript)
        turns = name_speakers(recognizer, recording, segments, false_accept=rate, pool=gallery.pool, **options)
    return _answer(recording, turns, transcript, form, ["start", "end", "speaker", "probability"], notes)


def _diarize(
    upload: Upload, form: str | None, speakers: int | None, gallery: Gallery, recording: Recording
) -> Response:
    """A server that was set up to need no embedding model downloads none for this."""
    transcript = upload.transcript()
    with collected_notes() as notes, one_blas_thread():
        diarizer = load_diarizer(model=gallery.model, download=False)
        turns = anonymous_timeline(diarizer, recording, speakers=speakers, pool=gallery.pool)
    return _answer(recording, turns, transcript, form, ["start", "end"], notes)


def _answer(
    recording: Recording,
    turns: Sequence[Turn],
    transcript: Transcript | None,
    form: str | None,
    columns: list[str],
    notes: list[str],
) -> Response:
    rows: Sequence[Any] = turns
    if transcript and not are_segments(turns):
        rows = laid_over(transcript, turns, recording.name, recording.channel)
        notes = [*notes, *{reword(turn.note) for turn in turns if turn.note}]
    if form == "json":
        return Response(to_json(rows, transcript), media_type="application/json")
    return written(rows, form, [*columns, *(["label", "text"] if transcript else []), "voice"], notes)
