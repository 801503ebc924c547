"""The mel filter bank, as Kaldi computes it: DC removal, pre-emphasis, a window, and no dither."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import as_strided

from earmark.arrays import Array

FRAME_RATE = 100
FLOOR = np.finfo(np.float32).eps
PREEMPHASIS = 0.97
_GROUP = 16  # bins, one vector register of them
_BLOCK = 96  # frames whose spectra stay in cache

Window = Literal["povey", "hamming"]


def mel(hertz: Array | float) -> Array:
    """Frequencies on the mel scale."""
    return np.asarray(1127 * np.log1p(np.asarray(hertz) / 700))


@dataclass(frozen=True)
class FilterBank:
    """A mel filter bank, which turns samples at `rate` Hz into a frame of `milliseconds` every 10 ms.

    It has `bins` triangular filters from `low` to `high` Hz. Any that lie above half of `rate` stay empty.
    """

    rate: int
    bins: int
    high: float
    low: float = 20.0
    milliseconds: int = 25
    window: Window = "povey"

    @cached_property
    def centres(self) -> Array:
        """Each filter's centre frequency, in Hz."""
        return np.asarray(700 * np.expm1(np.linspace(mel(self.low), mel(self.high), self.bins + 2)[1:-1] / 1127))

    def frames(self, samples: Array) -> Array:
        """A view of the whole frames in `samples`: [T, frame length]."""
        length, hop = len(self._window), self.rate // FRAME_RATE
        count = max(0, (len(samples) - length) // hop + 1)
        return as_strided(samples, (count, length), (hop * samples.strides[0], samples.strides[0]), False)

    def power(self, samples: Array) -> Array:
        """The power in each filter: float32 [T, bins]."""
        # Kaldi emphasises each frame apart, which differs from emphasising the signal once only at its first sample.
        emphasised = np.zeros(len(samples), np.float32)
        np.multiply(samples[:-1], np.float32(-PREEMPHASIS), out=emphasised[1:])
        emphasised += samples
        frames = self.frames(emphasised)
        offsets = np.einsum("tn->t", self.frames(samples))[:, None] * ((1 - PREEMPHASIS) / len(self._window))
        first_samples = (1 - PREEMPHASIS) * self.frames(samples)[:, 0] - offsets[:, 0]
        power = np.zeros((len(frames), self.bins), np.float32)
        padded = np.zeros((_BLOCK, self._size), np.float32)
        spectra: Array = np.empty((_BLOCK, self._size // 2 + 1), np.complex64)
        for start in range(0, len(frames), _BLOCK):
            rows, count = slice(start, start + _BLOCK), min(_BLOCK, len(frames) - start)
            block = padded[:count]
            np.subtract(frames[rows], offsets[rows], out=block[:, : frames.shape[1]])
            block[:, 0] = first_samples[rows]
            block *= self._padded_window
            # With the default norm NumPy would compute in float64.
            parts = np.fft.rfft(block, norm="forward", out=spectra[:count]).view(np.float32)
            np.square(parts, out=parts)
            for frequencies, bins, triangles in self._triangles:
                np.matmul(parts[:, frequencies], triangles, out=power[rows, bins])
        return power

    def __call__(self, samples: Array) -> Array:
        """The logarithm of `power`."""
        return np.asarray(np.log(np.maximum(self.power(samples), FLOOR)))

    @cached_property
    def _window(self) -> Array:
        length = self.rate * self.milliseconds // 1000
        return np.hamming(length) if self.window == "hamming" else np.hanning(length) ** 0.85

    @cached_property
    def _size(self) -> int:
        return 1 << (len(self._window) - 1).bit_length()

    @cached_property
    def _padded_window(self) -> Array:
        return np.pad(self._window, (0, self._size - len(self._window))).astype(np.float32)

    @cached_property
    def _triangles(self) -> list[tuple[slice, slice, Array]]:
        """The filters, in groups that each span few frequencies. A frequency has a real and an imaginary row."""
        spacing = (mel(self.high) - mel(self.low)) / (self.bins + 1)
        distance = np.abs(mel(np.fft.rfftfreq(self._size, 1 / self.rate))[:, None] - mel(self.centres))
        triangles = np.repeat(np.maximum(0, 1 - distance / spacing) * self._size**2, 2, axis=0).astype(np.float32)
        groups = []
        for bins in (slice(max(0, last - _GROUP), last) for last in range(self.bins, 0, -_GROUP)):
            if len(used := np.flatnonzero(triangles[:, bins].any(1))):
                frequencies = slice(used[0], used[-1] + 1)
                groups.append((frequencies, bins, triangles[frequencies, bins].copy()))
        return groups
