"""One map-reduce for all bulk work. `Pool` runs it on threads, and `earmark.cluster` on Dask."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from earmark.errors import UsageError

T = TypeVar("T")
R = TypeVar("R")


class Progress(Protocol):
    """Watches a stage of work: passes `results` on, counting them towards `total`."""

    def __call__(self, results: Iterable[R], total: int, stage: str) -> Iterable[R]: ...


class Pool:
    """Runs a function over items on `jobs` threads (default: one a core)."""

    def __init__(self, jobs: int | None = None, progress: Progress | None = None) -> None:
        if jobs is not None and jobs < 1:
            raise UsageError(f"jobs must be 1 or more, not {jobs}")
        self.jobs = jobs or _cores()
        self.progress = progress

    def map(self, function: Callable[[T], R], items: Sequence[T], stage: str = "") -> Iterator[R]:
        """Results in the order of `items`, computed only a little ahead of the reader."""
        yield from self.track(self._run(function, items), len(items), stage)

    def keep(self, function: Callable[[T], R], items: Sequence[T], stage: str = "") -> Sequence[R]:
        """Results that stay where they were computed: use them only as items for `map` and `keep`."""
        return list(self.map(function, items, stage))

    def track(self, results: Iterable[R], total: int, stage: str) -> Iterable[R]:
        """The same results, shown as the progress of `stage` while they are read."""
        return self.progress(results, total, stage) if self.progress and stage else results

    def _run(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        with one_blas_thread():
            if self.jobs == 1 or len(items) <= 1:
                yield from map(function, items)
                return
            yield from in_order(ThreadPoolExecutor(self.jobs), function, items, ahead=4 * self.jobs)


def in_order(executor: Executor, function: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Like `executor.map`, but only `ahead` items ahead of the reader. Shuts the executor down."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


class _BlasLimit:
    """Holds BLAS to one thread while any caller is inside, as our threads would multiply with its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._modules = 0
        self._libraries: Any = None
        self._limits: list[Any] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        from threadpoolctl import ThreadpoolController

        with self._lock:
            # Looking for libraries is slow, and only an import can bring a new one (SciPy has its own).
            imported = len(sys.modules) != self._modules
            if imported:
                self._libraries, self._modules = ThreadpoolController(), len(sys.modules)
            if imported or not self._callers:
                self._limits.append(self._libraries.limit(limits=1, user_api="blas"))
                self._let_go()
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                while self._limits and not self._callers:
                    self._limits.pop().restore_original_limits()
                    self._let_go()

    def _let_go(self) -> None:
        """threadpoolctl ignores all other threads until the one that set a limit has left a `with` block."""
        with self._libraries.limit():
            pass


one_blas_thread = _BlasLimit()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
