"""A recording of any length as a series of short, analysed clips."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.errors import NoSpeechError
from earmark.features.filterbank import FLOOR, FRAME_RATE, FilterBank
from earmark.features.speech import BANK, Activity, detect

MIN_SPEECH = 0.3  # seconds
STRETCH = 30  # seconds judged together for level, noise and bandwidth

_LEVEL = 30.0  # of speech at an ordinary volume
_ABOVE_TELEPHONE = BANK.centres > 3900


@dataclass(frozen=True, eq=False)
class Clip:
    """Audio with its log filter bank [T, 80] at a standard level. `start` is in seconds, within the recording."""

    sound: Sound
    fbank: Array
    activity: Activity
    start: float = 0.0

    @classmethod
    def of(cls, sound: Sound, start: float = 0.0) -> Self:
        power = _bank(sound.rate).power(sound.samples)
        activity = detect(power)
        if not activity.wide:  # whatever resampling left up there is not the voice
            power[:, _ABOVE_TELEPHONE] = 0
        power *= _LEVEL / activity.level
        return cls(sound, np.log(np.maximum(power, FLOOR, out=power), out=power), activity, start)

    @property
    def speech(self) -> Array:
        return self.activity.speech

    @cached_property
    def speech_seconds(self) -> float:
        return int(self.speech.sum()) / FRAME_RATE

    @property
    def speech_fbank(self) -> Array:
        return np.asarray(self.fbank[self.speech])

    def part(self, first: int, last: int) -> "Clip":
        """Frames `first` up to `last`."""
        hop, rows = self.sound.rate // FRAME_RATE, slice(first, last)
        sound = Sound(self.sound.samples[first * hop : (last + 2) * hop], self.sound.rate)
        activity = replace(self.activity, speech=self.speech[rows], voiced=self.activity.voiced[rows])
        return Clip(sound, self.fbank[rows], activity, self.start + first / FRAME_RATE)

    def pieces(self, seconds: float) -> list["Clip"]:
        """Consecutive parts with equal amounts of speech, none over `seconds`."""
        count = int(np.ceil(self.speech_seconds / seconds))
        if count <= 1:
            return [self]
        cuts = [int(frames[0]) for frames in np.array_split(np.flatnonzero(self.speech), count)[1:]]
        return [self.part(*span) for span in pairwise([0, *cuts, len(self.speech)])]


def stretches(blocks: Iterable[Sound]) -> Iterator[Sound]:
    """The same audio in stretches of about `STRETCH` seconds, cut where it is quietest."""
    waiting: list[Sound] = []
    for block in blocks:
        waiting.append(block)
        rate = block.rate
        while sum(len(sound.samples) for sound in waiting) > 1.5 * STRETCH * rate:
            samples = _join(waiting).samples
            near = samples[(STRETCH - 5) * rate : (STRETCH + 5) * rate].reshape(50, -1)
            cut = (STRETCH - 5) * rate + int(near.var(1).argmin()) * rate // 5 + rate // 10
            yield Sound(samples[:cut], rate)
            waiting = [Sound(samples[cut:], rate)]
    if waiting:
        yield _join(waiting)


def clips(blocks: Iterable[Sound]) -> Iterator[Clip]:
    """The stretches that hold speech. Raises NoSpeechError if none has enough to judge."""
    start = most = 0.0
    for sound in stretches(blocks):
        clip = Clip.of(sound, start)
        start += sound.seconds
        voiced = int(clip.activity.voiced.sum()) / FRAME_RATE
        most = max(most, voiced)
        if voiced >= MIN_SPEECH:
            yield clip
    if most < 0.05:
        raise NoSpeechError("no speech found, only silence or steady noise; check the microphone or --channel")
    if most < MIN_SPEECH:
        raise NoSpeechError(f"only {most:.2f} s of speech found and {MIN_SPEECH} s is needed; record for longer")


def _join(sounds: list[Sound]) -> Sound:
    return sounds[0] if len(sounds) == 1 else Sound(np.concatenate([s.samples for s in sounds]), sounds[0].rate)


@cache
def _bank(rate: int) -> FilterBank:
    """The same triangles at either rate, so that telephone audio needs no upsampling."""
    return replace(BANK, rate=rate)
