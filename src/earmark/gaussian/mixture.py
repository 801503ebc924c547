"""A mixture and its sufficient statistics. Shapes: T frames, C components, D dimensions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from earmark.arrays import Array, Arrays


def expand(frames: Array) -> Array:
    """[T, D] → [T, 1 + 2D] as (1, x, x²), on which every log-density is linear."""
    frames = np.asarray(frames, np.float32)
    return np.hstack([np.ones((len(frames), 1), np.float32), frames, frames * frames])


@dataclass(frozen=True, eq=False)
class Statistics:
    """Posterior-weighted sums of (1, x, x²), as float64 [..., C, 1 + 2D], and the frames' log-likelihood."""

    moments: Array
    log_likelihood: float = 0.0

    @property
    def zeroth(self) -> Array:
        return self.moments[..., 0]

    @property
    def first(self) -> Array:
        return self.moments[..., 1 : 1 + self.moments.shape[-1] // 2]

    @property
    def second(self) -> Array:
        return self.moments[..., 1 + self.moments.shape[-1] // 2 :]

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.moments + other.moments, self.log_likelihood + other.log_likelihood)

    def __sub__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.moments - other.moments, self.log_likelihood - other.log_likelihood)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Weights [..., C], means and variances [..., C, D]. A leading axis makes it one mixture a speaker."""

    weights: Array
    means: Array
    variances: Array

    @property
    def size(self) -> int:
        return int(self.weights.shape[-1])

    @cached_property
    def coefficients(self) -> Array:
        """Float32 [..., 1 + 2D, C]: `expand(frames) @ coefficients` is log(weight × density)."""
        precisions = 1 / np.asarray(self.variances, np.float64)
        linear = self.means * precisions
        normaliser = (np.log(2 * np.pi / precisions) + self.means * linear).sum(-1)
        constant = np.log(self.weights) - normaliser / 2
        columns = np.concatenate([constant[..., None], linear, -precisions / 2], axis=-1)
        return np.ascontiguousarray(columns.swapaxes(-1, -2), np.float32)

    def adapted(self, statistics: Statistics, relevance: float = 16.0) -> "Mixture":
        """MAP adaptation of the means (Reynolds, Quatieri and Dunn, 2000)."""
        means = (statistics.first + relevance * self.means) / (statistics.zeroth[..., None] + relevance)
        return Mixture(self.weights, means, self.variances)

    def arrays(self) -> Arrays:
        return {"weights": self.weights, "means": self.means, "variances": self.variances}

    @classmethod
    def stack(cls, mixtures: "list[Mixture]") -> Self:
        return cls(*(np.stack(parts) for parts in zip(*(m.arrays().values() for m in mixtures), strict=True)))
