"""Mel-frequency cepstral coefficients (MFCCs) and their deltas."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from earmark.arrays import Array
from earmark.features.filterbank import FLOOR, FilterBank


@cache
def cosine_basis(bins: int, count: int) -> Array:
    """The first `count` vectors of the orthonormal DCT-II, as [bins, count], which turn log mel power into cepstra."""
    basis = np.cos(np.pi / bins * np.outer(np.arange(bins) + 0.5, np.arange(count)))
    return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)


def deltas(frames: Array) -> Array:
    """The delta features of `frames` [T, D]: the regression slope over five frames, with the edge frames repeated."""
    padded = np.concatenate([frames[:1], frames[:1], frames, frames[-1:], frames[-1:]])
    return np.asarray((padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10)


@dataclass(frozen=True)
class Mfcc:
    """MFCCs as Kaldi computes them: for each frame of `bank`, the log energy and then `cepstra` coefficients.

    There is no liftering, because a diagonal Gaussian is indifferent to the scale of each dimension.
    """

    bank: FilterBank
    cepstra: int = 12

    def __call__(self, samples: Array) -> Array:
        features: Array = self.bank(samples) @ cosine_basis(self.bank.bins, 1 + self.cepstra)
        frames = self.bank.frames(samples)
        energy = np.vecdot(frames, frames) - np.einsum("tn->t", frames) ** 2 / frames.shape[1]
        features[:, 0] = np.log(np.maximum(energy, FLOOR))
        return features
