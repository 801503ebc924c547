"""A pool that gives long batches of files to processes, as threads spend part of each clip waiting for the GIL."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from itertools import chain
from typing import Any, TypeVar

from earmark.corpus import Recording
from earmark.errors import EarmarkError
from earmark.parallel import Pool, in_order, one_blas_thread

T = TypeVar("T")
R = TypeVar("R")

FILES_A_PROCESS = 250  # With fewer files, starting a process costs more than it saves.
_MOST_PROCESSES = 16  # Each holds its own copy of the models.
_BATCH = 8
_function: Callable[[Any], Any]


class ProcessPool(Pool):
    """A `Pool` that runs long batches of files on processes, and all other work on threads.

    As with any multiprocessing, a script that uses it needs an `if __name__ == "__main__":` guard.
    """

    def _run(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        count = min(self.jobs, _MOST_PROCESSES, len(items) // FILES_A_PROCESS)
        if count < 2 or not all(isinstance(i, Recording) and isinstance(i.source, str | os.PathLike) for i in items):
            yield from super()._run(function, items)
            return
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        workers = ProcessPoolExecutor(count, get_context("spawn"), _start, (function,))
        batches = (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
        try:
            yield from chain.from_iterable(in_order(workers, _work, batches, ahead=4 * count))
        except BrokenExecutor as error:
            raise EarmarkError("a worker process died, perhaps out of memory; try fewer --jobs") from error


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    follow_parent()


def follow_parent() -> None:
    """Make this worker process leave Ctrl-C to its parent, and end when its parent does, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _work(batch: Sequence[Any]) -> list[Any]:
    with one_blas_thread():
        return list(map(_function, batch))
