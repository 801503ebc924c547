"""The weights that sum the subsystems' terms to one score, set by the MCE trainer."""

import numpy as np

from earmark.arrays import Array
from earmark.mce import Loss, SoftRivals, descend
from earmark.methods.class_weights import FreeRule

_LOSS = Loss(SoftRivals(eta=4), gamma=2)
_BATCHES = 60


def train_weights(terms: Array, labels: Array, start: Array, reach: float) -> Array:
    """From held-out `terms` [N, M + 1, S]. No weight's logarithm moves from `start` by more than about `reach`."""
    rule = FreeRule(terms, np.zeros(terms.shape[:2], np.float32))
    parameters = rule.initial(*terms.shape[1:])
    parameters["shared"] += np.log(start / stranger_spread(terms, labels, start) + 1e-30)[:, None]
    passes = -(-_BATCHES * 256 // len(labels))
    trained = descend(
        rule, parameters, labels, _LOSS, steps={"shared": 2 * reach / _BATCHES}, passes=min(passes, _BATCHES)
    )
    return np.asarray(np.exp(trained["shared"][:, 0]) * (start > 0))


def stranger_spread(terms: Array, labels: Array, weights: Array) -> float:
    """The standard deviation of scores against other speakers than the right one."""
    return float((weights @ terms)[labels[:, None] != np.arange(terms.shape[2])].std())
