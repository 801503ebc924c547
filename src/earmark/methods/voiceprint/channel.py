"""Inter-session variability (Vogt and Sridharan, 2008): take out what room, microphone and noise add."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from earmark.arrays import Array
from earmark.methods.voiceprint.evidence import CHANNEL_RANK, COMPONENTS, DIMENSIONS, Evidence

_PASSES = 5


@dataclass(frozen=True, eq=False)
class Channels:
    """A channel moves the means from `centre` [C, D] by `basis` [C, D, K] times K standard normal factors."""

    centre: Array
    basis: Array

    def remove(self, evidence: Evidence) -> None:
        """In place, noting the factors in `evidence.channel`."""
        evidence.offsets[...] -= evidence.counts[..., None] * self.centre
        factors = np.linalg.solve(self._precision(evidence.counts), self._project(evidence.offsets))[..., 0]
        shift = (factors @ self._flat.T).reshape(evidence.offsets.shape)
        evidence.offsets[...] -= evidence.counts[..., None] * shift
        evidence.channel[...] = factors * evidence.seconds[..., None]

    @classmethod
    def train(cls, speakers: list[Evidence]) -> Self:
        """EM on how each speaker's clips differ from that speaker's mean."""
        counts = np.concatenate([clips.counts for clips in speakers], dtype=np.float32)
        residuals = np.empty((len(counts), COMPONENTS, DIMENSIONS), np.float32)
        centre = np.sum([clips[:].offsets.sum(0) for clips in speakers], axis=0) / (counts.sum(0)[:, None] + 1)
        row = 0
        for clips in (clips[:] for clips in speakers):
            mean = (clips.offsets.sum(0) + 4 * centre) / (clips.counts.sum(0)[:, None] + 4)
            residuals[row : row + len(clips)] = clips.offsets - clips.counts[..., None] * mean
            row += len(clips)
        rng = np.random.default_rng(0)
        channels = cls(centre, 0.02 * rng.standard_normal((COMPONENTS, DIMENSIONS, CHANNEL_RANK), np.float32))
        for _ in range(_PASSES):
            channels = cls(centre, channels._improved(counts, residuals))
        return channels

    def _improved(self, counts: Array, residuals: Array) -> Array:
        spread = np.zeros((COMPONENTS, CHANNEL_RANK, CHANNEL_RANK), np.float32)
        prior, cross = np.zeros_like(spread[0]), np.zeros_like(self.basis)
        for start in range(0, len(counts), 512):
            rows = slice(start, start + 512)
            covariance = np.linalg.inv(self._precision(counts[rows]))
            factors = covariance @ self._project(residuals[rows])
            second = covariance + factors * factors.swapaxes(1, 2)
            spread += np.tensordot(counts[rows].T, second, 1)
            prior += second.sum(0) / len(counts)
            cross += np.tensordot(residuals[rows], factors[..., 0], (0, 0))
        basis = cross @ np.linalg.inv(spread + np.eye(CHANNEL_RANK, dtype=np.float32))
        return np.asarray(basis @ np.linalg.cholesky(prior))  # so that the factors stay standard normal

    def _precision(self, counts: Array) -> Array:
        return np.asarray(np.tensordot(counts, self._grams, 1) + np.eye(CHANNEL_RANK, dtype=np.float32))

    def _project(self, offsets: Array) -> Array:
        return np.asarray((offsets.reshape(*offsets.shape[:-2], -1) @ self._flat)[..., None])

    @cached_property
    def _flat(self) -> Array:
        return self.basis.reshape(-1, CHANNEL_RANK)

    @cached_property
    def _grams(self) -> Array:
        return np.asarray(self.basis.swapaxes(1, 2) @ self.basis)
