"""Recordings on their way into the archive. The server analyses one after another, after their requests have ended.

Jobs live in memory, and their uploads in nameless files, so a server that stops or is killed leaves nothing of them.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from starlette.exceptions import HTTPException

from earmark.audio import stated_seconds
from earmark.errors import AudioError, ListError
from earmark.gallery import Gallery
from earmark.server.errors import Refusal
from earmark.server.guard import Limits
from earmark.server.logs import LOG
from earmark.server.monitoring import Metrics
from earmark.server.uploads import Upload
from earmark.server.wording import collected_notes, reword, without_path
from earmark.server.workers import Threads

_MOST_ENDED = 200  # So many jobs that have ended are remembered.


@dataclass
class Job:
    """The adding of the upload called `path` to the archive.

    `seconds_read` grows towards `seconds`, which is null if the file does not state its length. Once the job is done,
    `recording` is its id in the archive, and `added` is false if it was there already.
    """

    id: int
    path: str
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    seconds: float | None = None
    seconds_read: float = 0.0
    recording: int | None = None
    added: bool = False
    error: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass
class _Work:
    """A job that has not ended, with what it holds."""

    job: Job
    upload: Upload
    size: int
    enroll: bool
    cancelled: bool = False


class _Stopped(Exception):
    """Raised through the analysis to end it."""


class Jobs:
    """The queue of jobs. Only the event loop calls its methods, so it needs no lock."""

    def __init__(self, gallery: Gallery, limits: Limits, metrics: Metrics) -> None:
        self._gallery, self._limits, self._metrics = gallery, limits, metrics
        self._jobs: dict[int, Job] = {}
        self._queue: dict[int, _Work] = {}
        self._ids, self._thread, self._closing = count(1), Threads(1), False
        self._runner: asyncio.Task[None] | None = None

    def bytes_in_hand(self) -> int:
        """The size of the uploads that are waiting or being analysed."""
        return sum(work.size for work in self._queue.values())

    def require_room(self, size: int) -> None:
        """Refuse an upload that the queue cannot hold. It always leaves other routes room for the largest upload."""
        full = self.bytes_in_hand() + size > self._limits.uploads - self._limits.upload
        if self._queue and (full or len(self._queue) >= self._limits.jobs):
            message = "too many recordings are waiting their turn; try again when one is done"
            raise HTTPException(503, message, {"Retry-After": "10"})

    def add(self, upload: Upload, *, enroll: bool) -> Job:
        """Queue an upload of one recording. With `enroll`, those whom its transcript names are enrolled too."""
        self.require_room(size := upload.size)
        job = Job(next(self._ids), upload.recordings[0].name)
        self._jobs[job.id], self._queue[job.id] = job, _Work(job, upload.kept(), size, enroll)
        for number in [number for number in self._jobs if number not in self._queue][:-_MOST_ENDED]:
            del self._jobs[number]
        if not self._runner or self._runner.done():
            self._runner = asyncio.create_task(self._run_all())
        return job

    def all(self) -> list[Job]:
        """The jobs in the order in which they came."""
        return list(self._jobs.values())

    def get(self, number: int) -> Job:
        """The job with this id."""
        if number not in self._jobs:
            raise HTTPException(404, f"there is no job {number}; jobs are forgotten when the server stops")
        return self._jobs[number]

    def cancel_or_forget(self, number: int) -> None:
        """Cancel a job, or forget one that has ended. One that is running stops at its next block of audio."""
        job = self.get(number)
        if number not in self._queue:
            del self._jobs[number]
        elif job.state == "waiting":
            self._queue.pop(number).upload.files.close()
            job.state = "cancelled"
        else:
            self._queue[number].cancelled = True

    def forget_recording(self, recording: int) -> None:
        """Forget the jobs of a recording that was dropped, since they hold its file's name."""
        self._jobs = {n: job for n, job in self._jobs.items() if job.recording != recording or n in self._queue}

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        """The application's life. At its end, the running job is stopped and the waiting ones are dropped."""
        yield
        self._closing = True
        if self._runner:
            await self._runner

    async def _run_all(self) -> None:
        while work := next(iter(self._queue.values()), None):
            job = work.job
            job.state = "running"
            try:
                with work.upload.files:
                    await self._thread.run(self._discover, work)
                job.state = "done"
            except _Stopped:
                job.state = "cancelled"
            except Exception as error:
                refusal = Refusal.of(error)
                job.state, job.error = "failed", without_path(refusal.body["error"], self._gallery.path)
                if refusal.trace:
                    LOG.error("error %s", refusal.trace)
            del self._queue[job.id]

    def _discover(self, work: _Work) -> None:
        job, gallery, (recording,) = work.job, self._gallery, work.upload.recordings

        def progress(seconds: float) -> None:
            if work.cancelled or self._closing:
                raise _Stopped
            job.seconds_read = round(seconds, 2)

        progress(0)
        transcript = work.upload.transcript()
        job.seconds = round(stated_seconds(recording.source, recording.track), 2) or None
        with collected_notes() as job.notes:
            done = gallery.discover(recording, segments=transcript, progress=progress)
        if done.failures:
            raise AudioError(done.failures[0].error)
        if work.cancelled and done.added:  # The last of the work reports no progress, and so could not be stopped.
            gallery.archive.drop(done.recordings[0])
            raise _Stopped
        job.recording, job.added = next(iter(done.recordings), None), bool(done.added)
        self._metrics.record_change("discover", added=done.added, repeats=done.repeats)
        if work.enroll and transcript:
            try:
                enrolled = gallery.enroll_all(recording, segments=transcript)
            except ListError:
                job.notes.append("The transcript names nobody who speaks alone, so no names were taken from it.")
                return
            self._metrics.record_change("enroll", added=enrolled.added, repeats=enrolled.repeats)
            job.notes += [reword(failure.error) for failure in enrolled.failures]
