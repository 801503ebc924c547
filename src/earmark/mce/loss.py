"""A smooth count of errors. Scores are [B examples, S speakers]; -inf takes a speaker out of a contest."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array


def softmax(values: Array, axis: int = -1) -> Array:
    shifted = values - values.max(axis, keepdims=True)
    # Shares below e^-60 count for nothing, and as denormals would slow every product they enter.
    shares: Array = np.exp(np.maximum(shifted, -60, out=shifted), out=shifted)
    shares /= shares.sum(axis, keepdims=True)
    return shares


@dataclass(frozen=True)
class SoftRivals:
    """Suh and Kim: log(mean exp(η g)) / η over all rivals."""

    eta: float

    def __call__(self, rivals: Array) -> tuple[Array, Array]:
        shares = softmax(self.eta * rivals)
        count = np.isfinite(rivals).sum(1)
        return rivals.max(1) - np.log(shares.max(1) * count) / self.eta, shares


@dataclass(frozen=True)
class BestRivals:
    """Wang and Fan: the mean score of the best few rivals."""

    count: int = 5

    def __call__(self, rivals: Array) -> tuple[Array, Array]:
        best = np.zeros(rivals.shape, bool)
        np.put_along_axis(best, np.argsort(-rivals, axis=1)[:, : self.count], True, axis=1)
        best &= np.isfinite(rivals)
        shares = best / best.sum(1, keepdims=True)
        return (np.where(best, rivals, 0) * shares).sum(1), shares


@dataclass(frozen=True)
class Loss:
    """sigmoid(γ d - θ), where d is the rivals' score less the true speaker's."""

    rivals: SoftRivals | BestRivals
    gamma: float
    theta: float = 0.0

    def __call__(self, scores: Array, labels: Array) -> tuple[float, Array]:
        """The mean loss, and its gradient with respect to `scores`."""
        truth = np.arange(len(scores)), labels
        rivals = scores.copy()
        rivals[truth] = -np.inf
        rival_score, gradient = self.rivals(rivals)
        gradient[truth] = -1
        loss = (1 + np.tanh((self.gamma * (rival_score - scores[truth]) - self.theta) / 2)) / 2
        return float(loss.mean()), gradient * (self.gamma * loss * (1 - loss) / len(scores))[:, None]
