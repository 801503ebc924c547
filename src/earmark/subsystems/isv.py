"""Inter-session variability modelling (ISV; Vogt and Sridharan, 2008).

It takes out of Baum-Welch statistics what the room, the microphone and noise add. Shapes: N clips, C components,
D dimensions, K channel factors. `counts` [N, C] are zeroth-order statistics, and `offsets` [N, C, D] are first-order
statistics that are centred on the UBM's means and measured in its standard deviations.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from earmark.arrays import Array

RANK = 64
_PASSES = 5
_RELEVANCE = 4  # of the MAP estimate of each training speaker's mean
_BLOCK = 512  # clips whose posterior covariances are in memory at once


@dataclass(frozen=True, eq=False)
class Isv:
    """A channel subspace. A session moves the means from `centre` [C, D] by `basis` [C, D, K] times K standard
    normal factors.
    """

    centre: Array
    basis: Array

    def compensate(self, counts: Array, offsets: Array) -> Array:
        """The offsets without the channel, whose factors are taken at their posterior mean."""
        offsets = offsets - counts[..., None] * self.centre
        factors = np.linalg.solve(self._precision(counts), self._project(offsets))[..., 0]
        offsets -= counts[..., None] * (factors @ self._flat.T).reshape(offsets.shape)
        return np.asarray(offsets)

    @classmethod
    def train(cls, speakers: Iterable[tuple[Array, Array]], clips: int) -> Self:
        """By EM on how each speaker's clips differ from that speaker's mean.

        `speakers` holds each one's counts and offsets, and `clips` is the number of clips in all.
        """
        by_speaker, residuals = [], None
        row = 0
        for counts, offsets in speakers:
            if residuals is None:
                residuals = np.empty((clips, *offsets.shape[1:]), np.float32)
            residuals[row : row + len(counts)] = offsets
            by_speaker.append((counts.copy(), residuals[row : row + len(counts)]))
            row += len(counts)
        assert residuals is not None
        all_counts = np.concatenate([counts for counts, _ in by_speaker])
        centre = residuals.sum(0) / (all_counts.sum(0)[:, None] + 1)
        for counts, own in by_speaker:
            own -= counts[..., None] * ((own.sum(0) + _RELEVANCE * centre) / (counts.sum(0)[:, None] + _RELEVANCE))
        isv = cls(centre, 0.02 * np.random.default_rng(0).standard_normal((*centre.shape, RANK), np.float32))
        for _ in range(_PASSES):
            isv = cls(centre, isv._reestimated(all_counts, residuals))
        return isv

    def _reestimated(self, counts: Array, residuals: Array) -> Array:
        """The basis after one pass of EM."""
        moments = np.zeros((len(self.basis), RANK, RANK), np.float32)
        prior, cross = np.zeros_like(moments[0]), np.zeros_like(self.basis)
        for start in range(0, len(counts), _BLOCK):
            rows = slice(start, start + _BLOCK)
            covariance = np.linalg.inv(self._precision(counts[rows]))
            factors = covariance @ self._project(residuals[rows])
            second = covariance + factors * factors.swapaxes(1, 2)
            moments += np.tensordot(counts[rows].T, second, 1)
            prior += second.sum(0) / len(counts)
            cross += np.tensordot(residuals[rows], factors[..., 0], (0, 0))
        basis = cross @ np.linalg.inv(moments + np.eye(RANK, dtype=np.float32))
        # This is the minimum-divergence step, which keeps the factors standard normal.
        return np.asarray(basis @ np.linalg.cholesky(prior))

    def _precision(self, counts: Array) -> Array:
        return np.asarray(np.tensordot(counts, self._grams, 1) + np.eye(RANK, dtype=np.float32))

    def _project(self, offsets: Array) -> Array:
        return np.asarray((offsets.reshape(len(offsets), -1) @ self._flat)[..., None])

    @cached_property
    def _flat(self) -> Array:
        return self.basis.reshape(-1, RANK)

    @cached_property
    def _grams(self) -> Array:
        return np.asarray(self.basis.swapaxes(1, 2) @ self.basis)
