"""Routes that read and correct the archive. All of them need the full token."""

from functools import partial
from typing import Annotated, Literal

from fastapi import FastAPI, HTTPException, Path, Query, Request
from starlette.responses import Response

from earmark.errors import UsageError
from earmark.gallery import Gallery
from earmark.gallery.archive.results import ArchivedRecording, ArchivedTurn, Person, TalkTime
from earmark.gallery.archive.writing import BY_SEGMENT, write
from earmark.server.downloads import MEDIA_TYPES, ranged, text_file, written
from earmark.server.jobs import Jobs
from earmark.server.monitoring import Metrics
from earmark.server.openapi import NO_CONTENT, audio_responses, responses
from earmark.server.parameters import Name
from earmark.server.schemas import Moved
from earmark.server.uploads import TranscriptFile
from earmark.server.workers import Threads

_PERSON = {"speaker": "Speaker 1", "provisional": True, "appearances": 2, "speech_seconds": 95.2}
_RECORDING = {"path": "call.wav", "id": 7, "seconds": 61.5, "added": "2027-01-31T14:05:09+00:00", "speakers": ["Ann"]}
_RECORDING |= {"has_transcript": True, "audio_kept": True}
_TURN = {"path": "call.wav", "start": 0.4, "end": 5.9, "speaker": "Ann", "probability": 0.98, "voice": 1}
_TURN |= {"text": "Good morning.", "id": 31, "recording": 7}
_TALK_TIME = {"path": "call.wav", "recording": 7, "speaker": "Ann", "speech_seconds": 40.1, "share": 0.7}
_TURN_COLUMNS = "start", "end", "speaker", "probability", "voice", "id", "text"
_WRITTEN = tuple(MEDIA_TYPES[form] for form in ("csv", "txt", "srt", "vtt"))

RecordingId = Annotated[int, Path(description="An archived recording's id.", examples=[7])]
OneSpeaker = Annotated[str | None, Query(description="Only this speaker.")]
OneRecording = Annotated[int | None, Query(description="Only the archived recording with this id.")]
Words = Annotated[str | None, Query(description="Only turns in which this is said, in any case.")]
Limit = Annotated[int | None, Query(ge=1, description="Only so many of the first turns.")]
Format = Annotated[
    Literal["csv", "txt", "srt", "vtt", "rttm"] | None,
    Query(description="A file in place of JSON. Subtitles fit one recording."),
]
Csv = Annotated[Literal["csv"] | None, Query(description="A file in place of JSON.")]
Turns = Annotated[list[int], Query(default_factory=list, description="A turn's id. It may be repeated.")]
WholeVoice = Annotated[bool, Query(description="Move all that the turn's voice says in that recording.")]
Enrolled = Annotated[int | None, Query(description="The id of an enrolled recording, in place of turns.")]
To = Annotated[str | None, Query(description="Who it really is, by any name. By default, a new `Speaker N`.")]


def add_routes(app: FastAPI, gallery: Gallery, jobs: Jobs, metrics: Metrics) -> None:
    """Add `/archive`, `/search`, `/talk-time`, `/sample` and `/move`."""
    archive = gallery.archive
    listing, searching, sampling, playing, editing = Threads(2), Threads(2), Threads(1), Threads(2), Threads(1)

    @app.get(
        "/archive", name="archive", response_model=list[ArchivedRecording], responses=responses(example=[_RECORDING])
    )
    async def recordings() -> Response:
        """List the archive's recordings, in the order in which they were added."""
        return await listing.run(lambda: written(archive.recordings(), None))

    @app.get("/archive/people", responses=responses(example=[_PERSON]))
    async def people() -> list[Person]:
        """List who is heard in the archive, with whoever speaks most first. A `provisional` one has no name yet."""
        return await listing.run(archive.people)

    @app.get("/archive/{id}/audio", response_class=Response, responses=audio_responses("audio/ogg"))
    async def audio(request: Request, id: RecordingId) -> Response:
        """Give a recording's sound as Ogg Opus. A player can seek in it with `Range`."""
        if (opus := await playing.run(archive.opus, id)) is None:
            raise HTTPException(404, "the recording's file has moved or changed, so it cannot be played")
        return ranged(opus, request.headers.get("range"), "audio/ogg")

    @app.put("/archive/{id}/transcript", responses=responses(), **NO_CONTENT)
    async def add_transcript(id: RecordingId, upload: TranscriptFile) -> None:
        """Give a recording the words of a transcript, in place of any that it has."""

        def attach() -> None:
            name = next((each.path for each in archive.recordings() if each.id == id), "")
            archive.add_transcript(id, upload.transcript_of(name))

        await editing.run(attach)
        metrics.record_change("transcript", recording=id)

    @app.delete("/archive/{id}", responses=responses(), **NO_CONTENT)
    async def drop(id: RecordingId) -> None:
        """Erase a recording from the archive, with any provisional speaker who is heard nowhere else."""
        await editing.run(archive.drop, id)
        jobs.forget_recording(id)
        metrics.record_change("drop", recording=id)

    @app.get("/search", response_model=list[ArchivedTurn], responses=responses(404, example=[_TURN], also=_WRITTEN))
    async def search(
        speaker: OneSpeaker = None,
        recording: OneRecording = None,
        words: Words = None,
        limit: Limit = None,
        format: Format = None,
    ) -> Response:
        """List the archive's turns with their words, by recording and time."""

        def find() -> Response:
            turns = archive.search(
                speaker, recording=recording, words=words, segments=format in BY_SEGMENT, limit=limit
            )
            if format is None or format == "csv":
                return written(turns, format, _TURN_COLUMNS)
            return text_file(write(turns, format), format)

        return await searching.run(find)

    described = responses(404, example=[_TALK_TIME], also=(MEDIA_TYPES["csv"],))

    @app.get("/talk-time", response_model=list[TalkTime], responses=described)
    async def talk_time(speaker: OneSpeaker = None, recording: OneRecording = None, format: Csv = None) -> Response:
        """List how long each person speaks in each recording, and their share of its speech."""
        find = partial(archive.talk_time, speaker, recording=recording)
        return await listing.run(lambda: written(find(), format, ("speaker", "speech_seconds", "share")))

    @app.get("/sample/{name:path}", response_class=Response, responses=audio_responses("audio/flac"))
    async def sample(request: Request, name: Name) -> Response:
        """Give up to 15 s of a speaker's voice as FLAC, to hear who they are."""
        return ranged(await sampling.run(archive.sample, name), request.headers.get("range"), "audio/flac")

    @app.post("/move", responses=responses(404, 409, example={"speaker": "Ann"}))
    async def move(turn: Turns, whole_voice: WholeVoice = False, recording: Enrolled = None, to: To = None) -> Moved:
        """Give turns, a voice or an enrolled recording to another person. Voices that are like it follow."""
        if bool(turn) == (recording is not None) or (whole_voice and not turn):
            raise UsageError("give either turn, with whole_voice if you like, or recording")
        if recording is None:
            name = await editing.run(archive.move, turn, to, whole_voice=whole_voice)
        else:
            name = await editing.run(gallery.move, recording, to)
        metrics.record_change("move")
        return Moved(name)
