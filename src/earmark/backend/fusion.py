"""Weights for the terms of a subsystem's score, trained for minimum classification error (MCE)."""

import numpy as np

from earmark.arrays import Array
from earmark.mce import Loss, SoftRivals, descend
from earmark.methods.class_weights import FreeRule

_LOSS = Loss(SoftRivals(eta=4), gamma=2)
_BATCHES, _BATCH_SIZE = 60, 256
_REACH = 0.5  # No weight's logarithm moves by much more than this.


def train_weights(terms: Array, labels: Array) -> Array:
    """Weights [M] with a mean of 1, from the held-out `terms` [N, M, S] of clips whose speakers are `labels`.

    This is Suh and Kim's weighting by acoustic class, with weights that all speakers share.
    """
    rule, scores = FreeRule(terms, np.zeros(terms.shape[:2], np.float32)), terms.sum(1)
    parameters = rule.initial(*terms.shape[1:])
    parameters["shared"] -= np.log(scores[labels[:, None] != np.arange(terms.shape[2])].std())
    passes = min(_BATCHES, -(-_BATCHES * _BATCH_SIZE // len(labels)))
    trained = descend(rule, parameters, labels, _LOSS, steps={"shared": 2 * _REACH / _BATCHES}, passes=passes)
    weights = np.exp(trained["shared"][:, 0])
    return np.asarray(weights / weights.mean())
