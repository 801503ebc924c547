"""Scoring many speakers who were adapted from one background mixture."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array
from earmark.gaussian import kernels
from earmark.gaussian.mixture import Mixture

_LANES = 16  # speakers are padded to whole vector registers


@dataclass(frozen=True, eq=False)
class Selection:
    """Frames with the background components that matter for each; see `kernels.select`."""

    frames: Array
    components: Array
    log_posteriors: Array
    log_likelihoods: Array


def select(background: Mixture, frames: Array, count: int = 5, beam: float = 8.0) -> Selection:
    frames = np.ascontiguousarray(frames, np.float32)
    return Selection(frames, *kernels.select(frames, background.coefficients, count, beam))


def classify(classes: Mixture, frames: Array) -> Array:
    """Each frame's likeliest component."""
    return select(classes, frames, count=1).components[:, 0]


class AdaptedSpeakers:
    """`speakers` has a leading axis of S speakers on its means, and may on its weights and variances."""

    def __init__(self, background: Mixture, speakers: Mixture) -> None:
        self.background = background
        self.count, _, dimensions = speakers.means.shape
        shared_variances = speakers.variances.ndim == 2 and (speakers.variances == background.variances).all()
        width = 1 + dimensions * (1 if shared_variances else 2)
        variances = np.broadcast_to(speakers.variances, speakers.means.shape)
        coefficients = Mixture(speakers.weights, speakers.means, variances).coefficients
        self._table = np.zeros((background.size, width, -(-self.count // _LANES) * _LANES), np.float32)
        self._table[..., : self.count] = (coefficients - background.coefficients)[:, :width].T

    def ratios(self, selection: Selection, bins: Array | None = None, size: int = 1) -> Array:
        """Log-likelihood ratios to the background, summed over the frames in each of `size` bins: [size, S]."""
        bins = np.zeros(len(selection.frames), np.int32) if bins is None else bins.astype(np.int32)
        _, width, lanes = self._table.shape
        out = np.zeros((size, lanes), np.float32)
        chosen = selection.components, selection.log_posteriors
        kernels.ratios(selection.frames, *chosen, self._table, (0,) * width, bins, out)
        return out[:, : self.count]
