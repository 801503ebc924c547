"""Generalised probabilistic descent (GPD) on the MCE loss, with Adam's step sizes."""

import logging
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.mce.loss import Loss
from earmark.parallel import one_blas_thread

log = logging.getLogger("earmark")

Backward = Callable[[Array], Arrays]
"""The backward pass: from the gradient with respect to the scores [B, S] to that with respect to each parameter."""


class Discriminant(Protocol):
    """The discriminant functions of all speakers, on a fixed set of training examples."""

    def __call__(self, parameters: Arrays, batch: Array) -> tuple[Array, Backward]:
        """The scores [B, S] of the examples numbered in `batch`, and the backward pass for those scores."""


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
    """A copy of `parameters`, trained to lower `loss` on examples whose true speakers are `labels`.

    This is the update of Suh and Kim's equation 13, with Adam on shuffled batches in place of steepest descent. Only
    the parameters named in `steps` change, each from its own step size, which falls linearly to zero. Each pass logs
    its mean loss at debug level.
    """
    parameters = {name: value.copy() for name, value in parameters.items()}
    if len(np.unique(labels)) < 2:
        return parameters
    rng = np.random.default_rng(0)
    sections = -(-len(labels) // batch_size)
    batches = [batch for _ in range(passes) for batch in np.array_split(rng.permutation(len(labels)), sections)]
    mean = {name: np.zeros_like(parameters[name]) for name in steps}
    square = {name: np.zeros_like(parameters[name]) for name in steps}
    losses = []
    with one_blas_thread():
        for n, batch in enumerate(batches, 1):
            scores, backward = discriminant(parameters, batch)
            value, slopes = loss(scores, labels[batch])
            gradients = backward(slopes)
            losses.append(value)
            if n % sections == 0:
                log.debug("MCE pass %d of %d: loss %.4f", n // sections, passes, np.mean(losses[-sections:]))
            # The second and third factors are Adam's corrections for the bias of its two running means.
            scale = (1 - (n - 1) / len(batches)) * (1 - 0.999**n) ** 0.5 / (1 - 0.9**n)
            for name, step in steps.items():
                mean[name] += 0.1 * (gradients[name] - mean[name])
                square[name] += 0.001 * (gradients[name] ** 2 - square[name])
                parameters[name] -= step * scale * mean[name] / (np.sqrt(square[name]) + 1e-8)
    return parameters
