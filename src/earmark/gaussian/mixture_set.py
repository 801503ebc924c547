"""Scoring frames under many unrelated GMMs: one for each speaker, or one for each state of an HMM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg  # noqa: F401  # Numba's `dot` uses SciPy's BLAS: load it now, so its threads can be limited

from earmark.arrays import Array
from earmark.gaussian.mixture import Mixture, expand
from earmark.jit import exp32, kernel, log32, wide_vectors

_BLOCK = 256  # frames
_ROWS = 32  # This many components share a matrix product, as one product for each small mixture would be slow.
_LANES = 32  # A block is padded to whole vector registers.


@dataclass(frozen=True, eq=False)
class MixtureSet:
    """A set of GMMs of any sizes, which are scored together.

    GMM m has the rows `bounds[m]` up to `bounds[m + 1]` of `coefficients` [components, 1 + 2D].
    """

    coefficients: Array
    bounds: Array

    @classmethod
    def of(cls, components: Mixture, sizes: Sequence[int] | Array) -> Self:
        """The set that results from cutting `components`, in order over any leading axis, into GMMs of `sizes`."""
        rows = components.coefficients.swapaxes(-1, -2)
        return cls(np.ascontiguousarray(rows.reshape(-1, rows.shape[-1])), np.cumsum([0, *sizes]))

    def log_likelihoods(self, frames: Array, wanted: Array | None = None) -> Array:
        """Each frame's log-likelihood, as float32 [GMMs, T], under all the GMMs or those numbered in `wanted`."""
        wanted = np.arange(len(self.bounds) - 1) if wanted is None else wanted
        return _log_likelihoods(expand(frames), self.coefficients, self.bounds, wanted)


def join(mixtures: Sequence[Mixture]) -> Mixture:
    """The components of several GMMs end to end. Each GMM's weights still sum to one."""
    return Mixture(*map(np.concatenate, zip(*(m.arrays().values() for m in mixtures), strict=True)))


@kernel
def _log_likelihoods(terms: Array, coefficients: Array, bounds: Array, wanted: Array) -> Array:
    """The kernel of `MixtureSet.log_likelihoods`; `reference.log_likelihoods` is the same in plain NumPy."""
    # The inner loops run over frames, so they vectorise however few or uneven the mixtures are.
    wide_vectors()
    out = np.empty((len(wanted), -(-len(terms) // _LANES) * _LANES), np.float32)
    for start in range(0, len(terms), _BLOCK):
        n = min(_BLOCK, len(terms) - start)
        lanes = -(-n // _LANES) * _LANES
        block = np.zeros((terms.shape[1], lanes), np.float32)
        for t in range(n):
            for w in range(len(block)):
                block[w, t] = terms[start + t, w]
        densities = np.empty((max(_ROWS, (bounds[1:] - bounds[:-1]).max()), lanes), np.float32)
        top, mass = np.empty(lanes, np.float32), np.empty(lanes, np.float32)
        low = high = 0  # `densities` now holds the components from `low` up to `high`.
        for row in range(len(wanted)):
            first, last = bounds[wanted[row]], bounds[wanted[row] + 1]
            if first < low or last > high:
                low, high = first, max(last, min(first + _ROWS, len(coefficients)))
                np.dot(coefficients[low:high], block, densities[: high - low])
            first, last = first - low, last - low
            for t in range(lanes):
                top[t], mass[t] = densities[first, t], 0
            for c in range(first + 1, last):
                for t in range(lanes):
                    top[t] = densities[c, t] if densities[c, t] > top[t] else top[t]
            for c in range(first, last):
                for t in range(lanes):
                    mass[t] += exp32(densities[c, t] - top[t])
            target = out[row, start:]
            for t in range(lanes):
                target[t] = top[t] + log32(mass[t])
    return out[:, : len(terms)]
