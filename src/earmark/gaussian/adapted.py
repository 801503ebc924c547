"""Scoring many speakers who were adapted from one background mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.arrays import Array
from earmark.gaussian import kernels
from earmark.gaussian.mixture import Mixture
from earmark.jit import MOST_LANES, whole_lanes


@dataclass(frozen=True, eq=False)
class Selection:
    """Frames with the background components that matter for each; see `kernels.select`."""

    frames: Array
    components: Array
    log_posteriors: Array
    log_likelihoods: Array

    @classmethod
    def join(cls, selections: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in selections), strict=True)))


def select(background: Mixture, frames: Array, count: int = 5, beam: float = 8.0) -> Selection:
    frames = np.ascontiguousarray(frames, np.float32)
    return Selection(frames, *kernels.select(frames, background.coefficients, count, beam))


def classify(classes: Mixture, frames: Array) -> Array:
    """Each frame's likeliest component."""
    return select(classes, frames, count=1).components[:, 0]


def coefficients(speakers: Mixture) -> Array:
    """`Mixture.coefficients` for speakers who may share their variances."""
    variances = np.broadcast_to(speakers.variances, speakers.means.shape)
    return Mixture(speakers.weights, speakers.means, variances).coefficients


class AdaptedSpeakers:
    """`speakers` has a leading axis of S speakers on its means, and may on its weights and variances."""

    def __init__(self, background: Mixture, speakers: Mixture) -> None:
        self.background = background
        self.count, _, dimensions = speakers.means.shape
        shared_variances = speakers.variances.ndim == 2 and (speakers.variances == background.variances).all()
        width = 1 + dimensions * (1 if shared_variances else 2)
        differences = np.zeros((whole_lanes(self.count), width, background.size), np.float32)
        differences[: self.count] = (coefficients(speakers) - background.coefficients)[:, :width]
        # Scoring waits on memory more than on arithmetic, so the table is in 16 bits, with a scale a row.
        scales = np.maximum(np.abs(differences).max(0), 1e-9) / (2**15 - 1)
        grouped = np.rint(differences / scales).astype(np.int16).reshape(-1, MOST_LANES, width, background.size)
        self._table = np.ascontiguousarray(grouped.transpose(3, 0, 2, 1)).reshape(background.size, len(grouped), -1)
        self._scales = np.zeros((background.size, whole_lanes(width)), np.float32)
        self._scales[:, :width] = scales.T

    def ratios(self, selection: Selection, bins: Array | None = None, size: int = 1) -> Array:
        """Log-likelihood ratios to the background, summed over the frames in each of `size` bins: [size, S].

        `bins` is [T], or [T, K] to count each frame in K bins.
        """
        bins = np.zeros(len(selection.frames)) if bins is None else bins
        bins = np.ascontiguousarray(np.column_stack([bins]), np.int32)
        out, width = (
            np.zeros((size, whole_lanes(self.count)), np.float32),
            (0,) * (self._table.shape[2] // MOST_LANES),
        )
        chosen = selection.components, selection.log_posteriors
        kernels.ratios(selection.frames, *chosen, self._table, self.count, self._scales, width, bins, out)
        return out[:, : self.count]
