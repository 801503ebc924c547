"""Calibrated scores, and the only rules by which a speaker is named or a claim accepted."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array
from earmark.errors import UsageError
from earmark.mce import softmax

FALSE_ACCEPT = 0.01


def require_rate(rate: float) -> float:
    """The false-accept rate itself, if it is one."""
    if not 0 < rate < 1:
        raise UsageError(f"false-accept is a share above 0 and below 1, such as 0.01 for 1 %; not {rate:g}")
    return rate


@dataclass(frozen=True, eq=False)
class Decision:
    """What the back end makes of some speech, with one value for each speaker in each array.

    `scores` rank the speakers, and are zero at the default threshold. `rates` are the share of strangers' clips whose
    best score would be as high. `log_odds` are against a stranger, who is as likely as all the speakers together.
    """

    scores: Array
    rates: Array
    log_odds: Array

    @property
    def best(self) -> int:
        """The number of the speaker who ranks first."""
        return int(self.scores.argmax())

    @property
    def probabilities(self) -> Array:
        """Each speaker's posterior probability. What they leave of 1 is a stranger's."""
        return softmax(np.append(self.log_odds, 0))[:-1]

    def named(self, false_accept: float) -> int | None:
        """The best speaker, if at most `false_accept` of strangers' clips would score as high."""
        return self.best if self.rates[self.best] <= false_accept else None

    def verified(self, claim: int, false_accept: float) -> tuple[bool, float]:
        """Whether the `claim` is accepted, and its probability.

        An impostor is taken to be another enrolled speaker as often as a stranger.
        """
        rivals = np.delete(self.log_odds, claim)
        rival = np.logaddexp.reduce(rivals) - np.log(len(rivals)) if len(rivals) else 0.0
        log_odds = self.log_odds[claim] - np.logaddexp(0, rival) + np.log(2)
        outscored = len(rivals) > 0 and rival > self.log_odds[claim]
        return bool(self.rates[claim] <= false_accept and not outscored), float(1 + np.tanh(log_odds / 2)) / 2
