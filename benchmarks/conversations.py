"""Who spoke when: diarisation beside sherpa-onnx and Senko, names, live audio, speed and a long file.

    python benchmarks/conversations.py MEETINGS [--ami FOLDER] [--earlier SRC] [--only SECTION...] [--json]

MEETINGS holds `practice` and `test`, each with its recordings, reference.rttm and enroll.csv. A recording's name gives
its kind, and a speaker who is not enrolled is a guest. Errors are scored by pyannote.metrics, with no collar and with
overlap. The peers' outputs and CPU times are kept in --cache; empty it to time them again. Linux only.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle, product
from pathlib import Path
from typing import Any

import soundfile
from harness import EARMARK, cores, once, process
from peer_diarizers import PeerDiarizers
from peers import Peers
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate

import earmark
from earmark.audio import read
from earmark.corpus import Recording, recordings
from earmark.diarization import Diarizer, load_diarizer
from earmark.neural import SEGMENTATION_MODEL, require_model
from earmark.timeline import anonymous_timeline

Row = dict[str, Any]
Turns = Iterable[Sequence[Any]]  # Each is a start, an end and a label.

SHERPA_THRESHOLDS = 0.6, 0.7, 0.8, 0.9
PAUSES = 0, 0.5, 0.75, 1  # A peer's turns are joined across the pause that suits it best.


@dataclass(frozen=True)
class Talks:
    """Recordings with a reference.rttm beside them."""

    paths: list[Path]

    @classmethod
    def of(cls, folder: Path, pattern: str = "*") -> "Talks":
        return cls(sorted(path for path in folder.glob(pattern) if path.suffix in (".wav", ".flac")))

    @cached_property
    def references(self) -> list[Annotation]:
        found = load_rttm(self.paths[0].with_name("reference.rttm"))
        return [found[path.stem] for path in self.paths]

    @cached_property
    def seconds(self) -> list[float]:
        return [soundfile.info(path).duration for path in self.paths]

    @property
    def enrolment(self) -> Path:
        return self.paths[0].with_name("enroll.csv")

    def error_rates(self, answers: Iterable[Turns], pause: float = 0) -> Row:
        """The diarisation error in per cent, for each kind of recording and for all."""
        metrics: dict[str, DiarizationErrorRate] = defaultdict(DiarizationErrorRate)
        for path, reference, seconds, turns in zip(self.paths, self.references, self.seconds, answers, strict=True):
            for kind in path.stem.rstrip("0123456789"), "all":
                metrics[kind](reference, annotation(turns).support(pause), uem=Timeline([Segment(0, seconds)]))
        return {kind: round(100 * abs(metrics[kind]), 1) for kind in sorted(metrics, key="all".__eq__)}


def annotation(turns: Turns) -> Annotation:
    result = Annotation()
    for number, (start, end, label) in enumerate(turns):
        result[Segment(start, end), number] = label
    return result


def diarisation(options: argparse.Namespace, talks: Talks) -> list[Row]:
    """Error in per cent with nobody enrolled. Speed is in times real time, by CPU time on one thread."""
    ami = Talks.of(options.ami) if options.ami else None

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
    if options.no_peers:
        return rows
    peers = PeerDiarizers(Peers(options.peers), options.cache, SEGMENTATION_MODEL.require(), require_model())
    practice = Talks.of(options.meetings / "practice", "*2.wav")  # These are one of each kind.

    def best(settings: Iterable[Any], answers: Any) -> tuple[Any, float]:
        return min(product(settings, PAUSES), key=lambda each: practice.error_rates(answers(each[0]), each[1])["all"])

    threshold, pause = best(SHERPA_THRESHOLDS, lambda at: [r["turns"] for r in peers.sherpa(practice.paths, at)])
    title = f"sherpa-onnx (threshold {threshold}, pause {pause} s)"
    rows.append(row(title, partial(peers.sherpa, threshold=threshold), pause=pause))
    key, pause = best(["turns", "merged"], lambda key: [result[key] for result in peers.senko(practice.paths)])
    return [*rows, row(f"Senko ({key}, pause {pause} s)", peers.senko, key, pause)]


def naming_errors(talks: Talks, answers: Iterable[Turns]) -> Row:
    """Per cent of enrolled people's speech without its name, and of guests' under the name of someone silent."""
    enrolled, seconds = {recording.speaker for recording in recordings([talks.enrolment])}, defaultdict(float)
    for reference, turns in zip(talks.references, answers, strict=True):
        named = annotation(turn for turn in turns if turn[2])
        wrong = Timeline(
            span for who in named.labels() for span in named.label_timeline(who).extrude(reference.label_timeline(who))
        ).support()
        for who in reference.labels():
            spoken = reference.label_timeline(who).support()
            bad = spoken.extrude(named.label_timeline(who)) if who in enrolled else spoken.crop(wrong)
            seconds[who in enrolled, "bad"] += bad.duration()
            seconds[who in enrolled, "all"] += spoken.duration()
    shares = {"enrolled speech unnamed": True, "guests' speech named": False}
    return {title: round(100 * seconds[known, "bad"] / seconds[known, "all"], 1) for title, known in shares.items()}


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
            answers[turn["path"]].append((turn["start"], turn["end"], turn["speaker"], turn.get("voice")))
        turns = [answers[str(path)] for path in talks.paths]
        error = talks.error_rates([(*turn[:2], str(turn[2] or turn[3])) for turn in own] for own in turns)["all"]
        errors = naming_errors(talks, ([turn[:3] for turn in own] for own in turns))
        rows.append({"system": f"{system} {options.method}", "diarisation error": error, **errors})
    return rows


def live(options: argparse.Namespace, talks: Talks) -> list[Row]:
    """Each update labels the quarter of a second before it, so the delay in following a change counts as error."""
    gallery = earmark.Gallery(options.scratch / "live.db", options.method, jobs=1)
    gallery.enroll_all(talks.enrolment)
    answers, start = [], time.process_time()
    for path in talks.paths:
        sound = read(path)
        updates = gallery.stream(sound.rate).feed(sound.samples)
        answers.append([(update.time - 0.25, update.time, update.speaker, update.voice) for update in updates])
    speed = round(sum(talks.seconds) / (time.process_time() - start))
    error = talks.error_rates([(*u[:2], u[3]) for u in updates if u[3]] for updates in answers)["all"]
    errors = naming_errors(talks, ([update[:3] for update in updates] for updates in answers))
    return [{"system": f"earmark {options.method}", "diarisation error": error, **errors, "speed": speed}]


def joined(talks: Talks, path: Path, hours: float) -> Path:
    """The wideband recordings end to end, again and again, for so many hours."""
    wide = [each for each in talks.paths if soundfile.info(each).samplerate == 16000]
    with soundfile.SoundFile(path, "w", 16000, 1, "PCM_16") as file:
        for each in cycle(wide):
            if not (left := int(hours * 3600 * 16000) - file.frames):
                break
            file.write(soundfile.read(each, frames=left, dtype="int16")[0])
    return path


def scaling(options: argparse.Namespace, talks: Talks) -> list[Row]:
    """One file of half an hour on one core and on two, by the clock, with the models loaded."""
    path, seconds = joined(talks, options.scratch / "half.wav", 0.5), {}
    earmark.diarize(Recording(path, end=30))
    for count in 1, 2:
        with cores(count):
            seconds[count] = once(partial(earmark.diarize, path, jobs=count))
    return [{"cores": n, "speed": round(1800 / s), "against one": round(seconds[1] / s, 2)} for n, s in seconds.items()]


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
    sections = {"diarisation": diarisation, "names": names, "live": live, "scaling": scaling, "long": long_file}
    cache = Path.home() / ".cache/earmark-dev"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("meetings", type=Path)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--set", choices=["practice", "test"], default="test")
    parser.add_argument("--files", default="*", metavar="PATTERN", help="only the recordings with such names")
    parser.add_argument("--ami", type=Path, help="a folder of real meetings, with reference.rttm")
    parser.add_argument("--earlier", type=Path, metavar="SRC", help="another version's src folder, to compare names")
    parser.add_argument("--method", default="fusion")
    parser.add_argument("--hours", type=float, default=10, help="the long file's length")
    parser.add_argument("--without-models", action="store_true", help="also diarise with each model missing")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--peers", type=Path, default=cache / "peers", help="where the peers are installed")
    parser.add_argument("--cache", type=Path, default=cache / "peer-results")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    talks, tables = Talks.of(options.meetings / options.set, options.files), {}
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        for name in options.only:
            tables[name] = sections[name](options, talks)
            if not options.json:
                print_table(f"{name}: {sections[name].__doc__}", tables[name])
    if options.json:
        print(json.dumps(tables, indent=2))


if __name__ == "__main__":
    main()
