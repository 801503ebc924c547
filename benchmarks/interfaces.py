"""Every command and route, on a small and a large input, through the API, the command line and HTTP, on all cores.

    python benchmarks/interfaces.py PROTOCOLS [WORK]... [--brief] [--cpu]

Each figure is one call. The API and the server have the gallery loaded, and a command starts a process. The run fails
if a command or a route is left out, but for `background` and `reproduce`, which train on whole corpora. `run.py` has
this as its section `commands`, and the times of each method as `methods`.
"""

import argparse
import os
import resource
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import httpx
import numpy as np
import psutil
import soundfile
from figures import HEADINGS, Timing
from harness import EARMARK, Bench
from websockets.sync.client import connect

import earmark
from earmark import Gallery
from earmark.audio import decode
from earmark.cli import options_by_command
from earmark.corpus import recordings
from earmark.methods import CLASSIFIERS, METHODS
from earmark.transcripts.times import timestamp

UNTIMED = {"background", "reproduce"}
# Each size has so many speakers, clips of each to enrol (None for all), clips of 6 s to ask about, and archived hours.
SMALL, LARGE, BRIEFLY_LARGE = (3, 2, 1, 0), (12, None, 24, 100), (6, 2, 5, 100)


@dataclass(frozen=True)
class Input:
    """A gallery's speakers, the `audio` to ask about, and a `newcomer`'s. Mandarin, which suits every method.

    The `transcript` gives the audio's speakers names that are not enrolled. An archive has `hours` of synthetic turns.
    """

    size: str
    names: list[str]
    enrolment: Path
    tests: Path
    audio: Path
    newcomer: Path
    transcript: Path
    hours: int


@dataclass(frozen=True)
class Work:
    """One job in each interface that has it: a call, a command's arguments, and a request with the files to upload."""

    api: Callable[[], object] | None
    command: Sequence[object] = ()
    request: str = ""
    uploads: Sequence[Path] = ()


class Interfaces:
    """One gallery file behind all three interfaces. Each call starts from a fresh copy of the gallery.

    With `cpu`, times are those of the processor, in this process, the command or the server with its workers. With
    `brief`, the API is timed only where there is no route, which makes the same call.
    """

    def __init__(self, path: Path, http: httpx.Client, server: int, *, cpu: bool, brief: bool) -> None:
        self.path, self.gallery, self.http = path, Gallery(path), http
        self._server, self._cpu, self._brief = psutil.Process(server), cpu, brief

    def time(self, title: str, size: str, work: Work, original: Path, given: Input, *, warm: bool = False) -> Timing:
        """`warm` identifies a clip first, which loads a method that is not the last one's."""
        clip = recordings([given.tests])[0].source

        def timed(call: Callable[[], object], cpu_clock: Callable[[], float], warm_up=None) -> float:
            shutil.copy(original, self.path.with_suffix(".next")).replace(self.path)
            if warm and warm_up:
                warm_up()
            clock = cpu_clock if self._cpu else time.perf_counter
            start = clock()
            call()
            return clock() - start

        api = command = http = None
        if work.api and not (self._brief and work.request):
            api = timed(work.api, time.process_time, partial(self.gallery.identify, clip))
        if work.command:
            command = timed(partial(_run, work.command, given.audio), _children_cpu)
        if work.request:
            ask = partial(self.ask, work.request, work.uploads)
            http = timed(ask, self._server_cpu, partial(self._load_in_server, Path(clip)))
        return Timing(title, size, api, command, http)

    def ask(self, request: str, uploads: Sequence[Path] = ()) -> None:
        """Make a request, and wait for any job that it starts."""
        method, route = request.split(" ", 1)
        if method == "WEBSOCKET":
            return self._listen(route, *uploads)
        files = [("segments" if path.suffix == ".vtt" else "audio", (path.name, path.read_bytes())) for path in uploads]
        response = self.http.request(method, route, files=files or None).raise_for_status()
        job = response.json() if response.status_code == 202 else {"state": "done"}
        while job["state"] != "done":
            if job["error"]:
                raise RuntimeError(job["error"])
            time.sleep(0.1)
            job = self.http.get(f"/jobs/{job['id']}").json()
        return None

    def _load_in_server(self, clip: Path) -> None:
        for route in "/identify", "/explain":  # A worker process identifies, and the main one explains.
            self.ask(f"POST {route}", [clip])

    def _listen(self, route: str, audio: Path) -> None:
        url = self.http.base_url.copy_with(scheme="ws", path=route)
        headers = {"Authorization": self.http.headers["Authorization"]}
        with connect(str(url), additional_headers=headers, proxy=None, max_queue=None) as socket:
            for block in soundfile.blocks(audio, 4000, dtype="int16"):
                socket.send(block.tobytes())
            socket.send("end")
            assert "final" in list(socket)[-1]

    def _server_cpu(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in [self._server, *self._server.children()])


def methods(bench: Bench) -> Iterator[Timing]:
    inputs = _inputs(bench, [SMALL] if bench.quick else [SMALL, LARGE])
    with _interfaces(bench, inputs[0]) as interfaces:
        for given in inputs:
            for method in ("hmm", "builtin") if bench.quick else METHODS:
                original, jobs = _gallery(bench, given, method), _gallery_jobs(interfaces, given, bench.scratch)
                for title in "identify", "enroll one more":
                    yield interfaces.time(f"{title}, {method}", given.size, jobs[title], original, given, warm=True)


def commands(bench: Bench, only: Collection[str] = (), *, cpu: bool = False, brief: bool = False) -> Iterator[Timing]:
    """The times with `fusion` of all jobs, or `only` of those whose titles begin with one of these words."""
    from archive import fill

    inputs = _inputs(bench, [SMALL] if bench.quick else [SMALL, BRIEFLY_LARGE if brief else LARGE])
    small = inputs[0]
    with _interfaces(bench, small, cpu=cpu, brief=brief) as interfaces:
        # Matplotlib and the networks are loaded once in a process.
        for route in "/explain?format=html", "/diarize", "/timeline":
            interfaces.ask(f"POST {route}", [small.audio])
        if not brief:
            interfaces.gallery.explain(small.audio).html()
            interfaces.gallery.timeline(small.audio)

        def timings(jobs: dict[str, Work], size: str, original: Path, given: Input) -> Iterator[Timing]:
            for title, work in jobs.items():
                if not only or title.split()[0] in only:
                    yield interfaces.time(title, size, work, original, given)

        for given in inputs:
            out = Path(tempfile.mkdtemp(dir=bench.scratch))
            original, jobs = _gallery(bench, given, "fusion"), _gallery_jobs(interfaces, given, out)
            yield from timings(jobs, given.size, original, given)
            archived = Gallery(shutil.copy(original, out / "archive.db"))
            archived.discover(small.newcomer)
            archived.archive.add_transcript(1, small.transcript)
            fill(archived, given.hours)
            size = f"archive of {given.hours} hours" if given.hours else "archive of one recording"
            yield from timings(archive_jobs := _archive_jobs(interfaces, given, out), size, archived.path, given)
        interfaces.ask("POST /discover", [small.newcomer])
        fixed_jobs = _fixed_jobs(interfaces.path, interfaces.http.get("/jobs").json()[-1]["id"])
        yield from timings(fixed_jobs, "", _gallery(bench, small, "fusion"), small)
        if not only:
            _require_all(interfaces, [*jobs.values(), *archive_jobs.values(), *fixed_jobs.values()])


def _gallery_jobs(interfaces: Interfaces, given: Input, out: Path) -> dict[str, Work]:
    """The jobs whose time may grow with the audio or the speakers. They write into the folder `out`."""
    gallery, path, audio, new = interfaces.gallery, interfaces.path, given.audio, given.newcomer
    lists, transcript, (name, other, *_) = (given.enrolment, given.tests), given.transcript, given.names

    def listen() -> None:
        stream = gallery.stream(16000)
        for block in decode(audio):
            stream.feed(block.samples)
        stream.finish()

    return {
        "identify": Work(lambda: gallery.identify(audio), ["identify", path, audio], "POST /identify", [audio]),
        "verify": Work(
            lambda: gallery.verify(name, audio), ["verify", path, name, audio], f"POST /verify/{name}", [audio]
        ),
        "explain": Work(
            lambda: gallery.explain(audio).save(out / "why.html"),
            ["explain", path, audio, "--out", out / "why.html"],
            "POST /explain?format=html",
            [audio],
        ),
        "speech": Work(None, [], "POST /speech", [audio]),
        "compare": Work(lambda: earmark.compare(new, new), ["compare", new, new], "POST /compare", [new, new]),
        "embed": Work(lambda: earmark.embed(new), ["embed", new], "POST /embed", [new]),
        "diarize": Work(lambda: earmark.diarize(audio), ["diarize", audio], "POST /diarize", [audio]),
        "timeline": Work(lambda: gallery.timeline(audio), ["timeline", path, audio], "POST /timeline", [audio]),
        "listen": Work(listen, ["listen", path, "-"], "WEBSOCKET /listen", [audio]),
        "discover": Work(lambda: gallery.discover(audio), ["discover", path, audio], "POST /discover", [audio]),
        "enroll one more": Work(
            lambda: gallery.enroll("new", new), ["enroll", path, new, "--speaker", "new"], "POST /speakers/new", [new]
        ),
        "enroll by a transcript": Work(None, [], "POST /speakers", [audio, transcript]),
        "list": Work(gallery.speakers, ["list", path], "GET /speakers"),
        "list one speaker": Work(lambda: gallery.recordings(name), [], f"GET /speakers/{name}"),
        "check": Work(gallery.check, ["check", path], "GET /check"),
        "rename": Work(
            lambda: gallery.rename(name, "new"), ["rename", path, name, "new"], f"PATCH /speakers/{name}?to=new"
        ),
        "merge": Work(
            lambda: gallery.merge(name, other), ["merge", path, name, other], f"POST /merge/{name}?into={other}"
        ),
        "remove": Work(lambda: gallery.remove(name), ["remove", path, name], f"DELETE /speakers/{name}"),
        "export": Work(lambda: gallery.export(out / "api"), ["export", path, out / "command"]),
        "train": Work(None, ["train", path]),
        "evaluate": Work(None, ["evaluate", *lists, "--method", "fusion"]),
        "align": Work(None, ["align", lists[0], "--out", out]),
    }


def _archive_jobs(interfaces: Interfaces, given: Input, out: Path) -> dict[str, Work]:
    """The jobs whose time may grow with the archive."""
    gallery, archive, path, name = interfaces.gallery, interfaces.gallery.archive, interfaces.path, given.names[0]
    busiest, transcript = "Host" if given.hours else "Speaker 1", given.transcript
    return {
        "archive": Work(archive.recordings, ["archive", path], "GET /archive"),
        "archive --people": Work(archive.people, [], "GET /archive/people"),
        "search for a person": Work(
            lambda: archive.search(busiest), ["search", path, busiest], f"GET /search?speaker={busiest}"
        ),
        "search for words": Work(lambda: archive.search(words="budget"), [], "GET /search?words=budget"),
        "search for the first 200": Work(lambda: archive.search(limit=200), [], "GET /search?limit=200"),
        "search --talk-time": Work(archive.talk_time, [], "GET /talk-time"),
        "sample": Work(lambda: archive.sample(name), ["sample", path, name, "-"], f"GET /sample/{name}"),
        "play a recording": Work(lambda: archive.opus(1), [], "GET /archive/1/audio"),
        "add a transcript": Work(
            lambda: archive.add_transcript(1, transcript), [], "PUT /archive/1/transcript", [transcript]
        ),
        "move": Work(lambda: archive.move(1, name), ["move", path, name, "--turn", 1], f"POST /move?turn=1&to={name}"),
        "drop": Work(lambda: archive.drop(1), ["drop", path, 1], "DELETE /archive/1"),
        "remove from the archive": Work(lambda: gallery.remove(busiest), [], f"DELETE /speakers/{busiest}"),
        "backup": Work(lambda: gallery.backup(out / "api.db"), ["backup", path, out / "command.db"]),
        "configure": Work(None, ["configure", path, "--false-accept", 0.02]),
    }


def _fixed_jobs(path: Path, job: int) -> dict[str, Work]:
    """The work that has no size. `job` is the id of one of the server's jobs that has ended."""
    routes = [f"GET /{route}" for route in ("", "health", "metrics", "openapi.json", "jobs", f"jobs/{job}")]
    routes.append(f"DELETE /jobs/{job}")
    jobs = {command: Work(None, [command]) for command in ("demo", "models")}
    return jobs | {"serve, to its first answer": Work(None, ["serve", path])} | {r: Work(None, [], r) for r in routes}


def _require_all(interfaces: Interfaces, jobs: Collection[Work]) -> None:
    """Raise if a command has no job, or the server's own metrics say that a route was never called."""
    metrics, paths = interfaces.http.get("/metrics").text, interfaces.http.get("/openapi.json").json()["paths"]
    missing = options_by_command().keys() - UNTIMED - {work.command[0] for work in jobs if work.command}
    for route, methods in paths.items():
        missing |= {f"{m} {route}" for m in map(str.upper, methods) if f'method="{m}",route="{route}"' not in metrics}
    if missing:
        raise RuntimeError(f"not timed: {', '.join(sorted(missing))}")


def _run(arguments: Sequence[object], stdin: Path) -> None:
    if arguments[0] == "serve":
        with _serving(*arguments[1:]) as (http, _):
            http.get("/health").raise_for_status()
        return
    with stdin.open("rb") as file:
        command = [*EARMARK, *map(str, arguments)]
        done = subprocess.run(command, stdin=file, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode not in (0, 3):
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _inputs(bench: Bench, sizes: Sequence[tuple[int, int | None, int, int]]) -> list[Input]:
    inputs = []
    for size, (speakers, enrolled, clips, hours) in zip(["small", "large"], sizes, strict=False):
        *enrolment, last = bench.enrolment("mandarin", speakers + 1, enrolled)
        new = [clip for clip in [*enrolment, last] if clip.speaker == last.speaker]
        enrolment = [clip for clip in enrolment if clip not in new]
        names = sorted({clip.speaker for clip in enrolment})
        tests = [clip for clip in recordings([bench.protocols / "mandarin/test.csv"]) if clip.speaker in names]
        tests = [clip for clip in tests if clip.condition == "6s"]
        audio, newcomer, transcript = (bench.scratch / f"{size}-{name}" for name in ("a.wav", "new.wav", "a.vtt"))
        spoken = [clip.read().samples for clip in tests[:clips]]
        soundfile.write(audio, np.concatenate(spoken), 16000)
        # The newcomer speaks for as long as the audio lasts, so that comparing and embedding grow with the size too.
        voice = np.concatenate([clip.read().samples for clip in new])
        soundfile.write(newcomer, np.resize(voice, max(len(voice), sum(map(len, spoken)))), 16000)
        times = [timestamp(n / 16000) for n in np.cumsum([0, *map(len, spoken)]).tolist()]
        cues = [f"{times[n]} --> {times[n + 1]}\n<v Twin {tests[n].speaker}>Hello.\n" for n in range(len(spoken))]
        transcript.write_text("\n".join(["WEBVTT\n", *cues]), "utf-8")
        lists = bench.listing(f"{size}-enrolment", enrolment), bench.listing(f"{size}-tests", tests[: 2 * clips])
        label = f"{speakers} speakers, {sum(map(len, spoken)) / 16000:.0f} s"
        inputs.append(Input(label, names, *lists, audio, newcomer, transcript, hours))
    return inputs


def _gallery(bench: Bench, given: Input, method: str) -> Path:
    path = bench.scratch / f"{given.enrolment.stem}-{method}.db"
    if not path.exists():
        if donor := "builtin" if method in CLASSIFIERS else "fusion" if method == "neural" else None:
            Gallery(shutil.copy(_gallery(bench, given, donor), path)).train(method, reanalyse=False)
        else:
            Gallery(path, method).enroll_all(given.enrolment)
    return path


@contextmanager
def _serving(gallery: object) -> Iterator[tuple[httpx.Client, int]]:
    """A client of a new server on loopback, and that server's process id."""
    token = secrets.token_urlsafe()
    command, environment = [*EARMARK, "serve", str(gallery), "--port", "0"], os.environ | {"EARMARK_TOKEN": token}
    with ExitStack() as stack:
        server = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        stack.callback(stack.enter_context(server).terminate)
        url, headers = server.stdout.readline().strip(), {"Authorization": f"Bearer {token}"}
        yield stack.enter_context(httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False)), server.pid


@contextmanager
def _interfaces(bench: Bench, first: Input, *, cpu: bool = False, brief: bool = False) -> Iterator[Interfaces]:
    path = shutil.copy(_gallery(bench, first, "fusion"), bench.scratch / "served.db")
    with _serving(path) as (http, server):
        yield Interfaces(path, http, server, cpu=cpu, brief=brief)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("protocols", type=Path, help="the folder with mandarin as WAV files")
    parser.add_argument("work", nargs="*", help="only these jobs, by the first word of their titles")
    parser.add_argument("--brief", action="store_true", help="a smaller large input, and no API beside a route")
    parser.add_argument("--cpu", action="store_true", help="CPU time; the server's comes in steps of 10 ms")
    chosen = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(chosen.protocols.absolute(), Path(scratch), None, None, 0, 0, quick=False)
        timings = commands(bench, chosen.work, cpu=chosen.cpu, brief=chosen.brief)
        for cells in chain([HEADINGS[Timing], ["---"] * len(HEADINGS[Timing])], map(Timing.cells, timings)):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
