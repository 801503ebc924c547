"""Routes that list, enrol and edit a gallery's speakers."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import FastAPI, Query
from starlette.responses import JSONResponse, Response

from earmark.corpus import speaker_name
from earmark.errors import UsageError
from earmark.gallery import Finding, Gallery, Speaker, Stored
from earmark.server.errors import Refusal
from earmark.server.monitoring import Metrics
from earmark.server.openapi import NO_CONTENT, responses
from earmark.server.parameters import Name, given
from earmark.server.schemas import EnrolmentReport, TranscriptEnrolment
from earmark.server.uploads import TRANSCRIPT_FIELD, AudioFiles, Transcribed, Upload
from earmark.server.wording import reworded
from earmark.server.workers import Threads

_SPEAKER = {"speaker": "Ann", "recordings": 2, "speech_seconds": 31.5}
_ENROLMENT = _SPEAKER | {"advice": "enough", "added": 1, "repeats": 0, "failures": [], "notes": []}
_EVERYONE = {"speakers": [_SPEAKER], "added": 2, "repeats": 0, "failures": [], "notes": []}
_STORED = {"id": 7, "speaker": "Ann", "path": "call.wav", "speech_seconds": 12.3}
_FINDING = {"kind": "thin", "speaker": "Bo", "message": "Bo has 4.0 s of speech", "recording": None, "other": None}

Start = Annotated[str | None, Query(description="Where a passage of one recording starts, in seconds or as mm:ss.")]
End = Annotated[str | None, Query(description="Where that passage ends.")]
NewName = Annotated[str, Query(description="A name that is not in use.", examples=["Anna"])]
Into = Annotated[str, Query(description="The speaker who stays.", examples=["Anna"])]
RecordingId = Annotated[
    int | None, Query(description="Erase only the recording with this id. The person goes with their last one.")
]


def add_routes(app: FastAPI, gallery: Gallery, metrics: Metrics) -> None:
    """Add the routes that need the full token."""
    listing, enrolling, editing, checking = Threads(2), Threads(2), Threads(1), Threads(1)

    @app.get("/speakers", responses=responses(example=[_SPEAKER]))
    async def speakers() -> list[Speaker]:
        """List who is enrolled."""
        return await listing.run(gallery.speakers)

    async def enrolled(upload: Upload, **options: Any) -> dict[str, Any]:
        done = await enrolling.run(
            lambda: gallery.enroll_all(upload.recordings, segments=upload.transcript(), **options)
        )
        failures = [reworded(failure.as_json()) for failure in done.failures]
        if not done.speakers:
            raise Refusal(422, failures[0] | {"failures": failures})
        metrics.record_change("enroll", added=done.added, repeats=done.repeats, failed=len(failures))
        report = {"speakers": list(map(asdict, done.speakers)), "added": done.added, "repeats": done.repeats}
        return report | {"failures": failures, "notes": [reworded(asdict(note)) for note in done.notes]}

    @app.post("/speakers", response_model=TranscriptEnrolment, responses=responses(409, example=_EVERYONE))
    async def enroll_transcript(upload: Transcribed) -> Response:
        """Add everyone whom a recording's transcript names, from the passages in which they speak alone."""
        if not upload.segments:
            raise UsageError(f"nobody is named; put a name in the path, or send a transcript in `{TRANSCRIPT_FIELD}`")
        return JSONResponse(await enrolled(upload))

    @app.post("/speakers/{name:path}", response_model=EnrolmentReport, responses=responses(409, example=_ENROLMENT))
    async def enroll(name: Name, upload: AudioFiles, start: Start = None, end: End = None) -> Response:
        """Add a person, or more audio for them. It is a 422 only if no file can be used.

        With a transcript, only the passages that it gives to this name are added.
        """
        report = await enrolled(upload, speaker=speaker_name(name), start=start, end=end)
        (speaker,) = report.pop("speakers")
        return JSONResponse(speaker | {"advice": Speaker(**speaker).advice} | report)

    @app.get("/speakers/{name:path}", responses=responses(example=[_STORED]))
    async def recordings(name: Name) -> list[Stored]:
        """List a speaker's recordings, with their ids."""
        return await listing.run(gallery.recordings, name)

    @app.patch("/speakers/{name:path}", responses=responses(409), **NO_CONTENT)
    async def rename(name: Name, to: NewName) -> None:
        """Rename a speaker."""
        await editing.run(gallery.rename, name, to)
        metrics.record_change("rename")

    @app.delete("/speakers/{name:path}", responses=responses(), **NO_CONTENT)
    async def remove(name: Name, recording: RecordingId = None) -> None:
        """Erase a person's audio, models and name, with their turns and words in the archive, or one recording."""
        await editing.run(gallery.remove, name, recording)
        metrics.record_change("remove", **given(recording=recording))

    @app.post("/merge/{name:path}", responses=responses(), **NO_CONTENT)
    async def merge(name: Name, into: Into) -> None:
        """Give this speaker's recordings to another, when one person is enrolled under two names."""
        await editing.run(gallery.merge, name, into)
        metrics.record_change("merge")

    @app.get("/check", response_model=list[Finding], responses=responses(409, example=[_FINDING]))
    async def check() -> Response:
        """Find mislabelled, mixed and empty recordings, one voice under two names, and thin enrolments."""
        return JSONResponse([reworded(asdict(finding)) for finding in await checking.run(gallery.check)])
