"""A short part of a recording, analysed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.features.filterbank import FRAME_RATE
from earmark.features.vad import Band, VoiceActivity


@dataclass(frozen=True, eq=False)
class Clip:
    """At most 45 s of audio, with its log filter bank [T, 80] at a standard level, and which frames are speech.

    `start` is its place in the recording, in seconds. A `FrontEnd` makes clips.
    """

    sound: Sound
    fbank: Array
    activity: VoiceActivity
    start: float = 0.0

    @property
    def speech(self) -> Array:
        """A mask of the frames that hold speech."""
        return self.activity.speech

    @property
    def band(self) -> Band:
        """The bandwidth of the speech."""
        return self.activity.band

    @cached_property
    def speech_seconds(self) -> float:
        """The duration of the speech."""
        return int(self.speech.sum()) / FRAME_RATE

    @property
    def speech_fbank(self) -> Array:
        """The filter bank without the pauses."""
        return np.asarray(self.fbank[self.speech])

    def part(self, first: int, last: int) -> "Clip":
        """The clip of frames `first` up to `last`."""
        hop, rows = self.sound.rate // FRAME_RATE, slice(first, last)
        sound = Sound(self.sound.samples[first * hop : (last + 2) * hop], self.sound.rate)
        activity = self.activity.select(lambda mask: mask[rows])
        return Clip(sound, self.fbank[rows], activity, self.start + first / FRAME_RATE)

    def only(self, frames: Array) -> "Clip":
        """The same clip, in which only the speech within the mask `frames` counts as speech."""
        return replace(self, activity=self.activity.select(lambda mask: mask & frames))

    def split(self, seconds: float) -> list["Clip"]:
        """Consecutive parts with equal amounts of speech, none over `seconds`."""
        count = int(np.ceil(self.speech_seconds / seconds))
        if count <= 1:
            return [self]
        cuts = [int(frames[0]) for frames in np.array_split(np.flatnonzero(self.speech), count)[1:]]
        return [self.part(*span) for span in pairwise([0, *cuts, len(self.speech)])]
