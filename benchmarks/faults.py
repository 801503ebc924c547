"""Kill commands while they write, and check the gallery that each leaves.

    python benchmarks/faults.py [--kills 200] [--seed 0]

A rehearsal times each step of a command's write; a kill then comes at a seeded moment of a seeded step.
Commands are forked from a process that has already imported earmark. The tests use the same code.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path

import httpx

from earmark import Gallery, GalleryError
from earmark.cli import main
from earmark.data import DEMO
from earmark.gallery.database import Database

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["earmark.cli", "earmark.gallery", "earmark.methods.ubm", "earmark.server", "httpx"])
TOKEN = "only-for-this-benchmark"

FIRST_FORMAT = Path(__file__).parents[1] / "tests/fixtures/gallery-v1.sqlite"
PILE = [DEMO / "enroll/LJ/1.opus", DEMO / "test/stranger.opus", DEMO / "enroll/John/1.opus"]
CLIPS = {"Speaker 1": PILE[0], "Speaker 2": PILE[1], "约翰": DEMO / "enroll/John/1.opus"}

BEFORE = "builtin", {"Cori": 2, "John": 1}
STATES = {
    "create": [None, ("builtin", {}), BEFORE],
    "enroll": [BEFORE, ("builtin", {"Cori": 2, "John": 2, "LJ": 1})],
    "train": [BEFORE, ("ubm", BEFORE[1])],
    "remove": [BEFORE, ("builtin", {"John": 1})],
    "discover": [BEFORE, *(("builtin", BEFORE[1] | dict.fromkeys(list(CLIPS)[:n], 1)) for n in (1, 2))],
    "migrate": [("builtin", {"Cori": 2, "约翰": 1}), BEFORE],
    "serve": [BEFORE, ("builtin", {"Cori": 2, "John": 1, "LJ": 2}), ("builtin", {"John": 1, "LJ": 2})],
}
"""The method and each speaker's number of recordings, before a command and after each of its transactions."""


class Command:
    """The command line in a process of its own, which calls `prepare` first."""

    def __init__(self, *arguments, prepare=None, **environment):
        self._logs = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._logs.name, "out"), Path(self._logs.name, "err")
        self._out.touch(), self._err.touch()
        job = list(map(str, arguments)), os.environ | environment, self._out, self._err, prepare
        self.process = FORKS.Process(target=_run, args=job, daemon=True)
        self.process.start()

    out = property(lambda self: self._out.read_text())
    err = property(lambda self: self._err.read_text())

    def wait(self, seconds=120):
        self.process.join(seconds)
        if self.process.is_alive():
            self.process.kill()
            raise TimeoutError(f"the command hangs: {self.err}")
        assert "Traceback" not in self.err, self.err
        return self.process.exitcode

    def until(self, condition, seconds=120):
        """Returns when `condition` holds or the command has ended."""
        deadline = time.monotonic() + seconds
        while self.process.is_alive() and not condition():
            assert time.monotonic() < deadline, f"the command hangs: {self.err}"
            time.sleep(0.01)


def _run(arguments, environment, out, err, prepare):
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with out.open("w", buffering=1) as sys.stdout, err.open("w", buffering=1) as sys.stderr:
        os.dup2(sys.stderr.fileno(), 2)
        sys.argv = ["earmark", *arguments]
        if prepare:
            prepare()
        main()


def _watch(diary, target=None, delay=0.0, blow=signal.SIGKILL):
    """Note when each step of a write runs; and strike `delay` seconds into step number `target`."""
    patiently, steps, writers = Database.patiently, [], set()

    def watched(db, statement):
        if statement == "BEGIN IMMEDIATE":
            writers.add(db)
        if db not in writers or statement.startswith("PRAGMA"):
            return patiently(db, statement)
        if len(steps) == target:
            timer = threading.Timer(delay, os.kill, (os.getpid(), blow))
            timer.daemon = True
            timer.start()
        start = time.monotonic()
        patiently(db, statement)
        steps.append((statement, start, time.monotonic()))
        return diary.write_text(json.dumps(steps))

    Database.patiently = watched


class Bench:
    """Everything happens below `folder`."""

    def __init__(self, folder):
        self.folder, self.base, self.diary = folder, folder / "base.db", folder / "steps.json"
        for name, clips in ("first", ["Cori/1", "Cori/2", "John/1"]), ("more", ["John/2", "LJ/1"]):
            rows = [f"{DEMO}/enroll/{clip}.opus,{clip[:-2]}\n" for clip in clips]
            (folder / f"{name}.csv").write_text("path,speaker\n" + "".join(rows))
        Gallery(self.base, "builtin", jobs=1).enroll_all(folder / "first.csv")
        self.path = folder / "alone" / "voices.db"

    def strike_until(self, kind, times, seed, blow=signal.SIGKILL):
        """Strike until so many blows have landed, since a command may end just before its blow."""
        counts = Counter()
        for turn in range(1, 21):
            counts += self.strike(kind, times - counts["struck"], (seed, turn), blow)
            if counts["struck"] >= times:
                return counts
        raise AssertionError(f"only {counts['struck']} blows landed on {kind}")

    def strike(self, kind, times, seed, blow=signal.SIGKILL):
        """Raises if any blow does harm. Counts where they fell."""
        self._perform(kind, partial(_watch, self.diary))
        assert self._state() == STATES[kind][-1]
        turns = Gallery(self.path).archive.search()
        steps, rng, counts = json.loads(self.diary.read_text()), random.Random(f"{kind} {seed}"), Counter()
        weights = [1 if statement.startswith("BEGIN") else 4 for statement, *_ in steps]
        for target in rng.choices(range(len(steps)), weights, k=times):
            statement, start, end = steps[target]
            end = steps[target + 1][1] if statement.startswith("BEGIN") else end
            watch = partial(_watch, self.diary, target, rng.uniform(0, end - start), blow)
            acknowledged, status = self._perform(kind, watch)
            counts["struck"] += acknowledged < len(STATES[kind]) - 1  # The server is killed even after its last answer.
            counts["left a journal"] += len(list(self.path.parent.iterdir())) > 1
            state = self._state()
            assert status in (0, -blow, 128 + blow), status
            assert state in STATES[kind][acknowledged:], (kind, target, acknowledged, state)
            counts["change kept" if state == STATES[kind][-1] else "change undone"] += 1
            if kind == "discover":
                self._resume(turns)
                state = self._state()
            self._use(state)
        return counts

    def _perform(self, kind, prepare):
        """The number of transactions that were acknowledged, and the exit status."""
        shutil.rmtree(self.path.parent, ignore_errors=True)
        self.path.parent.mkdir()
        if kind != "create":
            shutil.copy(FIRST_FORMAT if kind == "migrate" else self.base, self.path)
        name, *rest = {
            "create": ["enroll", self.folder / "first.csv", "--method", "builtin", "--jobs", 1],
            "enroll": ["enroll", self.folder / "more.csv", "--jobs", 1],
            "train": ["train", "--method", "ubm", "--jobs", 1],
            "remove": ["remove", "Cori"],
            "discover": ["discover", *PILE, "--jobs", 1],
            "migrate": ["rename", "约翰", "John"],
            "serve": ["serve", "--port", 0, "--jobs", 1],
        }[kind]
        command = Command(name, self.path, *rest, prepare=prepare, EARMARK_TOKEN=TOKEN)
        if kind == "serve":
            return _call(command), command.wait()
        status = command.wait()
        return len(STATES[kind]) - 1 if status == 0 else 0, status

    def _state(self):
        try:
            gallery = Gallery(self.path, create=False)
        except GalleryError as error:
            if "no such gallery" not in str(error):
                raise
            return None
        with contextlib.closing(sqlite3.connect(self.path)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return gallery.method, {speaker.speaker: speaker.recordings for speaker in gallery.speakers()}

    def _resume(self, turns):
        """Each recording is there whole or not at all, and the command goes on to the `turns` of an unbroken run."""
        gallery = Gallery(self.path, jobs=1)
        kept = [recording.id for recording in gallery.archive.recordings()]
        assert gallery.archive.search() == [turn for turn in turns if turn.recording in kept]
        resumed = gallery.discover(PILE)
        assert (resumed.repeats, resumed.added) == (len(kept), len(PILE) - len(kept))
        assert gallery.archive.search() == turns

    def _use(self, state):
        """It names its speakers, takes a change, and then holds no trace of anyone else."""
        gallery = Gallery(self.path, "auto" if state else "builtin", jobs=1)
        if not state or not state[1]:
            gallery.enroll("John", DEMO / "enroll/John/1.opus")
        names = {speaker.speaker for speaker in gallery.speakers()}
        for name in names:
            candidates = gallery.identify(CLIPS.get(name, DEMO / f"enroll/{name}/1.opus"), top=len(names)).candidates
            assert candidates[0].speaker == name
            assert {candidate.speaker for candidate in candidates} == names
        gallery.rename("John" if "John" in names else "约翰", "Jon")
        assert list(self.path.parent.iterdir()) == [self.path]
        assert ("Cori" in names) == (b"Cori/" in self.path.read_bytes())


def _call(server):
    """Enrol one speaker and remove another, then kill the server if it still runs. Returns how many were done."""
    server.until(lambda: server.out.endswith("\n"))
    done = 0
    files = [("audio", (DEMO / f"enroll/LJ/{n}.opus").read_bytes()) for n in (1, 2)]
    headers = {"Authorization": f"Bearer {TOKEN}"}
    client = httpx.Client(base_url=server.out.strip(), headers=headers, timeout=120, trust_env=False)
    with client, contextlib.suppress(httpx.TransportError):
        client.post("/speakers/LJ", files=files).raise_for_status()
        done += 1
        client.delete("/speakers/Cori").raise_for_status()
        done += 1
    server.process.kill()
    return done


def benchmark():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"  # Every run must find the same models, and none is worth a download here.
    columns = "struck", "left a journal", "change undone", "change kept"
    print("command", *columns, sep="\t")
    with tempfile.TemporaryDirectory() as scratch:
        bench, share = Bench(Path(scratch)), -(-options.kills // len(STATES))
        for kind in STATES:
            counts = bench.strike_until(kind, share, options.seed)
            print(kind, *(counts[column] for column in columns), sep="\t", flush=True)
    print("Every gallery opened, held what was acknowledged and no half of a change, and identified correctly.")


if __name__ == "__main__":
    benchmark()
