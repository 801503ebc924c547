"""What each Gaussian kernel computes, in plain NumPy: to read, to step through, and to test the kernels against.

Each function takes and returns what its kernel does. They hold every frame's densities at once, so they are far slower
and larger than the kernels, and nothing in earmark calls them.
Shapes: T frames, C components, D dimensions, S speakers.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from earmark.arrays import Array
from earmark.gaussian.mixture import expand


def moments(frames: Array, coefficients: Array) -> tuple[Array, float]:
    """The reference for `kernels.moments`."""
    terms = expand(frames).astype(float)
    densities = terms @ coefficients
    return terms.T @ softmax(densities, axis=1), float(logsumexp(densities, axis=1).sum())


def select(frames: Array, coefficients: Array, count: int, beam: float) -> tuple[Array, Array, Array]:
    """The reference for `kernels.select`."""
    densities = np.pad(expand(frames).astype(float) @ coefficients, [(0, 0), (0, count)], constant_values=-np.inf)
    chosen = np.argsort(-densities, axis=1)[:, :count]
    best = np.take_along_axis(densities, chosen, axis=1)
    best[best < best[:, :1] - beam] = -np.inf
    log_likelihoods = logsumexp(best, axis=1)
    return np.where(np.isfinite(best), chosen, -1), best - log_likelihoods[:, None], log_likelihoods


def ratios(frames: Array, chosen: Array, log_posteriors: Array, differences: Array, bins: Array, out: Array) -> None:
    """The reference for `kernels.ratios`.

    In place of the kernel's packed 16-bit table it takes what that holds: `differences` [S, 1 + 2D, C], which are the
    speakers' coefficients less the UBM's.
    """
    by_component = np.einsum("tw,swtk->tks", expand(frames).astype(float), differences[:, :, chosen])
    by_frame = logsumexp(log_posteriors[:, :, None] + by_component, axis=1)
    np.add.at(out, bins, by_frame[:, None])


def chosen_moments(frames: Array, chosen: Array, coefficients: Array, scale: float, out: Array) -> None:
    """The reference for `kernels.chosen_moments`."""
    terms = expand(frames).astype(float)
    densities = np.where(chosen >= 0, np.einsum("tw,tkw->tk", terms, coefficients[chosen]), -np.inf)
    np.add.at(out, chosen, scale * softmax(densities, axis=1)[:, :, None] * terms[:, None])


def log_likelihoods(terms: Array, coefficients: Array, bounds: Array, wanted: Array) -> Array:
    """The reference for the kernel of `MixtureSet.log_likelihoods`. `terms` is `expand(frames)`."""
    densities = coefficients.astype(float) @ terms.T
    return np.array([logsumexp(densities[bounds[m] : bounds[m + 1]], axis=0) for m in wanted])
