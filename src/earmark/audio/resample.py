"""Change the sample rate of a stream."""

import numpy as np

from earmark.arrays import Array

# Twice FFmpeg's default length, so that little folds back into the telephone band.
_FILTER = {"filter_size": "64", "cutoff": "0.96"}


class Resampler:
    """Mono chunks in, float32 chunks out: aligned in time, and the same however the input is cut.

    Call `push` with each chunk and `flush` once at the end. For n samples in, they return
    ``round(n * target / rate)`` samples in all.
    """

    def __init__(self, rate: int, target: int) -> None:
        from av import AudioResampler

        self.rate, self.target = rate, target
        self._engine = AudioResampler("flt", "mono", target, options=_FILTER, threads=1)
        self._taken = self._given = 0

    def push(self, samples: Array) -> Array:
        """Take a chunk, and return the samples that are ready."""
        samples = np.ascontiguousarray(samples, np.float32)
        if self.rate == self.target or not len(samples):
            return samples
        result = self._convert(samples)
        self._taken += len(samples)
        self._given += len(result)
        return result

    def flush(self) -> Array:
        """The samples that the filter still holds."""
        owed = round(self._taken * self.target / self.rate) - self._given
        if owed <= 0:
            return np.empty(0, np.float32)
        self._given += owed
        # Silence pushes them out; FFmpeg's own flush drops input shorter than the filter.
        return self._convert(np.zeros(128 * (self.rate // self.target + 1), np.float32))[:owed]

    def _convert(self, samples: Array) -> Array:
        from av import AudioFrame

        frame = AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = self.rate
        parts = [part.to_ndarray()[0] for part in self._engine.resample(frame)]
        return np.concatenate([samples[:0], *parts])
