"""Fast scoring of many speakers whose GMMs were adapted from one universal background model (UBM).

Each frame is scored only on the few components that are best under the UBM (Reynolds, Quatieri and Dunn, 2000). Shapes:
T frames, S speakers.
"""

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
    """The result of Gaussian selection: frames [T, D], each with the UBM's best components for it.

    `components` [T, count] has the best first, and -1 where there are fewer. `log_posteriors` [T, count] are normalised
    over those components, and `log_likelihoods` [T] are the frames' under them alone.
    """

    frames: Array
    components: Array
    log_posteriors: Array
    log_likelihoods: Array

    @classmethod
    def join(cls, selections: Sequence[Self]) -> Self:
        """Several selections end to end, as one."""
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in selections), strict=True)))


def select(background: Mixture, frames: Array, count: int = 5, beam: float = 8.0) -> Selection:
    """Gaussian selection: each frame's best `count` components, less any whose log-density is `beam` below the best."""
    frames = np.ascontiguousarray(frames, np.float32)
    return Selection(frames, *kernels.select(frames, background.coefficients, count, beam))


def classify(classes: Mixture, frames: Array) -> Array:
    """Each frame's acoustic class [T], which is its likeliest component (Suh and Kim, 2014, equation 4)."""
    return select(classes, frames, count=1).components[:, 0]


def coefficients(speakers: Mixture) -> Array:
    """The `Mixture.coefficients` of speakers who may share one array of variances."""
    variances = np.broadcast_to(speakers.variances, speakers.means.shape)
    return Mixture(speakers.weights, speakers.means, variances).coefficients


class AdaptedSpeakers:
    """A scorer of S speakers' GMMs against the UBM, `background`, from which they were adapted.

    `speakers` has a leading axis of S on its means, and may have one on its weights and variances.
    """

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
        """The speakers' log-likelihood ratios to the UBM, summed over the frames in each of `size` bins: [size, S].

        `bins` gives the bin of each frame. It is [T], or [T, K] to count each frame in K bins.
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
