"""Within-class covariance normalisation (WCCN; Hatch, Kajarekar and Stolcke, 2006) of embeddings."""

from collections.abc import Sequence

import numpy as np

from earmark.arrays import Array, unit

_MOST_CLIPS = 20  # A speaker with more clips counts as if they had this many.


def within_covariance(speakers: Sequence[Array]) -> Array:
    """The covariance of unit embeddings about their speaker's mean, from each speaker's embeddings."""
    residuals = [unit(embeddings) - unit(embeddings).mean(0) for embeddings in speakers]
    weighted = np.concatenate([own * min(1, _MOST_CLIPS / len(own)) ** 0.5 for own in residuals])
    return np.asarray(weighted.T @ weighted / sum(min(len(own), _MOST_CLIPS) for own in residuals), np.float32)


def whitening(covariance: Array, shrinkage: float) -> Array:
    """The matrix that whitens `covariance`, once `shrinkage` times its mean variance is added in every direction."""
    ridge = (shrinkage * np.trace(covariance) / len(covariance) + 1e-9) * np.eye(len(covariance))
    return np.linalg.cholesky(np.linalg.inv(covariance + ridge)).astype(np.float32)
