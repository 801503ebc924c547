"""Score weighting by acoustic class, as discriminant functions for MCE training.

`scores` [N, M, S] holds, for N examples, each of M classes' summed frame scores under each of S speakers,
divided by the example's frame count; `shares` [N, M] is each class's share of the frames.
"""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.mce import Backward, softmax


@dataclass(frozen=True, eq=False)
class PaperRule:
    """The discriminant functions of Suh and Kim (2014, equations 7 and 8).

    Each speaker's weights are non-negative and sum to 1, because they are the softmax of the parameters (equation 18).
    """

    scores: Array
    shares: Array

    @staticmethod
    def initial(classes: int, speakers: int) -> Arrays:
        """The parameters that give equal weights."""
        return {"own": np.zeros((classes, speakers), np.float32)}

    @staticmethod
    def linear(parameters: Arrays) -> tuple[Array, Array]:
        """The weights and biases [M, S]. The weights are multiplied by M, so equal ones give the plain mean score."""
        weights = softmax(parameters["own"], axis=0)
        return weights * len(weights), np.zeros_like(weights)

    def __call__(self, parameters: Arrays, batch: Array) -> tuple[Array, Backward]:
        weights, scores = self.linear(parameters)[0], self.scores[batch]
        totals = np.einsum("nms,ms->ns", scores, weights)

        def backward(gradient: Array) -> Arrays:
            direct = np.einsum("nms,ns->ms", scores, gradient)
            return {"own": weights * (direct - (gradient * totals).sum(0) / len(weights))}

        return totals, backward


@dataclass(frozen=True, eq=False)
class FreeRule:
    """The discriminant functions of `dsw-plus`, whose weights need not sum to 1.

    A weight is a factor that all speakers share times the speaker's own, and each speaker has a bias for each class.
    """

    scores: Array
    shares: Array

    @staticmethod
    def initial(classes: int, speakers: int) -> Arrays:
        """The parameters that give weights of 1 and no bias."""
        own = np.zeros((classes, speakers), np.float32)
        return {"shared": np.zeros((classes, 1), np.float32), "own": own, "bias": own.copy()}

    @staticmethod
    def linear(parameters: Arrays) -> tuple[Array, Array]:
        """The weights and biases [M, S]."""
        return np.exp(parameters["shared"] + parameters["own"]), parameters["bias"]

    def __call__(self, parameters: Arrays, batch: Array) -> tuple[Array, Backward]:
        (weights, bias), scores, shares = self.linear(parameters), self.scores[batch], self.shares[batch]

        def backward(gradient: Array) -> Arrays:
            own = weights * np.einsum("nms,ns->ms", scores, gradient)
            return {"shared": own.sum(1, keepdims=True), "own": own, "bias": shares.T @ gradient}

        return np.einsum("nms,ms->ns", scores, weights) + shares @ bias, backward
