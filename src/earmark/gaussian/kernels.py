"""The loops that BLAS cannot do. All work on blocks of frames, so memory does not grow with T × C."""

import numpy as np
import scipy.linalg  # noqa: F401  # Numba's `dot` uses SciPy's BLAS: load it now, so its threads can be limited

from earmark.arrays import Array
from earmark.jit import exp32, inline, kernel, log32, ordered, wide_vectors

BLOCK = 64  # frames whose densities stay in cache


@inline
def _expand(frames: Array, out: Array) -> None:
    dimensions = frames.shape[1]
    for t in range(len(frames)):
        out[t, 0] = 1
        for d in range(dimensions):
            out[t, 1 + d] = frames[t, d]
            out[t, 1 + dimensions + d] = frames[t, d] * frames[t, d]


@inline
def _largest(bits: Array, t: int) -> np.float32:
    top = np.int32(-(2**31))
    for c in range(bits.shape[1]):
        top = max(top, ordered(bits[t, c]))
    return np.int32(ordered(top)).view(np.float32)


@kernel
def moments(frames: Array, coefficients: Array) -> tuple[Array, float]:
    """Posterior-weighted sums of (1, x, x²) as [1 + 2D, C], and the total log-likelihood."""
    wide_vectors()
    width, components = coefficients.shape
    total, recent = np.zeros((width, components)), np.zeros((width, components), np.float32)
    product = np.empty((width, components), np.float32)
    terms, densities = np.empty((BLOCK, width), np.float32), np.empty((BLOCK, components), np.float32)
    bits = densities.view(np.int32)
    log_likelihood = 0.0
    for start in range(0, len(frames), BLOCK):
        n = min(BLOCK, len(frames) - start)
        _expand(frames[start : start + n], terms)
        np.dot(terms[:n], coefficients, densities[:n])
        for t in range(n):
            top, mass = _largest(bits, t), np.float32(0)
            for c in range(components):
                densities[t, c] = exp32(densities[t, c] - top)
                mass += densities[t, c]
            log_likelihood += top + log32(mass)
            for w in range(width):  # the shorter of the two rows takes the division
                terms[t, w] /= mass
        np.dot(terms[:n].T, densities[:n], product)
        for w in range(width):
            for c in range(components):
                recent[w, c] += product[w, c]
        if start // BLOCK % 16 == 15:
            total += recent
            recent[:] = 0
    return total + recent, log_likelihood


@kernel
def select(frames: Array, coefficients: Array, count: int, beam: float) -> tuple[Array, Array, Array]:
    """Each frame's best `count` components within `beam` of the best, best first.

    Returns their indices [T, count] (-1 where there are fewer), their log-posteriors among
    themselves, and each frame's log-likelihood under them.
    """
    wide_vectors()
    width, components = coefficients.shape
    chosen = np.full((len(frames), count), -1, np.int32)
    log_posteriors = np.full((len(frames), count), -np.inf, np.float32)
    log_likelihoods = np.empty(len(frames), np.float32)
    terms, densities = np.empty((BLOCK, width), np.float32), np.empty((BLOCK, components), np.float32)
    bits = densities.view(np.int32)
    keys = np.empty(components, np.int32)
    index_mask = np.int32(1)
    while index_mask < components - 1:
        index_mask = np.int32(2 * index_mask + 1)
    for start in range(0, len(frames), BLOCK):
        n = min(BLOCK, len(frames) - start)
        _expand(frames[start : start + n], terms)
        np.dot(terms[:n], coefficients, densities[:n])
        for t in range(n):
            # A key is a density with its index in the lowest bits, so a vectorised max is an argmax.
            for c in range(components):
                keys[c] = (ordered(bits[t, c]) & ~index_mask) | c
            row, top, mass, limit = start + t, np.float32(0), np.float32(0), np.int32(2**31 - 1)
            for k in range(min(count, components)):
                # As an unsigned distance below the last key, those taken wrap round to the far end.
                gap = np.uint32(2**32 - 1)
                for c in range(components):
                    gap = min(gap, np.uint32(limit - keys[c]))
                limit = np.int32(limit - gap - 1)
                best = (limit + 1) & index_mask
                if k == 0:
                    top = densities[t, best]
                elif densities[t, best] < top - beam:
                    break
                chosen[row, k], log_posteriors[row, k] = best, densities[t, best]
                mass += exp32(densities[t, best] - top)
            log_likelihoods[row] = top + log32(mass)
            for k in range(count):
                log_posteriors[row, k] -= log_likelihoods[row]
    return chosen, log_posteriors, log_likelihoods


@inline
def _by_component(chosen: Array, components: int) -> Array:
    """Flat positions in `chosen`, ordered by the component that they hold."""
    flat = chosen.ravel()
    starts = np.zeros(components + 2, np.int64)
    for component in flat:
        starts[component + 2] += 1
    skipped = starts[1]
    starts = np.cumsum(starts)
    order = np.empty(len(flat), np.int64)
    for position, component in enumerate(flat):
        order[starts[component + 1]] = position
        starts[component + 1] += 1
    return order[skipped:]


@kernel
def ratios(
    frames: Array,
    chosen: Array,
    log_posteriors: Array,
    table: Array,
    width: tuple[int, ...],
    bins: Array,
    out: Array,
) -> None:
    """Add each frame's log-likelihood ratios for all speakers to row `bins[t]` of `out` [bins, S].

    `table` [C, W, S] holds the speakers' coefficients less the background's. `width` is any tuple of
    length W: a length is known when compiling, so the dot product unrolls and speakers vectorise.
    """
    wide_vectors()
    speakers, count = table.shape[2], chosen.shape[1]
    block = max(BLOCK, min(len(frames), 2**17 // speakers))
    terms = np.empty((block, 1 + 2 * frames.shape[1]), np.float32)
    mass = np.empty((block, speakers), np.float32)
    for start in range(0, len(frames), block):
        n = min(block, len(frames) - start)
        _expand(frames[start : start + n], terms)
        mass[:n] = 0
        # Visiting a component's frames together reads its part of the table from memory only once.
        for position in _by_component(chosen[start : start + n], len(table)):
            t, k = position // count, position % count
            rows, base = table[chosen[start + t, k]], log_posteriors[start + t, k]
            x, sums = terms[t], mass[t]
            for s in range(speakers):
                exponent = base
                for w in range(len(width)):
                    exponent += x[w] * rows[w, s]
                sums[s] += exp32(exponent)
        for t in range(n):
            sums, target = mass[t], out[bins[start + t]]
            for s in range(speakers):
                target[s] += log32(sums[s])
