"""Routes that list, enrol and edit a gallery's speakers."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import FastAPI, Query
from starlette.responses import JSONResponse, Response

from earmark.gallery import Finding, Gallery, Speaker, Stored
from earmark.server.errors import Refusal
from earmark.server.monitoring import Metrics
from earmark.server.openapi import responses
from earmark.server.parameters import Name, given
from earmark.server.schemas import EnrolmentReport
from earmark.server.uploads import AudioFiles
from earmark.server.wording import reworded
from earmark.server.workers import Threads

_SPEAKER = {"speaker": "Ann", "recordings": 2, "speech_seconds": 31.5}
_ENROLMENT = _SPEAKER | {"advice": "enough", "added": 1, "repeats": 0, "failures": [], "notes": []}
_STORED = {"id": 7, "speaker": "Ann", "path": "call.wav", "speech_seconds": 12.3}
_FINDING = {"kind": "thin", "speaker": "Bo", "message": "Bo has 4.0 s of speech", "recording": None, "other": None}

NewName = Annotated[str, Query(description="A name that is not in use.", examples=["Anna"])]
Into = Annotated[str, Query(description="The speaker who stays.", examples=["Anna"])]
RecordingId = Annotated[
    int | None, Query(description="Erase only the recording with this id. The person goes with their last one.")
]


def add_routes(app: FastAPI, gallery: Gallery, metrics: Metrics) -> None:
    """Add the routes that need the full token."""
    listing, enrolling, editing, checking = Threads(2), Threads(2), Threads(1), Threads(1)
    no_content: dict[str, Any] = {"status_code": 204, "response_class": Response}

    @app.get("/speakers", responses=responses(example=[_SPEAKER]))
    async def speakers() -> list[Speaker]:
        """List who is enrolled."""
        return await listing.run(gallery.speakers)

    @app.post("/speakers/{name:path}", response_model=EnrolmentReport, responses=responses(example=_ENROLMENT))
    async def enroll(name: Name, audio: AudioFiles) -> Response:
        """Add a person, or more audio for them. It is a 422 only if no file can be used."""
        done = await enrolling.run(gallery.enroll_all, audio, speaker=name)
        failures = [reworded(failure.as_json()) for failure in done.failures]
        if not done.speakers:
            raise Refusal(422, failures[0] | {"failures": failures})
        metrics.record_change("enroll", added=done.added, repeats=done.repeats, failed=len(failures))
        (speaker,) = done.speakers
        counts = {"advice": speaker.advice, "added": done.added, "repeats": done.repeats}
        notes = [reworded(asdict(note)) for note in done.notes]
        return JSONResponse(asdict(speaker) | counts | {"failures": failures, "notes": notes})

    @app.get("/speakers/{name:path}", responses=responses(example=[_STORED]))
    async def recordings(name: Name) -> list[Stored]:
        """List a speaker's recordings, with their ids. The audio itself is never served."""
        return await listing.run(gallery.recordings, name)

    @app.patch("/speakers/{name:path}", responses=responses(409), **no_content)
    async def rename(name: Name, to: NewName) -> None:
        """Rename a speaker."""
        await editing.run(gallery.rename, name, to)
        metrics.record_change("rename")

    @app.delete("/speakers/{name:path}", responses=responses(), **no_content)
    async def remove(name: Name, recording: RecordingId = None) -> None:
        """Erase a person's audio, models and name, or one of their recordings."""
        await editing.run(gallery.remove, name, recording)
        metrics.record_change("remove", **given(recording=recording))

    @app.post("/merge/{name:path}", responses=responses(), **no_content)
    async def merge(name: Name, into: Into) -> None:
        """Give this speaker's recordings to another, when one person is enrolled under two names."""
        await editing.run(gallery.merge, name, into)
        metrics.record_change("merge")

    @app.get("/check", response_model=list[Finding], responses=responses(409, example=[_FINDING]))
    async def check() -> Response:
        """Find mislabelled recordings, one voice under two names, and thin enrolments."""
        return JSONResponse([reworded(asdict(finding)) for finding in await checking.run(gallery.check)])
