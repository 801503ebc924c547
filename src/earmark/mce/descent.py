"""Generalised probabilistic descent, with Adam's step sizes."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.mce.loss import Loss
from earmark.parallel import one_blas_thread

Backward = Callable[[Array], Arrays]


class Discriminant(Protocol):
    def __call__(self, parameters: Arrays, batch: Array) -> tuple[Array, Backward]:
        """Scores [B, S] for the examples numbered `batch`, and the way from their gradient to the parameters'."""


def descend(
    discriminant: Discriminant,
    parameters: Arrays,
    labels: Array,
    loss: Loss,
    *,
    steps: Mapping[str, float],
    passes: int,
    batch_size: int = 256,
) -> Arrays:
    """Train the parameters named in `steps`, each from its own step size, which falls linearly to zero."""
    parameters = {name: value.copy() for name, value in parameters.items()}
    if len(np.unique(labels)) < 2:
        return parameters
    rng = np.random.default_rng(0)
    sections = -(-len(labels) // batch_size)
    batches = [batch for _ in range(passes) for batch in np.array_split(rng.permutation(len(labels)), sections)]
    mean = {name: np.zeros_like(parameters[name]) for name in steps}
    square = {name: np.zeros_like(parameters[name]) for name in steps}
    with one_blas_thread():
        for n, batch in enumerate(batches, 1):
            scores, backward = discriminant(parameters, batch)
            gradients = backward(loss(scores, labels[batch])[1])
            scale = (1 - (n - 1) / len(batches)) * (1 - 0.999**n) ** 0.5 / (1 - 0.9**n)
            for name, step in steps.items():
                mean[name] += 0.1 * (gradients[name] - mean[name])
                square[name] += 0.001 * (gradients[name] ** 2 - square[name])
                parameters[name] -= step * scale * mean[name] / (np.sqrt(square[name]) + 1e-8)
    return parameters
