"""The Numba kernels of GMM training and scoring. `reference.py` has each of them in a few lines of plain NumPy.

They work on blocks of frames, so memory does not grow with T × C. Shapes: T frames, C components, D dimensions, S
speakers, and W terms of `expand` (1 + 2D, or 1 + D where the variances are shared).
"""

import numpy as np

from earmark.arrays import Array
from earmark.jit import (
    LANES,
    MOST_LANES,
    Lanes,
    aligned,
    bits_and,
    bits_or,
    exp32,
    from_bits,
    inline,
    kernel,
    larger,
    largest,
    load,
    log32,
    prefetch,
    smaller,
    spread,
    store,
    total,
    whole_lanes,
    wide_vectors,
)

BLOCK = 64  # The densities of this many frames stay in the cache.
_NEVER = -1e30  # This is the log-density of a component that is only padding.


@inline
def _add(array: Array, at: tuple[object, ...], values: Lanes) -> None:
    store(array, at, load(array, at) + values)


@inline
def _expand(frames: Array, out: Array) -> None:
    """Write what `mixture.expand` returns into `out`."""
    dimensions = frames.shape[1]
    for t in range(len(frames)):
        out[t, 0] = 1
        for d in range(dimensions):
            out[t, 1 + d] = frames[t, d]
            out[t, 1 + dimensions + d] = frames[t, d] * frames[t, d]


@inline
def _product(a: Array, b: Array, out: Array, rows: int, columns: int, add: bool) -> None:
    """`a @ b` into `out`, in whole fours of rows and whole lanes. At this size BLAS spends half its time packing."""
    for c in range(0, columns, LANES):
        for r in range(0, rows, 4):
            e0 = e1 = e2 = e3 = spread(0)
            for k in range(min(a.shape[1], len(b))):
                values = load(b, (k, c))
                e0 += values * a[r, k]
                e1 += values * a[r + 1, k]
                e2 += values * a[r + 2, k]
                e3 += values * a[r + 3, k]
            for n, sums in enumerate((e0, e1, e2, e3)):
                store(out, (r + n, c), sums + load(out, (r + n, c)) if add else sums)


@kernel
def moments(frames: Array, coefficients: Array) -> tuple[Array, float]:
    """The E step: the posterior-weighted sums of (1, x, x²) as [1 + 2D, C], and the total log-likelihood."""
    wide_vectors()
    width, components = coefficients.shape
    lanes = whole_lanes(components)
    row = lanes + 16  # Rows that lie a power of two apart would compete for the same cache lines.
    padded, recent = aligned((width, row)), aligned((width + 3, row))
    for w in range(width):
        for c in range(lanes):
            padded[w, c] = coefficients[w, c] if c < components else _NEVER * (w == 0)
    terms, densities, tops = aligned((BLOCK, width + 3)), aligned((BLOCK, row)), aligned((BLOCK,))
    sums, log_likelihood = np.zeros((width, components)), 0.0
    for start in range(0, len(frames), BLOCK):
        n = min(BLOCK, len(frames) - start)
        _expand(frames[start : start + n], terms)
        _product(terms, padded, densities, n, lanes, False)
        for t in range(n):
            top = load(densities, (t, 0))
            for c in range(LANES, lanes, LANES):
                top = larger(top, load(densities, (t, c)))
            tops[t] = largest(top)
        for t in range(n):
            peak, masses = tops[t], spread(0)
            for c in range(0, lanes, LANES):
                share = exp32(load(densities, (t, c)) - peak)
                store(densities, (t, c), share)
                masses += share
            mass = total(masses)
            log_likelihood += peak + log32(mass)
            # Dividing the terms by the mass gives the same product as dividing the densities, and they are fewer.
            for w in range(width):
                terms[t, w] /= mass
        _product(terms.T, densities[:n], recent, width, lanes, True)
        # Float32 sums would lose precision over many frames, so every 16 blocks they move into float64.
        if start // BLOCK % 16 == 15 or start + n == len(frames):
            for w in range(width):
                for c in range(components):
                    sums[w, c] += recent[w, c]
                    recent[w, c] = 0
    return sums, log_likelihood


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
    # Frames run along the lanes, so each lane ranks one frame's components, without a branch.
    terms, densities, keys = aligned((width, BLOCK)), aligned((components + 3, BLOCK)), aligned((5, BLOCK))
    by_component = np.zeros((components + 3, width), np.float32)
    for c in range(components):
        for w in range(width):
            by_component[c, w] = coefficients[w, c]
    bits, index_mask = keys.view(np.int32), 1
    while index_mask < components - 1:
        index_mask = 2 * index_mask + 1
    for start in range(0, len(frames), BLOCK):
        n = min(BLOCK, len(frames) - start)
        _expand(frames[start : start + n], terms.T)
        _product(by_component, terms, densities, components, BLOCK, False)
        for k in range(min(count, components)):
            if k % 5 == 0:
                _best_five(densities[:components], index_mask, keys)
            for t in range(n):
                component = min(bits[k % 5, t] & index_mask, components - 1)  # NaN could give any index.
                if k == 0 or densities[component, t] >= log_posteriors[start + t, 0] - beam:
                    chosen[start + t, k], log_posteriors[start + t, k] = component, densities[component, t]
                densities[component, t] = _NEVER
    for t in range(len(frames)):
        top, mass = log_posteriors[t, 0], np.float32(0)
        for k in range(count):
            mass += exp32(log_posteriors[t, k] - top)
        log_likelihoods[t] = top + log32(mass)
        for k in range(count):
            log_posteriors[t, k] -= log_likelihoods[t]
    return chosen, log_posteriors, log_likelihoods


@inline
def _best_five(densities: Array, index_mask: int, keys: Array) -> None:
    """The five highest keys of each column, in order. A key is a density with its row in the lowest bits."""
    for t in range(0, BLOCK, LANES):
        a = b = c = d = e = spread(_NEVER)
        for row in range(len(densities)):
            key = bits_or(bits_and(load(densities, (row, t)), from_bits(~index_mask)), from_bits(row))
            a, key = larger(a, key), smaller(a, key)
            b, key = larger(b, key), smaller(b, key)
            c, key = larger(c, key), smaller(c, key)
            d, key = larger(d, key), smaller(d, key)
            e = larger(e, key)
        for place, best in enumerate((a, b, c, d, e)):
            store(keys, (place, t), best)


@inline
def _by_component(chosen: Array, log_posteriors: Array, components: int, spare: int) -> tuple[Array, Array, Array]:
    """The frames that chose each component, in groups of four.

    Returns the component of each group [N], and its frames and their log-posteriors [N, 4]. Frame number `spare` fills
    the places that are left over.
    """
    counts = np.zeros(components + 1, np.int64)  # The last entry counts -1, which stands for no component.
    for component in chosen.ravel():
        counts[component] += 1
    fours = (counts[:-1] + 3) // 4
    owners, places = np.repeat(np.arange(components), fours), 4 * (np.cumsum(fours) - fours)
    rows, bases = np.full(4 * len(owners), spare, np.uint32), np.zeros(4 * len(owners), np.float32)
    for t in range(len(chosen)):
        for k in range(chosen.shape[1]):
            component = chosen[t, k]
            if component >= 0:
                rows[places[component]], bases[places[component]] = t, log_posteriors[t, k]
                places[component] += 1
    return owners, rows.reshape(-1, 4), bases.reshape(-1, 4)


@kernel
def ratios(
    frames: Array,
    chosen: Array,
    log_posteriors: Array,
    table: Array,
    speakers: int,
    scales: Array,
    width: tuple[int, ...],
    bins: Array,
    out: Array,
) -> None:
    """Add each frame's log-likelihood ratios for `speakers` speakers to the rows `bins[t, :]` of `out`.

    `table` [C, S / MOST_LANES, W × MOST_LANES] holds the speakers' coefficients less the background's, in units of
    `scales` [C, W in whole lanes]. `width` is any tuple of length W: a length is known when compiling,
    so the dot product unrolls.
    """
    wide_vectors()
    row = whole_lanes(len(width))
    block = max(1, min(len(frames), max(256, 2**17 // speakers)))
    terms, x = aligned((block + 1, max(row, 1 + 2 * frames.shape[1]))), aligned((4 * row,))
    masses = aligned((block + 1, whole_lanes(speakers)))
    for start in range(0, len(frames), block):
        stop = min(start + block, len(frames))
        _expand(frames[start:stop], terms)
        # Visiting a component's frames together reads its part of the table from memory only once.
        owners, fours, bases = _by_component(chosen[start:stop], log_posteriors[start:stop], len(table), block)
        for i in range(len(owners)):
            c, upcoming = owners[i], owners[min(i + 1, len(owners) - 1)]
            for j in range(4):
                for w in range(0, row, LANES):
                    store(x, (j * row + w,), load(terms, (fours[i, j], w)) * load(scales, (c, w)))
            # Four frames share each load, and their sums are independent, so none waits for another.
            t0, t1, t2, t3 = fours[i, 0], fours[i, 1], fours[i, 2], fours[i, 3]
            for s in range(0, speakers, LANES):
                group, lane = s // MOST_LANES, s % MOST_LANES
                e0, e1, e2, e3 = (
                    spread(bases[i, 0]),
                    spread(bases[i, 1]),
                    spread(bases[i, 2]),
                    spread(bases[i, 3]),
                )
                for w in range(len(width)):
                    prefetch(table, (upcoming, group, w * MOST_LANES))
                    coefficient = load(table, (c, group, w * MOST_LANES + lane))
                    e0 += coefficient * x[w]
                    e1 += coefficient * x[row + w]
                    e2 += coefficient * x[2 * row + w]
                    e3 += coefficient * x[3 * row + w]
                _add(masses, (t0, s), exp32(e0))
                _add(masses, (t1, s), exp32(e1))
                _add(masses, (t2, s), exp32(e2))
                _add(masses, (t3, s), exp32(e3))
        for t in range(stop - start):
            for s in range(0, speakers, LANES):
                ratio = log32(load(masses, (t, s)))
                store(masses, (t, s), spread(0))
                for k in range(bins.shape[1]):
                    _add(out, (bins[start + t, k], s), ratio)


@kernel
def chosen_moments(frames: Array, chosen: Array, coefficients: Array, scale: float, out: Array) -> None:
    """Add `scale` times the moments to `out` [C, 1 + 2D], sharing each frame among its `chosen` components.

    `coefficients` is [C, 1 + 2D] too.
    """
    width = out.shape[1]
    terms, shares = np.empty((len(frames), width), np.float32), np.empty(chosen.shape[1], np.float32)
    _expand(frames, terms)
    for t in range(len(frames)):
        count, top, mass = 0, np.float32(_NEVER), np.float32(0)
        while count < len(shares) and chosen[t, count] >= 0:
            c, density = chosen[t, count], np.float32(0)
            for w in range(width):
                density += terms[t, w] * coefficients[c, w]
            shares[count], top = density, max(top, density)
            count += 1
        for k in range(count):
            shares[k] = exp32(shares[k] - top)
            mass += shares[k]
        for k in range(count):
            c, share = chosen[t, k], np.float32(scale) * shares[k] / mass
            for w in range(width):
                out[c, w] += share * terms[t, w]
