"""Fusion and calibration, for one method in one band."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from earmark.arrays import Array
from earmark.backend.calibration import Calibration, Quality, tail_position, tail_rate
from earmark.backend.decision import Decision

NO_CORRECTION = np.array([1.0, 0.0])

_FITTED_RATES = np.array([0.25, 0.03])  # Beyond these, a gallery's own trials are too few to count.


@dataclass(frozen=True, eq=False)
class Backend:
    """The step from raw scores to a decision. `weights` holds, by subsystem, a weight for each term of its score.

    A large gallery corrects the calibration by what it sees of its own speakers. `identifying` and `verifying` are
    each a factor and a shift for a score's position in the strangers' tail.
    """

    weights: Mapping[str, Array]
    calibration: Calibration
    identifying: Array = field(default_factory=NO_CORRECTION.copy)
    verifying: Array = field(default_factory=NO_CORRECTION.copy)

    def fuse(self, raw: Mapping[str, Array]) -> Array:
        """The score [N, S] of each clip and speaker, under this back end's weights."""
        return fuse(self.weights, raw)

    def positions(self, scores: Array, quality: Quality) -> Array:
        """How far fused scores lie above the uncorrected threshold, in units of the tail's scale."""
        threshold, scale = self.calibration.tail(quality.terms())
        return np.asarray((scores - threshold) / scale)

    def decide(self, scores: Array, quality: Quality) -> Decision:
        """The decision on one clip's fused scores [S]."""
        terms, (factor, shift) = quality.terms(), self.verifying if quality.size == 1 else self.identifying
        threshold, scale = self.calibration.tail(terms)
        margins = factor * (scores - threshold) + shift * scale
        return Decision(margins, tail_rate(margins / scale), self.calibration.log_odds(margins, terms))


def fuse(weights: Mapping[str, Array], raw: Mapping[str, Array]) -> Array:
    """One score [N, S] for each clip and speaker, from each subsystem's raw scores [N, M, S]."""
    return np.asarray(sum(own @ raw[name] for name, own in weights.items()))


def correction(positions: Array, trust: float) -> Array:
    """The factor and shift that move strangers' observed `positions` to where they belong.

    It raises the threshold all the way, and lowers it only `trust` of the way, because a wrong name is the worse error.
    """
    expected, observed = tail_position(_FITTED_RATES), np.quantile(positions, 1 - _FITTED_RATES)
    observed = np.maximum(observed, expected + trust * (observed - expected))
    factor = (expected[1] - expected[0]) / (observed[1] - observed[0])
    return np.array([factor, expected[1] - factor * observed[1]])
