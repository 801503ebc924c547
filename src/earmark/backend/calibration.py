"""How high a stranger's best score gets, as a function of quality measures. `fitting` finds the coefficients."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array
from earmark.backend.decision import Decision

RATES = 0.01, 0.1  # the shares of strangers' clips that pass the two fitted thresholds
SIZE, SIMPLE = 2, 4  # The tail's scale depends on the first two terms, and the log-odds on the first four.


@dataclass(frozen=True, eq=False)
class Quality:
    """The quality measures of one decision: what moves a stranger's best score among `size` speakers.

    `enrolled_seconds` and `channel_similarity` are those of the best candidate. `cohort` holds the clip's scores
    against the other speakers, which a shared room, line or accent lifts.
    """

    size: int
    seconds: float
    noisiness: float
    enrolled_seconds: float
    channel_similarity: float
    cohort: Array

    def terms(self) -> Array:
        """The values on which the calibration is linear."""
        count, size, duration = len(self.cohort), np.sqrt(np.log(self.size + 0.5)), 1 / np.sqrt(self.seconds + 0.5)
        mean = self.cohort.sum() / max(count, 1)
        nearest = np.sort(self.cohort)[-(1 + count // 6) :].sum() / (1 + count // 6)
        few, many = count / (count + 2), count / (count + 10)
        cohort = [few, few * mean, many, many * mean, many * nearest, many * duration, many * self.noisiness]
        channel = (1 - few) ** 2 * np.clip(self.channel_similarity, 0, 0.35)
        return np.array([1, size, duration, self.noisiness, *cohort, channel, 1 / np.sqrt(self.enrolled_seconds + 1)])


@dataclass(frozen=True, eq=False)
class Calibration:
    """Coefficients on the terms of `Quality`."""

    threshold: Array
    gap: Array
    slope: Array
    intercept: Array

    def __call__(self, scores: Array, facts: Array, own_gap: float = np.inf) -> Decision:
        """A gallery's `own_gap` between the two thresholds counts only where it makes names rarer."""
        margins, simple = scores - facts @ self.threshold, facts[:SIMPLE]
        # A Gumbel tail through both thresholds: beyond them it is heavier than the truth, so errs on the safe side.
        strict, loose = np.log(-np.log1p(-np.array(RATES)))
        gap = float(facts[:SIZE] @ self.gap)
        hazard = strict - margins * (loose - strict) / np.maximum(np.where(margins < 0, min(gap, own_gap), gap), 0.2)
        log_odds = margins * max(simple @ self.slope, 0.2) + simple @ self.intercept
        return Decision(margins, -np.expm1(-np.exp(np.minimum(hazard, 5))), log_odds)
