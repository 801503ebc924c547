"""The server under load on loopback: throughput beside the batch command's, then errors and memory over a long mix.

    python benchmarks/http_load.py PROTOCOL [--method M]... [--json]

PROTOCOL is a folder with enroll.csv and test.csv, which list whole files. Neither side's start-up is timed.
"""

import argparse
import csv
import http.client
import json
import os
import random
import secrets
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import psutil

from earmark import Gallery
from earmark.corpus import recordings
from earmark.server.wording import reworded

EARMARK = [sys.executable, "-m", "earmark"]
LOOPBACK = "127.0.0.1"
PATIENCE = 600  # seconds without any answer
ENROL_EVERY = 50  # requests
GUESTS = 10  # enrolled at a time, so that the gallery's own size levels off


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


class Answer(NamedTuple):
    """A response, and how long it took."""

    status: int
    body: bytes
    seconds: float


@dataclass(frozen=True)
class Served:
    """A running `earmark serve`."""

    port: int
    token: str
    processes: list[psutil.Process]  # The first speaks HTTP, and the rest are its workers.

    def memory(self) -> int:
        """Resident bytes of the server and its workers. Libraries that they share are counted for each."""
        return sum(process.memory_info().rss for process in self.processes)

    def request(self, method: str, route: str, audio: Path | None = None) -> bytes:
        boundary, body = self.token.encode(), b""
        if audio:
            part = b'Content-Disposition: form-data; name="audio"; filename="clip"'
            body = b"--%b\r\n%b\r\n\r\n%b\r\n--%b--\r\n" % (boundary, part, audio.read_bytes(), boundary)
        head = (
            f"{method} {route} HTTP/1.1\r\nHost: {LOOPBACK}:{self.port}\r\nAuthorization: Bearer {self.token}\r\n"
            f"Content-Type: multipart/form-data; boundary={self.token}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body

    def load(self, requests: Sequence[bytes], clients: int, each: Callable[[], None] = lambda: None) -> list[Answer]:
        """Each client keeps one request in flight. One thread and ready-made bytes leave the cores to the server."""
        waiting = enumerate(requests)
        answers: dict[int, Answer] = {}
        with ExitStack() as stack, selectors.DefaultSelector() as selector:

            def send(line: socket.socket) -> None:
                for number, request in waiting:
                    selector.register(line, selectors.EVENT_READ, (line, number, time.perf_counter(), bytearray()))
                    line.sendall(request)
                    break

            for _ in range(clients):
                line = stack.enter_context(socket.create_connection((LOOPBACK, self.port), PATIENCE))
                line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                send(line)
            while len(answers) < len(requests):
                if not (ready := selector.select(PATIENCE)):
                    raise TimeoutError("the server stopped answering")
                for key, _ in ready:
                    line, number, start, data = key.data
                    if not (more := line.recv(1 << 16)):
                        raise http.client.RemoteDisconnected("the server hung up")
                    data += more
                    head, ended, body = bytes(data).partition(b"\r\n\r\n")
                    length = head.partition(b"content-length: ")[2].partition(b"\r")[0]
                    if ended and len(body) >= int(length or 0):
                        answers[number] = Answer(int(head[9:12]), body, time.perf_counter() - start)
                        selector.unregister(line)
                        send(line)
                        each()
        return [answers[number] for number in range(len(requests))]


@contextmanager
def serving(gallery: Path, options: list[str]) -> Iterator[Served]:
    token = secrets.token_hex(16)
    command = [*EARMARK, "serve", str(gallery), "--host", LOOPBACK, "--port", "0", *options]
    environment = os.environ | {"EARMARK_TOKEN": token}
    with (
        gallery.with_suffix(".log").open("wb") as log,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            assert process.stdout
            port = urlsplit(process.stdout.readline().strip()).port
            if not port:
                sys.exit(f"the server did not start: {Path(log.name).read_text()}")
            parent = psutil.Process(process.pid)
            yield Served(port, token, [parent, *parent.children()])
        finally:
            process.terminate()


def batch(gallery: Path, clips: list[Path], options: list[str]) -> tuple[float, list[dict[str, Any]]]:
    """Clips a second after the first tenth, which warms it up, and the answers."""
    listing = gallery.with_suffix(".csv")
    with listing.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["path"], *([clip] for clip in clips)])
    command = [*EARMARK, "identify", str(gallery), str(listing), "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        timed = [(time.perf_counter(), line) for line in process.stdout]
    return pace([moment for moment, _ in timed]), [json.loads(line) for _, line in timed]


def pace(moments: list[float]) -> float:
    warm = moments[len(moments) // 10 :]
    return (len(warm) - 1) / (warm[-1] - warm[0])


def throughput(
    server: Served, gallery: Path, clips: list[Path], options: list[str], args: argparse.Namespace
) -> tuple[dict[str, Any], list[Path]]:
    """Medians over rounds that alternate the two; and the clips that hold speech."""
    requests = [server.request("POST", "/identify", clip) for clip in clips]
    batch_paces, http_paces = [], []
    moments: list[float] = []
    for _ in range(args.rounds):
        batch_pace, rows = batch(gallery, clips, options)
        moments.clear()
        own, front, whole = time.process_time(), cpu_seconds(server.processes[:1]), cpu_seconds(server.processes)
        answers = server.load(requests, args.clients, lambda: moments.append(time.perf_counter()))
        own = time.process_time() - own
        front, whole = cpu_seconds(server.processes[:1]) - front, cpu_seconds(server.processes) - whole
        batch_paces.append(batch_pace)
        http_paces.append(pace(moments))
    figures = {
        "batch_per_second": statistics.median(batch_paces),
        "http_per_second": statistics.median(http_paces),
        "percent_of_batch": 100 * statistics.median(http_paces) / statistics.median(batch_paces),
        "median_latency_ms": 1000 * statistics.median(answer.seconds for answer in answers),
        "client_cpu_ms_a_request": 1000 * own / len(clips),
        "server_cpu_ms_a_request": 1000 * whole / len(clips),
        "of_it_in_the_main_process": 1000 * front / len(clips),
        "answers_that_differ": sum(
            json.loads(answer.body) != reworded(row) | {"path": "clip"}
            for answer, row in zip(answers, rows, strict=True)
        ),
    }
    return figures, [clip for clip, row in zip(clips, rows, strict=True) if "error" not in row]


def endurance(server: Served, clips: list[Path], args: argparse.Namespace) -> dict[str, Any]:
    """Identifications, among which guests are enrolled and, some time later, removed."""
    ready = [server.request("POST", "/identify", clip) for clip in clips]
    requests = [ready[number % len(ready)] for number in range(args.requests)]
    distinct = list(dict.fromkeys(clips))
    guests = range(min(args.requests // ENROL_EVERY, len(distinct)))
    for guest in guests:
        requests[guest * ENROL_EVERY] = server.request("POST", f"/speakers/guest%20{guest}", distinct[guest])
        requests[guest * ENROL_EVERY + 1] = server.request("GET", "/speakers")
        if guest >= GUESTS:
            requests[guest * ENROL_EVERY + 2] = server.request("DELETE", f"/speakers/guest%20{guest - GUESTS}")
    memory: list[int] = []
    answers = server.load(requests, args.clients, lambda: memory.append(server.memory()))
    errors = [answer for answer in answers if answer.status >= 300]
    for answer in errors[:5]:
        print(f"{answer.status}: {answer.body.decode()}", file=sys.stderr)
    fifth = len(memory) // 5
    return {
        "mixed_requests": len(answers),
        "enrolments": len(guests),
        "errors": len(errors),
        "memory_mb_by_fifth": [round(statistics.median(memory[n * fifth :][:fifth]) / 1e6) for n in range(5)],
        "peak_memory_mb": round(max(memory) / 1e6),
    }


def measure(method: str, args: argparse.Namespace) -> dict[str, Any]:
    enrolment = recordings([args.protocol / "enroll.csv"], labelled=True)
    kept = set(sorted({str(recording.speaker) for recording in enrolment})[: args.speakers])
    tests = [Path(recording.name).absolute() for recording in recordings([args.protocol / "test.csv"])]
    clips = random.Random(0).sample(tests, min(args.clips, len(tests)))
    options = ["--jobs", str(args.jobs)] if args.jobs else []
    workers = [] if args.workers is None else ["--workers", str(args.workers)]
    with tempfile.TemporaryDirectory() as scratch:
        gallery = Path(scratch, "voices.db")
        Gallery(gallery, method, jobs=args.jobs).enroll_all([r for r in enrolment if r.speaker in kept])
        with serving(gallery, options + workers) as server:
            figures, spoken = throughput(server, gallery, clips, options, args)
            setting = {"method": method, "speakers": len(kept), "clips": len(clips), "clients": args.clients}
            return setting | figures | endurance(server, spoken, args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("protocol", type=Path)
    parser.add_argument("--method", action="append", help="may be repeated; default: builtin and fusion")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--clips", type=int, default=1000, help="timed in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=5000, help="in the mix with enrolments")
    parser.add_argument("--speakers", type=int, help="enrol only this many")
    parser.add_argument("--jobs", type=int, help="cores for both sides; default: all")
    parser.add_argument("--workers", type=int, help="the server's processes; 0 measures it on threads alone")
    parser.add_argument("--json", action="store_true", help="one object a method")
    args = parser.parse_args()
    results = [measure(method, args) for method in args.method or ["builtin", "fusion"]]
    if args.json:
        print(*map(json.dumps, results), sep="\n")
        return
    for key in results[0]:
        cells = [f"{row[key]:.2f}" if isinstance(row[key], float) else str(row[key]) for row in results]
        print(f"{key.replace('_', ' '):24}", *(f"{cell:>26}" for cell in cells))


if __name__ == "__main__":
    main()
