"""`Pool` on a Dask cluster.

Each task is a batch of items. Functions and items enter Dask as arguments of tasks and are never scattered,
so the scheduler can compute again whatever a lost worker held.
"""

import io
import os
import pickle
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from functools import cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self, TypeVar

from earmark.audio import drained
from earmark.corpus import Recording
from earmark.errors import ClusterError
from earmark.parallel import Pool, Progress, one_blas_thread

try:
    import cloudpickle  # type: ignore[import-untyped]
    from distributed import Client, Future, KilledWorker
    from distributed.comm.core import CommClosedError
except ImportError as error:
    raise ClusterError("a cluster needs Dask; install earmark with its extra: pip install '.[cluster]'") from error

T = TypeVar("T")
R = TypeVar("R")

_BATCH_SECONDS = 0.3  # a task costs some milliseconds to schedule
_BATCH_BYTES = 4 << 20
_AHEAD = 4  # batches under way for each of the workers' threads
_REPLACEMENT = 60  # seconds that work under way waits for a new worker, once all are lost


class ClusterPool(Pool):
    """Runs on the workers of the scheduler at `address`, at most `jobs` tasks at once (default: no limit).

    Waits `timeout` seconds for the scheduler, and as long for a first worker. Close it, or use it in `with`.
    """

    def __init__(
        self, address: str, jobs: int | None = None, progress: Progress | None = None, *, timeout: float = 4
    ) -> None:
        super().__init__(jobs, progress)
        self.address, self._limit = address, jobs
        try:
            self._client = Client(address, timeout=timeout, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"{address}: no Dask scheduler answers there; give the address that `dask scheduler` prints"
            ) from error
        try:
            with self._explained():
                self.jobs = jobs or sum(self._threads(timeout).values())
                self._require_same_release()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Leave the scheduler, which then forgets this pool's results."""
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def keep(self, function: Callable[[T], R], items: Sequence[T], stage: str = "") -> Sequence[R]:
        """Results that stay on the workers that computed them."""
        tasks: list[_Task] = []

        def steps() -> Iterator[None]:
            # Few and even batches, as every later pass over them is a task a batch.
            for task in self._finished(function, items, lambda: -(-len(items) // (_AHEAD * self.jobs))):
                tasks.append(task)
                yield from [None] * task.count

        deque(self.track(steps(), len(items), stage), 0)
        return _Kept(tasks)

    def _run(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        size, left = 1, len(items)
        for task in self._finished(function, items, lambda: size):  # noqa: B023  # the latest size is meant
            with self._explained():
                batch: _Batch = task.future.result()
            left -= task.count
            # Doubling at most, as the next items may be slower; smaller at the end, so that workers end together.
            fullness = max(batch.seconds / _BATCH_SECONDS, batch.size / _BATCH_BYTES, 0.5)
            size = max(1, min(int(task.count / fullness), left // (_AHEAD * self.jobs)))
            yield from batch.values

    def _finished(self, function: Callable[[T], R], items: Sequence[T], size: Callable[[], int]) -> Iterator["_Task"]:
        """In order, with only a few submitted ahead of the reader."""
        with self._explained():
            parcel = self._submit(_Parcel, _pack(function))
            pending: deque[_Task] = deque()
            for inputs, count, home in items.batches() if isinstance(items, _Kept) else _batches(items, size):
                threads = self._threads(_REPLACEMENT)
                if home not in threads:
                    # Left to itself, Dask would crowd the tasks on the worker that has the function.
                    busy = Counter(task.worker for task in pending if not task.future.done())
                    turn = Counter(task.worker for task in pending)
                    home = min(threads, key=lambda worker: (busy[worker] / threads[worker], turn[worker]))
                future = self._submit(_apply, parcel, inputs, workers=[home], allow_other_workers=True)
                pending.append(_Task(future, count, home))
                while len(pending) >= (self._limit or _AHEAD * sum(threads.values())):
                    yield self._await(pending.popleft())
            while pending:
                yield self._await(pending.popleft())

    def _submit(self, function: Callable[..., Any], *arguments: Any, **placement: Any) -> Future[Any]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            key = f"earmark{function.__name__.lower()}-{uuid.uuid4().hex}"
            future: Future[Any] = self._client.submit(function, *arguments, key=key, **placement)
            return future

    def _await(self, task: "_Task") -> "_Task":
        while True:
            try:
                error = task.future.exception(timeout=2)
            except TimeoutError:
                self._threads(_REPLACEMENT)
                continue
            if error or task.future.cancelled():
                raise error or CancelledError()
            return task

    def _threads(self, patience: float) -> dict[str, int]:
        """By worker."""
        deadline = time.monotonic() + patience
        while not (threads := self._ask(self._client.nthreads)):
            if time.monotonic() > deadline:
                raise ClusterError(f"{self.address}: has no workers; start one with `dask worker {self.address}`")
            time.sleep(0.2)
        return dict(threads)

    def _require_same_release(self) -> None:
        ours = version("earmark")
        for worker, theirs in self._client.run(version, "earmark", on_error="return").items():
            if isinstance(theirs, str | PackageNotFoundError) and theirs != ours:
                raise ClusterError(f"the worker at {worker} lacks earmark {ours}; install it on every machine")

    def _ask(self, question: Callable[[], R]) -> R:
        try:
            return question()
        except (OSError, AttributeError, RuntimeError) as error:  # by how far the client has got in closing
            raise CommClosedError from error

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(f"{self.address}: one task killed several workers; give them more memory") from error
        except (CommClosedError, CancelledError) as error:
            raise ClusterError(f"{self.address}: the scheduler was lost; restart it and run this again") from error


@dataclass(frozen=True)
class _Task:
    """A batch of `count` items that was submitted to `worker`."""

    future: Future[Any]
    count: int
    worker: str


@dataclass(frozen=True)
class _Batch:
    """A task's results, with their cost in time and bytes."""

    values: list[Any]
    seconds: float
    size: int

    def __sizeof__(self) -> int:  # Dask moves what looks small between workers, and spills what looks large
        return self.size


class _Parcel:
    """A packed function, which each worker fetches and unpacks once."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed

    @cached_property
    def function(self) -> Any:
        return pickle.loads(self._packed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._packed,)


class _Kept(Sequence[Any]):
    """Results on the workers. Reading one fetches its batch."""

    def __init__(self, tasks: list[_Task]) -> None:
        self._tasks = tasks
        self._places = [(task.future, n) for task in tasks for n in range(task.count)]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[n] for n in range(len(self))[index]]
        future, n = self._places[index]
        return future.result().values[n]

    def batches(self) -> Iterator[tuple[Any, int, str]]:
        holders = self._tasks[0].future.client.who_has([task.future for task in self._tasks]) if self._tasks else {}
        for task in self._tasks:
            yield task.future, task.count, next(iter(holders.get(task.future.key, ())), "")


def _batches(items: Sequence[Any], size: Callable[[], int]) -> Iterator[tuple[Any, int, str]]:
    """Packed only when due, since packing may read audio."""
    batch: list[bytes] = []
    weight = 0
    for n, packed in enumerate(map(_pack, items), 1):
        batch.append(packed)
        weight += len(packed)
        if len(batch) >= size() or weight >= _BATCH_BYTES or n == len(items):
            yield pickle.dumps(batch), len(batch), ""
            batch, weight = [], 0


def _apply(parcel: _Parcel, inputs: bytes | _Batch) -> _Batch:
    """What a worker runs."""
    function = parcel.function
    items = inputs.values if isinstance(inputs, _Batch) else list(map(pickle.loads, pickle.loads(inputs)))
    with one_blas_thread():
        start = time.perf_counter()
        values = list(map(function, items))
        seconds = time.perf_counter() - start
    arrays: list[pickle.PickleBuffer] = []  # weighed without copying
    rest = cloudpickle.dumps(values, 5, arrays.append)
    return _Batch(values, seconds, len(rest) + sum(memoryview(array).nbytes for array in arrays))


def _pack(value: object) -> bytes:
    packed = io.BytesIO()
    _Packer(packed).dump(value)
    return packed.getvalue()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Replaces what means something only in this process: relative paths, open files and pipes."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            return Path, (str(value.absolute()),)
        if not isinstance(value, Recording):
            return super().reducer_override(value)
        if type(value) is Recording:
            labels = (getattr(value, label.name) for label in fields(Recording)[1:] if not label.kw_only)
            arguments = _portable(value.source), *labels
        else:  # one that is stored in a gallery reduces to its audio and labels
            arguments = tuple(value.__reduce__()[1])
        return partial(Recording, title=value.name, track=value.track), arguments


def _portable(source: Any) -> Any:
    """A source that means the same on another machine. A bad one then fails on the worker, alone."""
    source = drained(source)
    if hasattr(source, "read"):  # it could not be read
        return io.StringIO() if isinstance(source, io.TextIOBase) else b""
    if isinstance(source, str | os.PathLike):
        with suppress(OSError, ValueError):
            path = Path(source).absolute()
            return path.resolve() if str(path.parent) in ("/dev", "/dev/fd") else path
    return source
