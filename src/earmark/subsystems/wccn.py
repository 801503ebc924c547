"""Within-class covariance normalisation (WCCN; Hatch, Kajarekar and Stolcke, 2006) of embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from earmark.arrays import Array, unit

_SHRINKAGE = 0.5  # towards no whitening, in units of the mean within-speaker variance
_BETWEEN = 0.2  # This damps the broad directions (sex, age, language) along which strangers resemble each other.


@dataclass(frozen=True, eq=False)
class Wccn:
    """The mean of unit embeddings, and their covariance within and between speakers."""

    centre: Array
    within: Array
    between: Array

    @classmethod
    def train(cls, speakers: Sequence[Array]) -> Self:
        """From each speaker's embeddings."""
        speakers = [unit(embeddings) for embeddings in speakers]
        means = np.array([embeddings.mean(0) for embeddings in speakers])
        residuals = np.concatenate([embeddings - mean for embeddings, mean in zip(speakers, means, strict=True)])
        spread = means - means.mean(0)
        return cls(means.mean(0), residuals.T @ residuals / len(residuals), spread.T @ spread / len(spread))

    def toward(self, other: "Wccn", share: float) -> "Wccn":
        """The interpolation that goes `share` of the way to `other`."""
        pairs = (self.centre, other.centre), (self.within, other.within), (self.between, other.between)
        return Wccn(*(mine + share * (theirs - mine) for mine, theirs in pairs))

    def project(self, embeddings: Array) -> tuple[Array, Array]:
        """Whitened unit vectors, and for each the inverse spread of its cosines to strangers, for S-norm."""
        whitening, strangers = self._transforms
        vectors = unit((unit(embeddings) - self.centre) @ whitening)
        return vectors, (np.einsum("...d,...d", vectors @ strangers, vectors) + 1e-6) ** -0.5

    @cached_property
    def _transforms(self) -> tuple[Array, Array]:
        identity = np.eye(len(self.centre), dtype=np.float32)
        spread = self.within + _BETWEEN * self.between
        spread += (_SHRINKAGE * np.trace(spread) / len(identity) + 1e-9) * identity
        whitening = np.linalg.cholesky(np.linalg.inv(spread))
        between = whitening.T @ self.between @ whitening
        return whitening, between / (np.trace(between) + 1e-9)
