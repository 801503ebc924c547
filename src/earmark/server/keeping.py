"""Routes that fill and tidy the gallery."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import FastAPI, File, Query, UploadFile
from starlette.responses import JSONResponse, Response

from earmark.gallery import Finding, Gallery, Speaker, Stored
from earmark.server.lanes import Lane
from earmark.server.parameters import Channel, Name, recording_of


@dataclass(frozen=True)
class Enrolment(Speaker):
    """The speaker as they now stand. `repeats` were there already; each of `failures` has `path` and `error`."""

    advice: str = ""
    added: int = 0
    repeats: int = 0
    failures: tuple[dict[str, Any], ...] = ()
    notes: tuple[Finding, ...] = ()


def add_routes(app: FastAPI, gallery: Gallery) -> None:
    looking, changing = Lane(1), Lane(1)  # the gallery takes one change at a time anyway

    @app.get("/speakers")
    async def speakers() -> list[Speaker]:
        """List who is enrolled."""
        return await looking(gallery.speakers)

    @app.post("/speakers/{name:path}", response_model=Enrolment, form_limits={"max_files": 100})
    async def enroll(
        name: Name,
        audio: Annotated[list[UploadFile], File(description="One or more audio or video files.")],
        channel: Channel = None,
    ) -> Response:
        """Add a person, or more audio for them. It is a 422 only if no file can be used."""
        done = await changing(gallery.enroll_all, [recording_of(file, channel) for file in audio], speaker=name)
        failures = tuple(failure.as_json() for failure in done.failures)
        if not done.speakers:
            return JSONResponse(failures[0] | {"failures": failures}, 422)
        (who,) = done.speakers
        standing = who.speaker, who.recordings, who.speech_seconds, who.advice
        return JSONResponse(asdict(Enrolment(*standing, done.added, done.repeats, failures, tuple(done.notes))))

    @app.get("/speakers/{name:path}")
    async def recordings(name: Name) -> list[Stored]:
        """List a speaker's recordings, with their ids. The audio itself is never served."""
        return await looking(gallery.recordings, name)

    @app.patch("/speakers/{name:path}", status_code=204, response_class=Response)
    async def rename(name: Name, to: Annotated[str, Query(description="A name that is not in use.")]) -> None:
        """Rename a speaker."""
        await changing(gallery.rename, name, to)

    @app.delete("/speakers/{name:path}", status_code=204, response_class=Response)
    async def remove(
        name: Name, recording: Annotated[int | None, Query(description="Only the recording with this id.")] = None
    ) -> None:
        """Erase a person's audio, models and name."""
        await changing(gallery.remove, name, recording)

    @app.post("/merge/{name:path}", status_code=204, response_class=Response)
    async def merge(name: Name, into: Annotated[str, Query(description="The speaker who stays.")]) -> None:
        """Give this speaker's recordings to another, for one person under two names."""
        await changing(gallery.merge, name, into)

    @app.get("/check")
    async def check() -> list[Finding]:
        """Find mislabelled recordings, one voice under two names, and thin enrolments."""
        return await changing(gallery.check)
