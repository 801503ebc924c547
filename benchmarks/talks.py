"""Recordings of conversations, and the errors of an answer about who spoke when in them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any

import soundfile
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate

from earmark.corpus import recordings

Row = dict[str, Any]
Turns = Iterable[Sequence[Any]]  # Each is a start, an end and a label.


@dataclass(frozen=True)
class Talks:
    """Recordings, and the folder of their `labels`: reference.rttm and perhaps enroll.csv."""

    paths: list[Path]
    labels: Path

    @classmethod
    def of(cls, folder: Path, pattern: str = "*") -> "Talks":
        return cls(sorted(path for path in folder.glob(pattern) if path.suffix in (".wav", ".flac")), folder)

    def cut(self, seconds: float | None, folder: Path) -> "Talks":
        """The same recordings or, if `seconds` is given, copies of their beginnings in a new folder."""
        if seconds is None:
            return self
        folder.mkdir()
        for path in self.paths:
            samples, rate = soundfile.read(path, dtype="int16")
            soundfile.write(folder / path.name, samples[: int(seconds * rate)], rate)
        return Talks([folder / path.name for path in self.paths], self.labels)

    @cached_property
    def references(self) -> list[Annotation]:
        found = load_rttm(self.labels / "reference.rttm")
        return [found[path.stem].crop(Segment(0, end)) for path, end in zip(self.paths, self.seconds, strict=True)]

    @cached_property
    def seconds(self) -> list[float]:
        return [soundfile.info(path).duration for path in self.paths]

    @property
    def enrolment(self) -> Path:
        return self.labels / "enroll.csv"

    @property
    def enrolled(self) -> set[str | None]:
        return {recording.speaker for recording in recordings([self.enrolment])}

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


def naming_errors(talks: Talks, answers: Iterable[Turns]) -> Row:
    """Per cent of enrolled people's speech without its name, and of guests' under the name of someone silent."""
    enrolled, seconds = talks.enrolled, defaultdict(float)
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


def turn_errors(talks: Talks, answers: Iterable[Turns]) -> Row:
    """How well probabilities find the wrong turns, and how many guests get a name. Each turn ends with its probability.

    A named turn is wrong if its person speaks for less than half of it. A guest is counted once for each recording,
    and is named if a second of their speech has the name of someone who never speaks in it.
    """
    enrolled, doubted, guests = talks.enrolled, {True: [], False: []}, []
    for reference, turns in zip(talks.references, answers, strict=True):
        named = [turn for turn in turns if turn[2]]
        for start, end, who, probability in named:
            spoken = reference.label_timeline(who).crop(Segment(start, end)).duration()
            doubted[spoken < (end - start) / 2].append(probability < 0.9)
        absent = annotation(turn[:3] for turn in named if turn[2] not in reference.labels()).get_timeline().support()
        for who in set(reference.labels()) - enrolled:
            guests.append(reference.label_timeline(who).support().crop(absent).duration() >= 1)
    counts = {"guests named": guests, "wrong turns below 0.9": doubted[True], "right turns below 0.9": doubted[False]}
    return {title: f"{sum(marks)}/{len(marks)}" for title, marks in counts.items()}


def joined(talks: Talks, path: Path, hours: float) -> Path:
    """The wideband recordings end to end, again and again, for so many hours."""
    wide = [each for each in talks.paths if soundfile.info(each).samplerate == 16000]
    with soundfile.SoundFile(path, "w", 16000, 1, "PCM_16") as file:
        for each in cycle(wide):
            if not (left := int(hours * 3600 * 16000) - file.frames):
                break
            file.write(soundfile.read(each, frames=left, dtype="int16")[0])
    return path
