"""Cepstra and their deltas."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from earmark.arrays import Array
from earmark.features.filterbank import FLOOR, FilterBank


@cache
def cosine_basis(bins: int, count: int) -> Array:
    """The first `count` vectors of the orthonormal DCT-II, as [bins, count]."""
    basis = np.cos(np.pi / bins * np.outer(np.arange(bins) + 0.5, np.arange(count)))
    return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)


def deltas(frames: Array) -> Array:
    """The slope over five frames."""
    padded = np.concatenate([frames[:1], frames[:1], frames, frames[-1:], frames[-1:]])
    return np.asarray((padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10)


@dataclass(frozen=True)
class Mfcc:
    """Kaldi's MFCC without liftering, which diagonal Gaussians cannot see: log energy, then `cepstra` values."""

    bank: FilterBank
    cepstra: int = 12

    def __call__(self, samples: Array) -> Array:
        features: Array = self.bank(samples) @ cosine_basis(self.bank.bins, 1 + self.cepstra)
        frames = self.bank.frames(samples)
        energy = np.vecdot(frames, frames) - np.einsum("tn->t", frames) ** 2 / frames.shape[1]
        features[:, 0] = np.log(np.maximum(energy, FLOOR))
        return features
