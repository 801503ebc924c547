"""Who spoke when: diarisation beside sherpa-onnx and Senko, names, live audio, speed and a long file.

    python benchmarks/conversations.py MEETINGS [--ami FOLDER] [--earlier SRC] [--only SECTION...] [--json]

MEETINGS holds `practice` and `test`, each with its recordings, reference.rttm and enroll.csv. A recording's name gives
its kind, and a speaker who is not enrolled is a guest. Errors are scored by pyannote.metrics, with no collar and with
overlap. The peers' outputs and CPU times are kept in --cache; empty it to time them again. Linux only.
Everything takes hours on a slow machine; --files, --seconds, --minutes and --hours make the samples smaller.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from harness import EARMARK, cores, once, process
from peer_diarizers import PeerDiarizers
from peers import Peers
from pyannote.database.util import load_rttm
from talks import Row, Talks, joined, naming_errors, turn_errors

import earmark
from earmark.arrays import unit
from earmark.audio import read
from earmark.corpus import Recording
from earmark.diarization import Diarizer, Subsegments, load_diarizer
from earmark.features import Band
from earmark.neural import SEGMENTATION_MODEL, require_model
from earmark.timeline import anonymous_timeline

PEERS = "sherpa-onnx", "senko"
SHERPA_THRESHOLDS = 0.6, 0.7, 0.8, 0.9
PAUSES = 0, 0.5, 0.75, 1  # A peer's turns are joined across the pause that suits it best.


def diarisation(options: argparse.Namespace, talks: Talks) -> list[Row]:
    """Error in per cent with nobody enrolled. Speed is in times real time, by CPU time on one thread."""
    ami = Talks.of(options.ami, options.ami_files) if options.ami else None

    def row(system: str, run: Any, key: str = "turns", pause: float = 0) -> Row:
        results = run(talks.paths)
        errors = talks.error_rates([result[key] for result in results], pause)
        if ami:
            errors["AMI"] = ami.error_rates([result[key] for result in run(ami.paths)], pause)["all"]
        return {"system": system, **errors, "speed": round(sum(talks.seconds) / sum(r["seconds"] for r in results), 1)}

    def ours(diarizer: Diarizer, paths: list[Path]) -> list[Row]:
        anonymous_timeline(diarizer, Recording(talks.paths[0], end=30))
        results = []
        for path in paths:
            start, turns = time.process_time(), []
            with suppress(earmark.NoSpeechError):
                turns = [(turn.start, turn.end, turn.voice) for turn in anonymous_timeline(diarizer, Recording(path))]
            results.append({"turns": turns, "seconds": time.process_time() - start})
        return results

    full = load_diarizer()
    systems = {"earmark": full}
    if options.without_models:
        systems["earmark without the embedding model"] = Diarizer(full.segmentation)
        systems["earmark without the segmentation model"] = Diarizer(None, full.network)
        systems["earmark without either"] = Diarizer()
    rows = [row(system, partial(ours, diarizer)) for system, diarizer in systems.items()]
    peers = peer_diarizers(options, options.cache) if options.against else None
    # A peer's settings are chosen on one practice recording of each kind, unless the user grants them hindsight.
    practice = talks if options.hindsight else Talks.of(options.meetings / "practice", "*2.wav")

    def best(settings: Iterable[Any], answers: Any) -> tuple[Any, float]:
        return min(product(settings, PAUSES), key=lambda each: practice.error_rates(answers(each[0]), each[1])["all"])

    if "sherpa-onnx" in options.against:
        threshold, pause = best(options.thresholds, lambda at: [r["turns"] for r in peers.sherpa(practice.paths, at)])
        title = f"sherpa-onnx (threshold {threshold}, pause {pause} s)"
        rows.append(row(title, partial(peers.sherpa, threshold=threshold), pause=pause))
    if "senko" in options.against:
        key, pause = best(["turns", "merged"], lambda key: [result[key] for result in peers.senko(practice.paths)])
        rows.append(row(f"Senko ({key}, pause {pause} s)", peers.senko, key, pause))
    return rows


def peer_diarizers(options: argparse.Namespace, cache: Path) -> PeerDiarizers:
    return PeerDiarizers(Peers(options.peers), cache, SEGMENTATION_MODEL.require(), require_model())


def names(options: argparse.Namespace, talks: Talks) -> list[Row]:
    """`earmark timeline` with everyone in enroll.csv enrolled, from this source tree and from an earlier one."""
    rows = []
    for system, source in {"earmark": None, **({"earlier": options.earlier} if options.earlier else {})}.items():
        environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
        gallery, answers = options.scratch / f"{system}.db", defaultdict(list)
        commands = (
            ["enroll", gallery, talks.enrolment, "--method", options.method],
            ["timeline", gallery, *talks.paths, "--json", "--jobs", "1"],
        )
        for command in commands:
            done = subprocess.run([*EARMARK, *command], env=environment, stdout=subprocess.PIPE, text=True, check=True)
        for turn in map(json.loads, done.stdout.splitlines()):
            answers[turn["path"]].append(turn)
        errors = timeline_errors(talks, [answers[str(path)] for path in talks.paths])
        rows.append({"system": f"{system} {options.method}", **errors})
    return rows


def timeline_errors(talks: Talks, answers: list[list[Row]]) -> Row:
    """All the errors of each recording's rows of `earmark timeline --json`."""
    voices = [[(t["start"], t["end"], str(t["speaker"] or t.get("voice"))) for t in own] for own in answers]
    named = [[(t["start"], t["end"], t["speaker"], t["probability"]) for t in own] for own in answers]
    errors = naming_errors(talks, ([turn[:3] for turn in own] for own in named)) | turn_errors(talks, named)
    return {"diarisation error": talks.error_rates(voices)["all"], **errors}


def live(options: argparse.Namespace, talks: Talks) -> list[Row]:
    """Each update labels the quarter of a second before it, so the delay in following a change counts as error."""
    gallery = earmark.Gallery(options.scratch / "live.db", options.method, jobs=1)
    gallery.enroll_all(talks.enrolment)
    answers, start = [], time.process_time()
    for path in talks.paths:
        sound = read(path)
        updates = gallery.stream(sound.rate).feed(sound.samples)
        answers.append([(update.time - 0.25, update.time, update.speaker, update.voice) for update in updates])
    pace = round(sum(talks.seconds) / (time.process_time() - start))
    error = talks.error_rates([(*u[:2], u[3]) for u in updates if u[3]] for updates in answers)["all"]
    errors = naming_errors(talks, ([update[:3] for update in updates] for updates in answers))
    errors["guests named"] = turn_errors(talks, ([(*u[:3], 1) for u in updates] for updates in answers))["guests named"]
    return [{"system": f"earmark {options.method}", "diarisation error": error, **errors, "speed": pace}]


def speed(options: argparse.Namespace, talks: Talks) -> list[Row]:
    """Times real time by the clock, with the models loaded: beside sherpa-onnx, and on two cores against one."""
    short = joined(talks, options.scratch / "short.wav", options.minutes / 60 / 5)
    long = joined(talks, options.scratch / "long.wav", options.minutes / 60)
    earmark.diarize(Recording(short, end=10))
    rows = []
    with cores(1):
        if "sherpa-onnx" in options.against:
            (peer,) = peer_diarizers(options, options.scratch / "uncached").sherpa([short], 0.7)
            own = once(partial(earmark.diarize, short, jobs=1))
            rows.append(("earmark against sherpa-onnx", options.minutes / 5, own, peer["clock"]))
        alone = once(partial(earmark.diarize, long, jobs=1))
    with cores(2):
        rows.append(("two cores against one", options.minutes, once(partial(earmark.diarize, long, jobs=2)), alone))
    return [
        {"comparison": title, "minutes": minutes, "speed": round(60 * minutes / own, 1), "ratio": round(other / own, 2)}
        for title, minutes, own, other in rows
    ]


def clustering(options: argparse.Namespace, _: Talks) -> list[Row]:
    """The steps that see a whole recording at once, on synthetic embeddings of 50 voices in turns of 6 s."""
    rows, rng, diarizer = [], np.random.default_rng(0), load_diarizer()
    centres = unit(rng.standard_normal((50, 192)) + 0.5 * rng.standard_normal(192))
    spans, ones = 1.5 * np.add.outer(np.arange(20), [0, 1]), np.ones(20, int)
    for hours in options.hours / 10, options.hours:
        clips = []
        for start in range(0, int(3600 * hours), 30):
            voices, noise = centres[rng.integers(50, size=5).repeat(4)], unit(rng.standard_normal((20, 192)))
            embeddings, affinity = unit(voices + noise).astype(np.float32), np.zeros((20, 20), np.float32)
            clips.append(Subsegments(start + spans, ones, embeddings, affinity, ones, Band.WIDE))
        began = time.process_time()
        found = len(diarizer.resolve(clips).voices)
        seconds = round(time.process_time() - began, 1)
        tracemalloc.start()  # This slows the work down, so it has a run of its own.
        diarizer.resolve(clips)
        megabytes = (tracemalloc.get_traced_memory()[1] + sum(clip.embeddings.nbytes for clip in clips)) / 1e6
        tracemalloc.stop()
        rows.append({"hours": hours, "voices": found, "CPU seconds": seconds, "peak MB": round(megabytes)})
    return rows


def long_file(options: argparse.Namespace, talks: Talks) -> list[Row]:
    """`earmark diarize` on all cores, by the clock, from its start to its exit."""
    rows = []
    for hours in options.hours / 10, options.hours:
        path, out = joined(talks, options.scratch / "long.wav", hours), options.scratch / "long.rttm"
        seconds, megabytes = process(*EARMARK, "diarize", path, "--out", out)
        voices = len(load_rttm(out)["long"].labels())
        rows.append({"hours": hours, "voices": voices, "seconds": round(seconds), "peak MB": round(megabytes)})
    return rows


def print_table(title: str, rows: list[Row]) -> None:
    lines = [list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{title}")
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip(), flush=True)


def main() -> None:
    sections = {each.__name__: each for each in (diarisation, names, live, speed, clustering)} | {"long": long_file}
    cache = Path.home() / ".cache/earmark-dev"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("meetings", type=Path)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--set", choices=["practice", "test"], default="test")
    parser.add_argument("--files", default="*", metavar="PATTERN", help="only the recordings with such names")
    parser.add_argument("--seconds", type=float, help="only so much of each recording")
    parser.add_argument("--ami", type=Path, help="a folder of real meetings, with reference.rttm")
    parser.add_argument("--ami-files", default="*", metavar="PATTERN")
    parser.add_argument("--earlier", type=Path, metavar="SRC", help="another version's src folder, to compare names")
    parser.add_argument("--method", default="fusion")
    parser.add_argument("--hours", type=float, default=10, help="the long file's length")
    parser.add_argument("--without-models", action="store_true", help="also diarise with each model missing")
    parser.add_argument("--minutes", type=float, default=30, help="the timed file's length; sherpa-onnx gets a fifth")
    parser.add_argument("--against", nargs="*", choices=PEERS, default=PEERS, help="the peers to run, if any")
    parser.add_argument("--thresholds", nargs="+", type=float, default=SHERPA_THRESHOLDS, help="for sherpa-onnx")
    parser.add_argument("--hindsight", action="store_true", help="choose the peers' settings on the scored recordings")
    parser.add_argument("--peers", type=Path, default=cache / "peers", help="where the peers are installed")
    parser.add_argument("--cache", type=Path, default=cache / "peer-results")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    tables = {}
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        talks = Talks.of(options.meetings / options.set, options.files).cut(options.seconds, options.scratch / "cut")
        for name in options.only:
            tables[name] = sections[name](options, talks)
            if not options.json:
                print_table(f"{name}: {sections[name].__doc__}", tables[name])
    if options.json:
        print(json.dumps(tables, indent=2))


if __name__ == "__main__":
    main()
