"""What the speed benchmarks share: the data, galleries that are made once, and clocks."""

import csv
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import groupby, islice
from pathlib import Path

import soundfile
from peers import Peers

from earmark import Gallery
from earmark.corpus import Recording, recordings
from earmark.parallel import Pool

CORES = sorted(os.sched_getaffinity(0))
EARMARK = sys.executable, "-m", "earmark"
# A small go-between, because a child's peak memory starts from that of its parent.
_WATCH = """import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6, status])"""


@dataclass(frozen=True)
class Bench:
    protocols: Path
    scratch: Path
    peers: Peers
    speech: Path
    background_clips: int
    batch_clips: int
    quick: bool

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def tests(self, protocol: str, count: int) -> list[Recording]:
        """Spread over all speakers and conditions."""
        found = _listed(self.protocols / protocol / "test.csv")
        return [found[n * 7919 % len(found)] for n in range(count)]  # a prime stride falls in step with no cycle

    def enrolment(self, protocol: str, speakers: int, clips: int | None = None) -> list[Recording]:
        """The first clean `clips` of each of the first `speakers`."""
        clean = (r for r in _listed(self.protocols / protocol / "enroll.csv") if r.condition == "clean")
        return [r for _, own in islice(groupby(clean, lambda r: r.speaker), speakers) for r in islice(own, clips)]

    def gallery(self, method: str, protocol: str = "phone200", preset: str | None = None) -> Gallery:
        """All of the protocol's speakers, from two clips each. Shared by the sections, so change only a copy."""
        path = self.scratch / f"{protocol}-{method}.db"
        if not path.exists():
            with cores(len(CORES)):
                Gallery(path, method, preset=preset).enroll_all(self.enrolment(protocol, self.size(200, 6), 2))
        return Gallery(path, jobs=1)

    def listing(self, name: str, clips: Sequence[Recording]) -> Path:
        path = self.scratch / f"{name}.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = [(r.source, r.speaker, r.session, r.text) for r in clips]
            csv.writer(file).writerows([("path", "speaker", "session", "text"), *rows])
        return path

    def seconds(self, work: Callable[[], object], repeats: int = 3, warm: bool = True) -> float:
        """The median, after a warm-up."""
        if warm:
            work()
        return statistics.median(once(work) for _ in range(self.size(repeats, 1)))

    def command(self, *command: object, repeats: int = 5) -> tuple[float, float]:
        """The medians of `process`, after a run that fills the caches on disk."""
        runs = [process(*command) for _ in range(1 + self.size(repeats, 1))]
        seconds, megabytes = map(statistics.median, zip(*runs[1:], strict=True))
        return seconds, megabytes


@cache
def _listed(path: Path) -> list[Recording]:
    return recordings([path])


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def process(*command: object, statuses: Sequence[int] = (0,), stdin: Path = Path(os.devnull)) -> tuple[float, float]:
    """The seconds from its start to its exit, and its peak memory in MB."""
    with stdin.open("rb") as file:
        watched = [sys.executable, "-c", _WATCH, *map(str, command)]
        done = subprocess.run(watched, stdin=file, capture_output=True, text=True)
    if done.returncode or json.loads(done.stdout)[2] not in statuses:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    seconds, megabytes, _ = json.loads(done.stdout)
    return seconds, megabytes


@contextmanager
def cores(count: int, first: int = 0) -> Iterator[None]:
    """Holds this thread, and the threads and processes that it starts, to `count` cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[first : first + count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def naming(gallery: Gallery, clips: Sequence[Recording], jobs: int = 1) -> Callable[[], list]:
    """Files to names, with the gallery loaded and warm."""
    opened = Gallery(gallery.path, pool=Pool(jobs))
    list(opened.identify_all(clips[:8]))
    return lambda: list(opened.identify_all(clips))


def duration(clips: Sequence[Recording]) -> float:
    return sum(soundfile.info(clip.source).duration for clip in clips)
