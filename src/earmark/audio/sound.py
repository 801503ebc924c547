"""Mono audio in memory."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array
from earmark.audio.resample import Resampler


@dataclass(frozen=True, eq=False)
class Sound:
    """Mono audio as float32 samples, nominally within [-1, 1]."""

    samples: Array
    rate: int

    @property
    def seconds(self) -> float:
        """Its length."""
        return len(self.samples) / self.rate

    def at(self, rate: int) -> "Sound":
        """The same sound at another sample rate."""
        if rate == self.rate:
            return self
        resampler = Resampler(self.rate, rate)
        return Sound(np.concatenate([resampler.push(self.samples), resampler.flush()]), rate)
