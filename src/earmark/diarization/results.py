"""What diarisation finds. Times are in seconds from the start of the audio that it was given."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earmark.arrays import Array
from earmark.features import FRAME_RATE, Band, Clip


class Span(NamedTuple):
    """An interval of time."""

    start: float
    end: float


@dataclass(frozen=True, eq=False)
class SpeakerTurn:
    """A span in which one voice speaks, perhaps while another does too.

    `confidence` is the share of the turn's speech that is expected to be that voice's, judged from the turn itself.
    `embedding` is the unit vector of what it says alone, or None if that is too little.
    """

    start: float
    end: float
    voice: int
    confidence: float
    embedding: Array | None


@dataclass(frozen=True, eq=False)
class Voice:
    """One of a recording's distinct speakers, numbered from 1 in order of first appearance.

    `embedding` is its centroid, a unit vector. `seconds` is the length of its turns, and `alone` holds the spans in
    which nobody else speaks.
    """

    number: int
    embedding: Array
    seconds: float
    alone: tuple[Span, ...]

    def within(self, clip: Clip) -> Clip:
        """The clip in which only what this voice says alone counts as speech."""
        times = clip.start + (np.arange(len(clip.fbank)) + 0.5) / FRAME_RATE
        return clip.only(np.searchsorted(np.ravel(self.alone), times) % 2 == 1)


@dataclass(frozen=True, eq=False)
class Diarization:
    """A recording's turns in order of their starts, and its voices in order of their numbers. Both may be empty.

    `band` is that of most of its speech.
    """

    turns: tuple[SpeakerTurn, ...] = ()
    voices: tuple[Voice, ...] = ()
    band: Band = Band.WIDE
