"""Every method and command through the API, the command line and HTTP, on all cores.

Each figure is one call. The API and the server have the gallery loaded, and a command starts a process.
The first call of a kind also pays for its imports and kernels.
"""

import os
import secrets
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import soundfile
from figures import Timing
from harness import EARMARK, Bench, once, process

from earmark import Gallery
from earmark.audio import decode
from earmark.corpus import recordings
from earmark.evaluation.trials import evaluate
from earmark.hmm.textgrid import export
from earmark.methods import CLASSIFIERS, METHODS
from earmark.parallel import Pool


@dataclass(frozen=True)
class Input:
    """A gallery's speakers, the `audio` to ask about, and a `newcomer`'s. Mandarin, which suits every method."""

    size: str
    names: list[str]
    enrolment: Path
    tests: Path
    audio: Path
    newcomer: Path


class Doors:
    """One gallery file behind all three interfaces. Each call starts from a fresh copy of `original`."""

    def __init__(self, path: Path, http: httpx.Client) -> None:
        self.path, self.gallery, self._http = path, Gallery(path), http
        self.original = path

    def time(
        self,
        work: str,
        given: Input,
        api: Callable[[], object] | None,
        arguments: Sequence[object],
        request: str = "",
        audio: Path | None = None,
    ) -> Timing:
        def timed(call: Callable[[], float], warm: Callable[[], object] = lambda: None) -> float:
            shutil.copy(self.original, self.path.with_suffix(".next")).replace(self.path)
            warm()
            return call()

        clip = recordings([given.tests])[0].source
        return Timing(
            work,
            given.size,
            api and timed(lambda: once(api), lambda: self.gallery.identify(clip)),
            timed(lambda: process(*EARMARK, *arguments, statuses=(0, 3), stdin=given.audio)[0]),
            timed(lambda: once(lambda: self.ask(request, audio)), lambda: self.ask("POST identify", clip))
            if request
            else None,
        )

    def ask(self, request: str, audio: Path | None = None) -> None:
        self._http.request(*request.split(), files=audio and {"audio": audio.read_bytes()}).raise_for_status()


def methods(bench: Bench) -> Iterator[Timing]:
    with _doors(bench) as doors:
        for given in _inputs(bench):
            for method in ("hmm", "builtin") if bench.quick else METHODS:
                doors.original = _gallery(bench, given, method)
                yield from _enroll_and_identify(doors, given, method)


def _enroll_and_identify(doors: Doors, given: Input, method: str) -> Iterator[Timing]:
    gallery, path, audio, new = doors.gallery, doors.path, given.audio, given.newcomer
    work, arguments = f"identify, {method}", ["identify", path, audio]
    yield doors.time(work, given, lambda: gallery.identify(audio), arguments, "POST identify", audio)
    work, arguments = f"enroll one more, {method}", ["enroll", path, new, "--speaker", "new"]
    yield doors.time(work, given, lambda: gallery.enroll("new", new), arguments, "POST speakers/new", new)


def commands(bench: Bench) -> Iterator[Timing]:
    with _doors(bench) as doors:
        inputs = _inputs(bench)
        doors.gallery.explain(inputs[0].audio).html()  # Matplotlib and Numba are imported once in a process
        doors.gallery.timeline(inputs[0].audio)
        for request in "POST explain?format=html", "POST timeline":
            doors.ask(request, inputs[0].audio)
        for given in inputs:
            doors.original = _gallery(bench, given, "fusion")
            for command, (api, arguments, *request) in _commands(doors, given, bench.scratch / given.size).items():
                yield doors.time(f"{command}, fusion", given, api, [command, *arguments], *request)
    yield Timing("demo", "", None, process(*EARMARK, "demo")[0], None)


def _commands(doors: Doors, given: Input, out: Path) -> dict[str, tuple]:
    """Each one's API call, arguments, and any request with its audio."""
    gallery, path, audio, (name, other, *_) = doors.gallery, doors.path, given.audio, given.names
    lists = given.enrolment, given.tests
    out.mkdir()

    def listen() -> None:
        stream = gallery.stream(16000)
        for block in decode(audio):
            stream.feed(block.samples)
        stream.finish()

    return {
        "verify": (lambda: gallery.verify(name, audio), [path, name, audio], f"POST verify/{name}", audio),
        "explain": (
            lambda: gallery.explain(audio).save(out / "why.html"),
            [path, audio, "--out", out / "why.html"],
            "POST explain?format=html",
            audio,
        ),
        "timeline": (lambda: gallery.timeline(audio), [path, audio], "POST timeline", audio),
        "listen": (listen, [path, "-"]),
        "list": (gallery.speakers, [path], "GET speakers"),
        "check": (gallery.check, [path], "GET check"),
        "rename": (lambda: gallery.rename(name, "new"), [path, name, "new"], f"PATCH speakers/{name}?to=new"),
        "merge": (lambda: gallery.merge(name, other), [path, name, other], f"POST merge/{name}?into={other}"),
        "remove": (lambda: gallery.remove(name), [path, name], f"DELETE speakers/{name}"),
        "export": (lambda: gallery.export(out / "api"), [path, out / "command"]),
        "train": (gallery.train, [path]),
        "evaluate": (lambda: list(evaluate(*lists, ["fusion"])), [*lists, "--method", "fusion"]),
        "align": (lambda: list(export(recordings(lists[:1]), out, Pool())), [lists[0], "--out", out]),
    }


def _inputs(bench: Bench) -> list[Input]:
    inputs = []
    for size, speakers, clips in [("small", 3, 1), ("large", 12, 24)][: bench.size(2, 1)]:
        *enrolment, last = bench.enrolment("mandarin", speakers + 1, 2 if size == "small" else None)
        new = [clip for clip in [*enrolment, last] if clip.speaker == last.speaker]
        enrolment = [clip for clip in enrolment if clip not in new]
        names = sorted({clip.speaker for clip in enrolment})
        tests = [clip for clip in recordings([bench.protocols / "mandarin/test.csv"]) if clip.speaker in names]
        tests = [clip for clip in tests if clip.condition == "6s"]
        seconds = {}
        for name, parts in ("audio", tests[:clips]), ("newcomer", new):
            samples = np.concatenate([part.read().samples for part in parts])
            soundfile.write(bench.scratch / f"{size}-{name}.wav", samples, 16000)
            seconds[name] = len(samples) / 16000
        inputs.append(
            Input(
                f"{speakers} speakers, {seconds['audio']:.0f} s",
                names,
                bench.listing(f"{size}-enrolment", enrolment),
                bench.listing(f"{size}-tests", tests[: 2 * clips]),
                *(bench.scratch / f"{size}-{name}.wav" for name in seconds),
            )
        )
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
def _doors(bench: Bench) -> Iterator[Doors]:
    path, token = bench.scratch / "served.db", secrets.token_urlsafe()
    shutil.copy(_gallery(bench, _inputs(bench)[0], "fusion"), path)
    command, environment = [*EARMARK, "serve", path, "--port", "0"], os.environ | {"EARMARK_TOKEN": token}
    with ExitStack() as stack:
        server = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        stack.callback(stack.enter_context(server).terminate)
        url, headers = server.stdout.readline().strip(), {"Authorization": f"Bearer {token}"}
        yield Doors(
            path, stack.enter_context(httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False))
        )
