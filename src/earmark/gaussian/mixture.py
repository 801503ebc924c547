"""A GMM and its sufficient statistics. Shapes: T frames, C components, D dimensions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from earmark.arrays import Array, Arrays


def expand(frames: Array) -> Array:
    """Each frame x as (1, x, x²), [T, 1 + 2D]. The log-density of a diagonal Gaussian is linear in these terms."""
    frames = np.asarray(frames, np.float32)
    return np.hstack([np.ones((len(frames), 1), np.float32), frames, frames * frames])


@dataclass(frozen=True, eq=False)
class Statistics:
    """The Baum-Welch statistics of some frames under a GMM, and the frames' total log-likelihood.

    `moments` [..., C, 1 + 2D] holds the sums of (1, x, x²), weighted by each component's posterior. The statistics of
    two sets of frames add, and subtracting takes a set out again.
    """

    moments: Array
    log_likelihood: float = 0.0

    @property
    def zeroth(self) -> Array:
        """The zeroth-order statistics [..., C]: each component's occupancy, in frames."""
        return self.moments[..., 0]

    @property
    def first(self) -> Array:
        """The first-order statistics [..., C, D]: the weighted sums of the frames."""
        return self.moments[..., 1 : 1 + self.moments.shape[-1] // 2]

    @property
    def second(self) -> Array:
        """The second-order statistics [..., C, D]: the weighted sums of the squared frames."""
        return self.moments[..., 1 + self.moments.shape[-1] // 2 :]

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.moments + other.moments, self.log_likelihood + other.log_likelihood)

    def __sub__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.moments - other.moments, self.log_likelihood - other.log_likelihood)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A GMM with diagonal covariances: weights [..., C], and means and variances [..., C, D].

    With a leading axis it holds one GMM for each speaker.
    """

    weights: Array
    means: Array
    variances: Array

    @property
    def size(self) -> int:
        """The number of components."""
        return int(self.weights.shape[-1])

    @cached_property
    def coefficients(self) -> Array:
        """The float32 matrix [..., 1 + 2D, C] for which `expand(frames) @ coefficients` is log(weight × density)."""
        precisions = 1 / np.asarray(self.variances, np.float64)
        linear = self.means * precisions
        normaliser = (np.log(2 * np.pi / precisions) + self.means * linear).sum(-1)
        constant = np.log(self.weights) - normaliser / 2
        columns = np.concatenate([constant[..., None], linear, -precisions / 2], axis=-1)
        return np.ascontiguousarray(columns.swapaxes(-1, -2), np.float32)

    def adapted(self, statistics: Statistics, relevance: float = 16.0) -> "Mixture":
        """This GMM with its means adapted to `statistics` by MAP (Reynolds, Quatieri and Dunn, 2000).

        The `relevance` factor is the number of frames that each of the present means counts for.
        """
        means = (statistics.first + relevance * self.means) / (statistics.zeroth[..., None] + relevance)
        return Mixture(self.weights, means, self.variances)

    def arrays(self) -> Arrays:
        """The parameters by name, as the constructor takes them."""
        return {"weights": self.weights, "means": self.means, "variances": self.variances}

    @classmethod
    def stack(cls, mixtures: "list[Mixture]") -> Self:
        """GMMs of one size as a single `Mixture` with a leading axis."""
        return cls(*(np.stack(parts) for parts in zip(*(m.arrays().values() for m in mixtures), strict=True)))
