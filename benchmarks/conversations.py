"""Timelines and live decisions on conversations joined from a protocol's clean test clips.

    python benchmarks/conversations.py PROTOCOL MODEL [--json]

PROTOCOL holds enroll.csv and test.csv, at 16 kHz; a test speaker who is not enrolled is a stranger. MODEL is the
CAM++ file, which both sides use. Needs sherpa-onnx and soundfile, and Linux to read peak memory.
"""

import argparse
import json
import re
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from earmark import Gallery, Recording
from earmark.arrays import Array
from earmark.corpus import recordings

RATE, FRAME = 16000, 160
TURNS = 12
UNKNOWN, NOTHING = "(unknown)", "(nothing)"
Span = tuple[int, int, str]  # first frame, the frame after the last, and the label
Row = dict[str, Any]


@dataclass(frozen=True)
class Conversation:
    samples: Array
    turns: list[Span]
    speech: Array  # the frames that are scored
    paused: bool

    def labels(self, spans: list[Span]) -> Array:
        """The label of each speech frame."""
        labels = np.full(len(self.speech), NOTHING, object)
        for first, last, label in spans:
            labels[first:last] = label
        return labels[self.speech]


def loud(samples: Array) -> Array:
    """Frames within 30 dB of the loud ones: a reference that owes nothing to either side."""
    power = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME).var(1)
    return power > 1e-3 * np.percentile(power, 95)


def excerpt(clip: Recording, rng: np.random.Generator) -> tuple[Array, Array]:
    """2 to 4 s of a clip, with no silence at either end, and its speech frames."""
    samples = clip.read().samples
    speech = loud(samples)
    frames = np.flatnonzero(speech)
    first = frames[0]
    last = frames[min(np.searchsorted(frames, first + rng.integers(200, 400)), len(frames) - 1)] + 1
    return samples[first * FRAME : last * FRAME], speech[first:last]


def conversations(protocol: Path, enrolled: set[str], count: int, seed: int = 0) -> list[Conversation]:
    """Three enrolled speakers and a stranger each. Every second one has pauses of 0.2 to 0.6 s between turns."""
    rng, clips = np.random.default_rng(seed), defaultdict(list)
    for clip in recordings([protocol / "test.csv"]):
        if clip.condition == "clean":
            clips[clip.speaker].append(clip)
    known, strangers = (
        cycle(rng.permutation(sorted(s)).tolist()) for s in (clips.keys() & enrolled, clips.keys() - enrolled)
    )
    made = []
    for number in range(count):
        cast, paused = [next(known), next(known), next(known), next(strangers)], number % 2 == 0
        unused = {who: cycle([clips[who][n] for n in rng.permutation(len(clips[who]))]) for who in cast}
        sounds, masks, turns, now, who = [], [], [], 0, None
        for _ in range(TURNS):
            who = str(rng.choice([other for other in cast if other != who]))
            samples, speech = excerpt(next(unused[who]), rng)
            pause = int(rng.integers(20, 60)) * paused
            sounds += [samples, rng.normal(0, 3e-4, pause * FRAME).astype(np.float32)]
            masks += [speech, np.zeros(pause, bool)]
            turns.append((now, now + len(speech), who if who in enrolled else UNKNOWN))
            now += len(speech) + pause
        made.append(Conversation(np.concatenate(sounds), turns, np.concatenate(masks), paused))
    return made


def accuracy(system: str, talks: list[Conversation], answers: list[Array]) -> Row:
    """Percentages of speech time. Speech that gets no label is an error."""
    truth, given = np.concatenate([talk.labels(talk.turns) for talk in talks]), np.concatenate(answers)
    paused = np.concatenate([np.full(talk.speech.sum(), talk.paused) for talk in talks])
    right = truth == given
    shares = {
        "right": right,
        "with_pauses": right[paused],
        "without_pauses": right[~paused],
        "enrolled_unknown": given[truth != UNKNOWN] == UNKNOWN,
        "strangers_named": ~np.isin(given[truth == UNKNOWN], [UNKNOWN, NOTHING]),
    }
    return {"system": system} | {key: round(100 * float(mask.mean()), 1) for key, mask in shares.items()}


def ours(gallery: Gallery, talks: list[Conversation]) -> Row:
    answers = []
    for talk in talks:
        turns = gallery.timeline((talk.samples, RATE))
        answers.append(talk.labels([(round(t.start * 100), round(t.end * 100), t.speaker or UNKNOWN) for t in turns]))
    return accuracy(f"earmark {gallery.method}", talks, answers)


def sherpa(model: Path, enrolment: list[Recording], talks: list[Conversation], window: float) -> list[Row]:
    """Each frame takes the nearest window's best cosine.

    Two thresholds, both chosen in hindsight: the best of all, and the best that names at most 1 % of strangers'
    speech, which is what earmark's default allows.
    """
    import sherpa_onnx

    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(model)))

    def unit(vector: Array) -> Array:
        return vector / np.linalg.norm(vector)

    def embed(samples: Array) -> Array:
        stream = extractor.create_stream()
        stream.accept_waveform(RATE, samples)
        stream.input_finished()
        return unit(np.array(extractor.compute(stream)))

    sums: dict[str | None, Any] = defaultdict(float)
    for clip in enrolment:
        sums[clip.speaker] += embed(clip.read().samples)
    names, models = np.array(list(sums), object), np.array([unit(total) for total in sums.values()])
    length, cosines = int(window * RATE), []
    for talk in talks:
        starts = np.arange(0, len(talk.samples) - length + 1, RATE // 2)
        scores = np.array([models @ embed(talk.samples[start : start + length]) for start in starts])
        nearest = np.abs(np.flatnonzero(talk.speech)[:, None] * FRAME - (starts + length / 2)).argmin(1)
        cosines.append(scores[nearest])
    rows = [
        accuracy(
            f"sherpa-onnx, {window:g} s windows, threshold {threshold:.2f}",
            talks,
            [np.where(scores.max(1) >= threshold, names[scores.argmax(1)], UNKNOWN) for scores in cosines],
        )
        for threshold in np.arange(0.2, 1.01, 0.01)
    ]
    rows.sort(key=lambda row: -row["right"])
    return [rows[0], next(row for row in rows if row["strangers_named"] <= 1)]


def live(gallery: Gallery, talks: list[Conversation]) -> Row:
    """Seconds from a turn's start to the first update with its speaker's name, or to the last name's going."""
    naming, dropping, strangers, start = [], [], [], time.process_time()
    for talk in talks:
        stream = gallery.stream(RATE)
        updates = stream.feed(talk.samples) + stream.finish()
        for (first, last, who), (*_, before) in zip(talk.turns[1:], talk.turns, strict=False):
            during = [(u.time - first / 100, u.speaker) for u in updates if first < u.time * 100 <= last]
            if before != UNKNOWN:
                dropping.append(next((delay for delay, speaker in during if speaker != before), np.inf))
            if who == UNKNOWN:
                strangers += [speaker not in (None, before) for _, speaker in during]
            else:
                naming.append(next((delay for delay, speaker in during if speaker == who), np.inf))
    seconds = sum(len(talk.samples) for talk in talks) / RATE
    median = float(np.median(naming))
    return {
        "system": f"earmark {gallery.method}",
        "median_seconds_to_name": round(median, 2) if median < np.inf else None,
        "named_in_2_s": round(100 * float(np.mean(np.array(naming) <= 2)), 1),
        "last_name_gone_in_2_s": round(100 * float(np.mean(np.array(dropping) <= 2)), 1),
        "strangers_named": round(100 * float(np.mean(strangers)), 1),
        "times_real_time": round(seconds / (time.process_time() - start)),
    }


def long_file(gallery: Gallery, model: Path, talks: list[Conversation], hours: float) -> Row:
    path = gallery.path.with_name("long.wav")
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as file:
        for talk in cycle(talks):
            if file.frames >= hours * 3600 * RATE:
                break
            file.write(talk.samples)
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return {"system": f"earmark {gallery.method}", "hours": hours} | fresh.submit(
            _cost, gallery.path, model, path, hours
        ).result()


def _cost(gallery_path: Path, model: Path, path: Path, hours: float) -> Row:
    gallery = Gallery(gallery_path, model=model, jobs=1)
    gallery.timeline(Recording(path, end=10))  # loads the models
    start = time.process_time()
    gallery.timeline(path)
    seconds = time.process_time() - start
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {"cpu_seconds_an_hour": round(seconds / hours, 1), "peak_mb": int(peak) // 1024}


def print_table(title: str, rows: list[Row]) -> None:
    lines = [[key.replace("_", " ") for key in rows[0]], *([str(cell) for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{title}")
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("protocol", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--conversations", type=int, default=20, help="live audio takes the first six")
    parser.add_argument("--window", type=float, default=1.5, help="seconds in sherpa-onnx's windows, 0.5 s apart")
    parser.add_argument("--hours", type=float, default=3, help="the long file's length; 0 skips it")
    parser.add_argument("--long-method", choices=["builtin", "fusion"], default="builtin")
    parser.add_argument("--method", choices=["builtin", "fusion"], default="fusion")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    model, enrolment = arguments.model, recordings([arguments.protocol / "enroll.csv"])
    talks = conversations(arguments.protocol, {str(clip.speaker) for clip in enrolment}, arguments.conversations)
    with tempfile.TemporaryDirectory() as scratch:
        gallery = Gallery(Path(scratch, "all.db"), arguments.method, model=model, jobs=1)
        gallery.enroll_all(enrolment)
        tables = {
            "timeline": [ours(gallery, talks), *sherpa(model, enrolment, talks, arguments.window)],
            "live": [live(gallery, talks[:6])],
            "long": [],
        }
        if arguments.hours:
            meeting = Gallery(Path(scratch, "meeting.db"), arguments.long_method, model=model, jobs=1)
            present = {who for talk in talks[:2] for *_, who in talk.turns}
            meeting.enroll_all([clip for clip in enrolment if clip.speaker in present])
            for hours in round(arguments.hours / 10, 3), arguments.hours:
                tables["long"].append(long_file(meeting, model, talks[:2], hours))
    if arguments.json:
        print(json.dumps(tables, indent=2))
        return
    titles = (
        "Timelines (% of speech time)",
        "Live (% of turns; strangers: % of updates)",
        "A long file, with six speakers enrolled",
    )
    for title, rows in zip(titles, tables.values(), strict=True):
        if rows:
            print_table(title, rows)


if __name__ == "__main__":
    main()
