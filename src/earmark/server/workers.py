"""Where the gallery's work runs, so that the event loop stays free: on threads, or in worker processes.

One process speaks HTTP, and keeps the limits, the log and the metrics. Short questions spend much of their time in
Python, where threads would wait for each other, so they go to worker processes that each open the gallery.
"""

import asyncio
import gc
import math
import multiprocessing
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.synchronize import Barrier
from typing import Any, BinaryIO, ParamSpec, TypeVar, cast

from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException

from earmark.corpus import Recording
from earmark.data import DEMO
from earmark.errors import AudioError, EarmarkError
from earmark.gallery import Gallery
from earmark.processes import follow_parent
from earmark.recognition.results import Failure
from earmark.server.errors import Refusal
from earmark.server.logs import LOG, log_to_stderr
from earmark.server.uploads import IN_MEMORY
from earmark.server.wording import reword

P = ParamSpec("P")
R = TypeVar("R")
Question = Callable[[Gallery, Recording], R]
Asked = tuple[Question[Any], Recording]

_LARGEST_BATCH = 4

# These are set only in a worker process.
_open_gallery: Callable[[], Gallery]
_gallery: Gallery | None = None
_all_started: Barrier


class Threads:
    """At most `count` threads for one kind of work. Each slow kind has its own, and so holds up no other."""

    def __init__(self, count: int) -> None:
        self._limiter = CapacityLimiter(count)

    async def run(self, work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call `work` on a thread, first come first served."""
        return await to_thread.run_sync(partial(work, *args, **kwargs), limiter=self._limiter)

    async def ask(self, question: Question[R], gallery: Gallery, recording: Recording) -> R:
        """Answer a question about an uploaded recording on a thread."""
        return await self.run(_answer, question, gallery, recording)


class Workers:
    """`count` processes that answer short questions. Each calls `open_gallery`, which must pickle.

    They are spawned, so a script that uses them needs an `if __name__ == "__main__":` guard. They end with this
    process, however it ends.
    """

    def __init__(self, open_gallery: Callable[[], Gallery], count: int) -> None:
        self._open_gallery, self._count = open_gallery, count
        self._executor = self._new_executor()
        self._waiting: deque[tuple[Asked, asyncio.Future[Any]]] = deque()
        self._feeders: set[asyncio.Task[None]] = set()

    def _new_executor(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(
            self._count, context, _start_worker, (self._open_gallery, context.Barrier(self._count))
        )

    def start(self) -> None:
        """Return once every worker has loaded its models."""
        try:
            for started in [self._executor.submit(_wait_for_the_others) for _ in range(self._count)]:
                started.result()
        except BrokenExecutor:
            raise EarmarkError("a worker process died at its start, perhaps out of memory; use fewer workers") from None

    async def ask(self, question: Question[R], recording: Recording) -> R:
        """Answer a question, which must pickle, about a recording whose source is bytes."""
        answered = asyncio.get_running_loop().create_future()
        self._waiting.append(((question, recording), answered))
        self._feeders = {feeder for feeder in self._feeders if not feeder.done()}
        if len(self._feeders) < self._count:
            self._feeders.add(asyncio.create_task(self._feed_a_worker()))
        if isinstance(answer := await answered, Refusal):
            raise answer
        return cast(R, answer)

    async def _feed_a_worker(self) -> None:
        """Questions that had to wait go in small batches, which share the cost of a trip to another process."""
        while self._waiting:
            size = min(_LARGEST_BATCH, math.ceil(len(self._waiting) / self._count))
            batch = [self._waiting.popleft() for _ in range(size)]
            try:
                answers = await self._run([asked for asked, _ in batch])
            except Exception as error:
                answers = [Refusal.of(error)] * size
            for (_, answered), answer in zip(batch, answers, strict=True):
                if not answered.cancelled():
                    answered.set_result(answer)

    async def _run(self, batch: list[Asked]) -> list[Any]:
        # A worker's death breaks all questions in hand. They change nothing, so they are safely asked once more.
        for _ in range(2):
            executor = self._executor
            try:
                return await asyncio.wrap_future(executor.submit(_answer_in_worker, batch))
            except BrokenExecutor:
                if executor is self._executor:
                    LOG.error("error a worker process died, and the workers are being replaced")
                    self._executor = self._new_executor()
        raise HTTPException(503, "a worker process died, perhaps out of memory; try again", {"Retry-After": "1"})

    def close(self) -> None:
        """End the processes."""
        self._executor.shutdown(cancel_futures=True)


class Dispatcher:
    """A gallery, and the places where questions about it are answered."""

    def __init__(self, gallery: Gallery, workers: Workers | None) -> None:
        self.gallery, self._workers = gallery, workers
        self._short, self._long = Threads(gallery.pool.jobs), Threads(gallery.pool.jobs)

    async def ask(self, question: Question[R], recording: Recording) -> R:
        """Answer a short question, such as an identification. A worker process does it, so it must pickle."""
        file = cast(BinaryIO, recording.source)
        # A larger upload is in a nameless file that no other process can open, and a copy would cost its size.
        if not self._workers or file.seek(0, os.SEEK_END) > IN_MEMORY:
            return await self._short.ask(question, self.gallery, recording)
        file.seek(0)
        return await self._workers.ask(question, replace(recording, source=file.read()))

    async def ask_slowly(self, question: Question[R], recording: Recording) -> R:
        """Answer a question that may take long, such as a timeline. It never queues ahead of a short one."""
        return await self._long.ask(question, self.gallery, recording)


def warm_up(gallery: Gallery) -> None:
    """Load and exercise a gallery's models, so that the first caller does not wait for them."""
    if gallery.speakers():
        gallery.identify(DEMO / "test" / "John.opus")


def unusable(recording: Recording, error: AudioError) -> Refusal:
    """The refusal of a recording, whose body is the row that the command line prints for it."""
    cause = reword(str(error).removeprefix(f"{recording.name}: "))
    return Refusal(422, Failure(recording.name, cause, channel=recording.channel).as_json())


def _answer(question: Question[R], gallery: Gallery, recording: Recording) -> R:
    try:
        return question(gallery, recording)
    except AudioError as error:
        raise unusable(recording, error) from None


def _start_worker(open_gallery: Callable[[], Gallery], all_started: Barrier) -> None:
    global _open_gallery, _all_started
    _open_gallery, _all_started = open_gallery, all_started
    follow_parent()
    log_to_stderr()
    with suppress(Exception):  # The first question will meet the same fault, and report it to its caller.
        warm_up(_own_gallery())
    gc.freeze()


def _own_gallery() -> Gallery:
    global _gallery
    _gallery = _gallery or _open_gallery()
    return _gallery


def _wait_for_the_others() -> None:
    _all_started.wait()


def _answer_in_worker(batch: list[Asked]) -> list[Any]:
    """All the questions were asked before this began, so one look at the gallery misses no change that any must see."""
    answers, gallery = [], None
    for question, recording in batch:
        try:
            gallery = gallery or _own_gallery().pinned()
            answers.append(_answer(question, gallery, recording))
        except Exception as error:
            answers.append(Refusal.of(error))  # Pickling would lose the error's cause, which decides its status.
    return answers
