"""The MCE loss, which is a smooth count of errors.

Scores are [B examples, S speakers]. A score of -inf keeps that speaker from competing for that example.
"""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array


def softmax(values: Array, axis: int = -1) -> Array:
    """The softmax along `axis`. Unlike SciPy's it gives no denormal numbers, and costs no import."""
    shifted = values - values.max(axis, keepdims=True)
    # Shares below e^-60 count for nothing, and as denormals would slow every product they enter.
    shares: Array = np.exp(np.maximum(shifted, -60, out=shifted), out=shifted)
    shares /= shares.sum(axis, keepdims=True)
    return shares


@dataclass(frozen=True)
class SoftRivals:
    """The competitors' score as a soft maximum, log(mean exp(η g)) / η (Suh and Kim, 2014, equation 10).

    A call returns that score [B] and its gradient [B, S] (equation 16).
    """

    eta: float

    def __call__(self, rivals: Array) -> tuple[Array, Array]:
        shares = softmax(self.eta * rivals)
        count = np.isfinite(rivals).sum(1)
        return rivals.max(1) - np.log(shares.max(1) * count) / self.eta, shares


@dataclass(frozen=True)
class BestRivals:
    """The competitors' score as the mean of the best `count` (Wang and Fan, 2002, section 2.2).

    A call returns that score [B] and its gradient [B, S].
    """

    count: int = 5

    def __call__(self, rivals: Array) -> tuple[Array, Array]:
        best = np.zeros(rivals.shape, bool)
        np.put_along_axis(best, np.argsort(-rivals, axis=1)[:, : self.count], True, axis=1)
        best &= np.isfinite(rivals)
        shares = best / best.sum(1, keepdims=True)
        return (np.where(best, rivals, 0) * shares).sum(1), shares


@dataclass(frozen=True)
class Loss:
    """The MCE loss, sigmoid(γ d - θ) (Suh and Kim, 2014, equation 11; Wang and Fan, 2002, section 2.2, add θ).

    The misclassification measure d is the competitors' score less the true speaker's (Suh and Kim, equation 9).
    """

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
