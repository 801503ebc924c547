"""Maximum-likelihood training of a GMM by expectation-maximisation (EM), growing it by splitting components."""

import logging
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add

import numpy as np

from earmark.arrays import Array
from earmark.gaussian import kernels
from earmark.gaussian.mixture import Mixture, Statistics
from earmark.parallel import Pool

log = logging.getLogger("earmark")

VARIANCE_FLOOR = 0.01  # No variance falls below this share of the data's own.
MIN_OCCUPANCY = 2.0  # A component with fewer frames than this is moved to where the data is.
ENOUGH_FRAMES = 2000  # More frames for each component would barely change a pass that is not the last.


def accumulate(mixture: Mixture, frames: Array) -> Statistics:
    """The E step: the Baum-Welch statistics of `frames` [T, D] under `mixture`."""
    moments, log_likelihood = kernels.moments(np.ascontiguousarray(frames, np.float32), mixture.coefficients)
    return Statistics(moments.T, log_likelihood)


def maximise(statistics: Statistics, floor: Array | float) -> Mixture:
    """The M step: the likeliest GMM for `statistics` that has no variance below `floor`.

    A component with almost no frames is dropped, and one of the heaviest is split to take its place.
    """
    kept = statistics.zeroth >= min(MIN_OCCUPANCY, statistics.zeroth.max())
    counts = statistics.zeroth[kept]
    means = statistics.first[kept] / counts[:, None]
    variances = np.maximum(statistics.second[kept] / counts[:, None] - means**2, floor)
    return split(Mixture(counts / counts.sum(), means, variances), len(kept))


def split(mixture: Mixture, size: int) -> Mixture:
    """The GMM grown to `size` components, by splitting the heaviest into two with means a little apart."""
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
    """A GMM of `size` components, trained by EM on `shards` of frames [T, D], which may be kept by `pool`.

    Training starts from one Gaussian and doubles the number every three passes, so the result depends on no random
    choice of frames. Then come `passes` passes at the full size. Where frames are ample, each pass but the last reads a
    different, evenly spread share of them. `floor` is the variance floor as a share of the data's variance, and `stage`
    names the progress bar. Each pass logs its log-likelihood at debug level.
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
        stride = 1 if n == len(schedule) else 1 + int(overall.zeroth[0]) // (ENOUGH_FRAMES * max(components, 32))
        statistics = total(partial(_sampled, split(mixture, components), n, stride))
        objective = statistics.log_likelihood / statistics.zeroth.sum()
        log.debug(
            "EM pass %d of %d, %d components: log-likelihood %.4f a frame", n, len(schedule), components, objective
        )
        mixture = maximise(statistics, least)
    return mixture


def _sampled(mixture: Mixture, start: int, stride: int, frames: Array) -> Statistics:
    return accumulate(mixture, frames[start % min(stride, len(frames) or 1) :: stride])


def _overall(frames: Array) -> Statistics:
    sums = [[len(frames)], frames.sum(0, dtype=float), np.einsum("td,td->d", frames, frames, dtype=float)]
    return Statistics(np.concatenate(sums)[None])
