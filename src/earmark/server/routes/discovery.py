"""Routes that add recordings to the archive, as jobs that outlive their requests."""

from dataclasses import asdict
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Path, Query, Request

from earmark.server.jobs import Job, Jobs
from earmark.server.openapi import NO_CONTENT, responses
from earmark.server.uploads import TRANSCRIPT_FIELD, Transcribed

_WAITING = asdict(Job(1, "call.wav"))
_DONE = asdict(Job(1, "call.wav", "done", 61.5, 61.5, 7, added=True))

JobId = Annotated[int, Path(description="A job's id.", examples=[1])]
Enroll = Annotated[bool, Query(description="Also enrol everyone whom the transcript names.")]


def add_routes(app: FastAPI, jobs: Jobs) -> None:
    """Add `/discover` and `/jobs`, which need the full token."""

    async def room(request: Request) -> None:
        """This runs before the body is read, so that a full queue refuses at once."""
        jobs.require_room(int(request.headers.get("content-length", 0)))

    described = responses(example=_WAITING, status=202)

    @app.post("/discover", status_code=202, dependencies=[Depends(room)], responses=described)
    async def discover(upload: Transcribed, enroll: Enroll = False) -> Job:
        """Add a recording to the archive, and link its voices to those known. The work goes on after the answer.

        The gallery keeps a copy of the audio, who spoke when, a sample and an embedding of every voice, and any words.
        """
        if enroll and not upload.segments:
            raise HTTPException(422, f"enroll takes its names from a transcript; send one in `{TRANSCRIPT_FIELD}`")
        return jobs.add(upload, enroll=enroll)

    @app.get("/jobs", name="jobs", responses=responses(example=[_DONE]))
    async def all_jobs() -> list[Job]:
        """List the jobs that are waiting, running or lately ended, in the order in which they came."""
        return jobs.all()

    @app.get("/jobs/{id}", responses=responses(example=_DONE))
    async def job(id: JobId) -> Job:
        """Give one job's progress or outcome."""
        return jobs.get(id)

    @app.delete("/jobs/{id}", responses=responses(), **NO_CONTENT)
    async def cancel(id: JobId) -> None:
        """Cancel a job, so that nothing of its recording is stored, or forget one that has ended."""
        jobs.cancel_or_forget(id)
