"""Maximum-likelihood training: accumulate statistics, update, split, repeat."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add

import numpy as np

from earmark.arrays import Array
from earmark.gaussian import kernels
from earmark.gaussian.mixture import Mixture, Statistics
from earmark.parallel import Pool

VARIANCE_FLOOR = 0.01  # as a share of the data's own variance
STARVED = 2.0  # frames; a component with fewer is moved to where the data is
AMPLE = 2000  # frames a component; more would barely change a pass that is not the last


def accumulate(mixture: Mixture, frames: Array) -> Statistics:
    moments, log_likelihood = kernels.moments(np.ascontiguousarray(frames, np.float32), mixture.coefficients)
    return Statistics(moments.T, log_likelihood)


def maximise(statistics: Statistics, floor: Array | float) -> Mixture:
    """The M step. Starved components are replaced by halves of the heaviest ones."""
    fed = statistics.zeroth >= min(STARVED, statistics.zeroth.max())
    counts = statistics.zeroth[fed]
    means = statistics.first[fed] / counts[:, None]
    variances = np.maximum(statistics.second[fed] / counts[:, None] - means**2, floor)
    return split(Mixture(counts / counts.sum(), means, variances), len(fed))


def split(mixture: Mixture, size: int) -> Mixture:
    """Grow to `size` components by halving the heaviest."""
    while mixture.size < size:
        heaviest = np.argsort(-mixture.weights, kind="stable")[: size - mixture.size]
        weights, means, variances = mixture.weights.copy(), mixture.means.copy(), mixture.variances
        directions = np.random.default_rng(mixture.size).choice([-1, 1], means[heaviest].shape)
        step = 0.3 * directions * np.sqrt(variances[heaviest])
        weights[heaviest] /= 2
        means[heaviest] -= step
        mixture = Mixture(
            np.concatenate([weights, weights[heaviest]]),
            np.concatenate([means, means[heaviest] + 2 * step]),
            np.concatenate([variances, variances[heaviest]]),
        )
    return mixture


def train(
    shards: Sequence[Array],
    size: int,
    pool: Pool | None = None,
    *,
    passes: int = 10,
    floor: float = VARIANCE_FLOOR,
    stage: str = "",
) -> Mixture:
    """Fit `size` components to `shards` of frames [T, D], which may be kept by `pool`.

    Starts from one Gaussian and doubles, so the result depends on no random choice of frames.
    Where frames are ample, each pass but the last reads a different, evenly spread share of them.
    """
    pool = pool or Pool(1)

    def total(function: Callable[[Array], Statistics]) -> Statistics:
        return reduce(add, pool.map(function, shards))

    overall = total(_overall)
    mixture = maximise(overall, 1e-6)
    least = floor * mixture.variances[0]
    growing = [2**n for n in range(1, (size - 1).bit_length()) for _ in range(3)]
    schedule = growing + [size] * passes
    for n, components in enumerate(pool.track(schedule, len(schedule), stage), 1):
        stride = 1 if n == len(schedule) else 1 + int(overall.zeroth[0]) // (AMPLE * max(components, 32))
        mixture = maximise(total(partial(_sampled, split(mixture, components), n, stride)), least)
    return mixture


def _sampled(mixture: Mixture, start: int, stride: int, frames: Array) -> Statistics:
    return accumulate(mixture, frames[start % min(stride, len(frames) or 1) :: stride])


def _overall(frames: Array) -> Statistics:
    sums = [[len(frames)], frames.sum(0, dtype=float), np.einsum("td,td->d", frames, frames, dtype=float)]
    return Statistics(np.concatenate(sums)[None])
