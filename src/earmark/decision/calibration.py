"""How high a stranger's best score gets, given the gallery and the clip. `fitting` finds the coefficients."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array
from earmark.errors import UsageError
from earmark.mce import softmax

FALSE_ACCEPT = 0.01
RATES = 0.01, 0.1  # the shares of strangers' clips that pass the two fitted thresholds
SIZE, SIMPLE = 2, 4  # how many of the circumstances the gap between those, and the odds, depend on


def require_rate(rate: float) -> float:
    if not 0 < rate < 1:
        raise UsageError(f"false-accept is a share above 0 and below 1, such as 0.01 for 1 %; not {rate:g}")
    return rate


def circumstances(
    *, size: int, seconds: float, noisiness: float, enrolled: float, likeness: float, others: Array
) -> Array:
    """What moves a stranger's best score among `size` speakers.

    `enrolled` is the candidate's seconds of speech, and `likeness` the cosine of their channel to the clip's.
    `others` are the clip's scores against other speakers: a shared room, line or accent lifts them all.
    """
    count, reach, brevity = len(others), np.sqrt(np.log(size + 0.5)), 1 / np.sqrt(seconds + 0.5)
    level = others.sum() / max(count, 1)
    nearest = np.sort(others)[-(1 + count // 6) :].sum() / (1 + count // 6)
    few, many = count / (count + 2), count / (count + 10)  # how far a mean, and an upper tail, can be trusted
    same_room = np.clip(likeness, 0, 0.35)  # more likeness than a shared room gives comes from the voice
    simple = [1, reach, brevity, noisiness]
    crowd = [few, few * level, many, many * level, many * nearest, many * brevity, many * noisiness]
    return np.array([*simple, *crowd, (1 - few) ** 2 * same_room, 1 / np.sqrt(enrolled + 1)])


@dataclass(frozen=True, eq=False)
class Verdict:
    """For each speaker: `scores`, zero at the default threshold; `rates`, the share of strangers' clips whose
    best score would be as high; and `log_odds` against a stranger, who is as likely as all the speakers together.
    """

    scores: Array
    rates: Array
    log_odds: Array

    @property
    def best(self) -> int:
        return int(self.scores.argmax())

    def named(self, false_accept: float) -> int | None:
        return self.best if self.rates[self.best] <= false_accept else None

    def reordered(self, bonuses: Array) -> "Verdict":
        """With `bonuses` moving belief between the speakers, but none away from a stranger."""
        moved = self.log_odds + bonuses
        moved += np.logaddexp.reduce(self.log_odds) - np.logaddexp.reduce(moved)
        scores = self.scores + bonuses
        return Verdict(scores - bonuses[scores.argmax()], self.rates, moved)

    @property
    def probabilities(self) -> Array:
        return softmax(np.append(self.log_odds, 0))[:-1]


@dataclass(frozen=True, eq=False)
class Calibration:
    """Coefficients on the circumstances."""

    threshold: Array
    gap: Array
    slope: Array
    intercept: Array

    def __call__(self, scores: Array, facts: Array, own_gap: float = np.inf) -> Verdict:
        """A gallery's `own_gap` between the two thresholds counts only where it makes names rarer."""
        margins, simple = scores - facts @ self.threshold, facts[:SIMPLE]
        # A Gumbel tail through both thresholds: beyond them it is heavier than the truth, so errs on the safe side.
        strict, loose = np.log(-np.log1p(-np.array(RATES)))
        gap = float(facts[:SIZE] @ self.gap)
        hazard = strict - margins * (loose - strict) / np.maximum(np.where(margins < 0, min(gap, own_gap), gap), 0.2)
        log_odds = margins * max(simple @ self.slope, 0.2) + simple @ self.intercept
        return Verdict(margins, -np.expm1(-np.exp(np.minimum(hazard, 5))), log_odds)
