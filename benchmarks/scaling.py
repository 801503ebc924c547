"""More cores, more workers, more speakers and more audio."""

import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count, groupby, islice
from pathlib import Path

import numpy as np
from beside_kaldi import background, phone_frames
from figures import Figure
from harness import EARMARK, Bench, cores, duration, naming, once, process

from earmark import Gallery
from earmark.arrays import pack, unpack
from earmark.corpus import recordings
from earmark.gallery.cache import Cache
from earmark.gallery.store import GalleryFile
from earmark.gaussian import em
from earmark.parallel import Pool
from earmark.recognition.trainer import AUGMENTED, ORIGINAL

_NEWCOMERS = 4


def two_cores(bench: Bench) -> Iterator[Figure]:
    mixture, shards = background(bench), np.array_split(phone_frames(bench), 40)
    people, numbers = bench.enrolment("books", bench.size(24, 2)), count()

    def em_pass(jobs: int) -> float:
        return bench.seconds(lambda: list(Pool(jobs).map(partial(em.accumulate, mixture), shards)), 5)

    def identify(method: str, clips: int, jobs: int) -> float:
        work = naming(bench.gallery(method), bench.tests("phone200", bench.size(clips, 8)), jobs)
        return bench.seconds(work, warm=False)

    def enroll(jobs: int) -> float:
        path = bench.scratch / f"cores-{next(numbers)}.db"
        return once(lambda: Gallery(path, "builtin", jobs=jobs).enroll_all(people))

    def command(jobs: int) -> float:
        files = [clip.source for clip in bench.tests("phone200", bench.size(4000, 8))]
        arguments = *EARMARK, "identify", bench.gallery("builtin").path, *files, "--jobs", str(jobs)
        return once(lambda: subprocess.run(arguments, check=False, capture_output=True))

    works = {
        "EM pass": em_pass,
        "identify, builtin, command": command,
        "identify, builtin, API": partial(identify, "builtin", 300),
        "identify, fusion, API": partial(identify, "fusion", 100),
        "enroll, builtin, API": enroll,
    }
    for work, seconds in works.items():
        yield Figure(f"Two cores: {work}", seconds(2), "s", "one core", seconds(1), least=1.7)


def two_workers(bench: Bench) -> Iterator[Figure]:
    from distributed import Client

    clips, contact = bench.tests("phone200", bench.size(bench.batch_clips, 20)), bench.scratch / "scheduler.json"
    identify = *EARMARK, "identify", bench.gallery("fusion").path
    with ExitStack() as stack:

        def dask(*arguments: object) -> None:
            loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
            command = [sys.executable, "-m", "dask", *map(str, arguments), *loopback, "--scheduler-file", contact]
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)

        dask("scheduler", "--port", 0)
        client, seconds = stack.enter_context(Client(scheduler_file=contact, timeout=60)), []
        for workers in 1, 2:
            with cores(1, first=workers - 1):
                dask("worker", "--nthreads", 1, "--no-nanny")
            client.wait_for_workers(workers, timeout=60)
            for batch in clips[:8], clips:  # the first loads the network on the workers
                taken = process(*identify, bench.listing("batch", batch), "--cluster", client.scheduler.address)[0]
            seconds.append(taken)
    note = f"{duration(clips) / 60:.0f} minutes of audio; the whole command, with the scheduler on the same machine"
    yield Figure("Two Dask workers: identify, fusion", seconds[1], "s", "one worker", seconds[0], least=1.6, note=note)


def large_galleries(bench: Bench) -> Iterator[Figure]:
    clips, sizes = bench.tests("phone200", bench.size(60, 12)), (10, 410, 420) if bench.quick else (200, 2000, 10_000)
    unused = [clip.source for clip in bench.enrolment("phone200", _NEWCOMERS, 4)]
    files = [unused[n + 2 : n + 4] for n in range(0, len(unused), 4)]
    first: dict[str, float] = {}
    for size in sizes:
        path = Path(shutil.copy(bench.gallery("fusion").path, bench.scratch / "large.db"))
        _fill(path, size - _NEWCOMERS)
        cold, memory = bench.command(*EARMARK, "identify", path, clips[0].source, repeats=2)
        memory = max(memory, process(*EARMARK, "enroll", path, *files[0], "--speaker", "new")[1])
        gallery = Gallery(path, jobs=1)
        gallery.identify(clips[0])
        costs = {
            "identify, a clip": bench.seconds(naming(gallery, clips), warm=False) / len(clips),
            "add one person": statistics.median(
                once(partial(gallery.enroll, f"new {n}", own)) for n, own in enumerate(files[1:])
            ),
            "identify from a cold process": cold,
        }
        first = first or costs
        for work, seconds in costs.items():
            figure = Figure(f"{size:,} speakers, fusion: {work}", 1000 * seconds, "ms")
            if size == sizes[1]:
                figure = replace(figure, against=f"{sizes[0]} speakers", theirs=1000 * first[work], most=2)
            yield figure
        note = "beyond the real ones, speakers are perturbed copies of cached models, for timing only"
        yield Figure(f"{size:,} speakers, fusion: peak memory", memory, "MB", most=2000, note=note)
        path.unlink()


def _fill(path: Path, size: int) -> None:
    """Up to `size` speakers, with no audio, as if the gallery had just been refitted."""
    rng, kind = np.random.default_rng(0), Gallery(path).recognizer().method.model_type
    flips = rng.integers(4, size=(61, *kind["gmm"]["means"].shape), dtype=np.int8)
    with GalleryFile(path).writing() as db:
        cache, real = Cache(db), db.execute("SELECT speaker, min(id) FROM recordings GROUP BY 1").fetchall()
        columns = [row[1] for row in db.execute("PRAGMA table_info(recordings)")]
        rest = ", ".join(column for column in columns if column not in ("id", "speaker", "digest"))
        stamps = []
        for n in range(size - len(real)):
            model, source = real[n % len(real)]
            models = np.frombuffer(cache[f"model/{model}"], kind).copy()
            models["embedding"] *= rng.normal(1, 0.5, models["embedding"].shape)
            models["gmm"]["means"][models["seconds"] > 0] ^= flips[n % len(flips)]
            speaker = db.execute("INSERT INTO speakers (name) VALUES (?)", (f"copy {n}",)).lastrowid
            cache[f"model/{speaker}"] = models.tobytes()
            stamps.append((speaker, n))
            copy = f"INSERT INTO recordings (speaker, digest, {rest}) SELECT ?, ?, {rest} FROM recordings WHERE id = ?"
            recording = db.execute(copy, (speaker, rng.bytes(32), source)).lastrowid
            for which in ORIGINAL, AUGMENTED:
                cache[f"{which}/{recording}"] = cache[f"{which}/{source}"]
        cache["stamps"] += np.array(stamps, "<i8").tobytes()
        count = np.array(db.value("SELECT count(*) FROM recordings"))
        cache["adaptation"] = pack(unpack(cache["adaptation"]) | {"recordings": count})
        cache.flush()


def tenfold_background(bench: Bench) -> Iterator[Figure]:
    clips, runs = recordings([bench.speech])[: bench.background_clips], []
    if bench.quick:
        clips = [clip for _, own in islice(groupby(clips, lambda clip: clip.speaker), 34) for clip in islice(own, 2)]
    for times in 1, bench.size(10, 2):
        repeated = [replace(clip, speaker=f"{clip.speaker}-{n}") for n in range(times) for clip in clips]
        runs.append(
            process(*EARMARK, "background", bench.listing("speech", repeated), "--out", bench.scratch / "b.npz")
        )
    work, note = f"background, {times} times the audio", f"{len(clips):,} recordings, repeated under new names"
    yield Figure(work, runs[1][0], "s", "once", runs[0][0], most=11, note=note)
    yield Figure(f"{work}: peak memory", runs[1][1], "MB", most=2000, note=f"{runs[0][1]:.0f} MB at once")


def whole_corpus(bench: Bench) -> Iterator[Figure]:
    clips = recordings([bench.protocols / "phone200/enroll.csv"])[: 40 if bench.quick else None]
    enroll = *EARMARK, "enroll", bench.scratch / "corpus.db", bench.listing("corpus", clips), "--method", "builtin"
    seconds, memory = process(*enroll, statuses=(0, 1))  # 1 if noise drowns the speech of a clip
    yield Figure(f"enroll {len(clips):,} clips, builtin: peak memory", memory, "MB", most=2000, note=f"{seconds:.0f} s")
