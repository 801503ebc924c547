"""How high a stranger's best score gets, as a function of quality measures. `fitting` finds the coefficients."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array

RATES = 0.01, 0.1
"""The shares of strangers' clips that pass the threshold, and that come within the tail's scale of it."""

TERMS = "constant", "size", "duration", "noise", "enrolment", "shared noise", "cohort trust", "cohort mean"

_LEAST_SCALE = 0.2  # A linear fit could reach zero far from its data, and scores have a spread of about 1.
_HALF_TRUST = 2  # With this many other speakers, their mean score counts for half of what it would in a crowd.


@dataclass(frozen=True, eq=False)
class Quality:
    """The quality measures that move a stranger's best score. Each is a number, or an array for many decisions.

    `size` speakers contend for a clip of `seconds` and `noisiness`, and the best of them has `enrolled_seconds` of
    `enrolled_noisiness`. Where both are noisy, they may well share the noise.
    The cohort is the gallery's other speakers. A shared room, line or language lifts their mean score too.
    """

    size: Array | int
    seconds: Array | float
    noisiness: Array | float
    enrolled_seconds: Array | float
    enrolled_noisiness: Array | float
    cohort_size: Array | int
    cohort_mean: Array | float

    def terms(self) -> Array:
        """[..., len(TERMS)]: the values on which the calibration is linear."""
        size = np.sqrt(np.log(self.size + 0.5))  # The best of n normal scores grows like the root of log n.
        duration, enrolment = 1 / np.sqrt(self.seconds + 0.5), 1 / np.sqrt(self.enrolled_seconds + 1)
        trust = self.cohort_size / (self.cohort_size + _HALF_TRUST)
        shared_noise = self.noisiness * self.enrolled_noisiness
        terms = 1.0, size, duration, self.noisiness, enrolment, shared_noise, trust, trust * self.cohort_mean
        return np.stack(np.broadcast_arrays(*terms), axis=-1)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Four sets of coefficients on the `TERMS`.

    They give the score that 1 % of strangers' clips pass (`threshold`), its distance from the score that 10 % pass
    (`scale`), and the `slope` and `intercept` that turn a margin over the threshold into log-odds.
    """

    threshold: Array
    scale: Array
    slope: Array
    intercept: Array

    def tail(self, terms: Array) -> tuple[Array, Array]:
        """The threshold and the tail's scale."""
        return terms @ self.threshold, np.maximum(terms @ self.scale, _LEAST_SCALE)

    def log_odds(self, margins: Array, terms: Array) -> Array:
        """The log-odds against a stranger of scores that pass the threshold by `margins`."""
        return np.asarray(margins * np.maximum(terms @ self.slope, _LEAST_SCALE) + terms @ self.intercept)


def tail_rate(positions: Array) -> Array:
    """The share of strangers' clips beyond `positions`, which count from the threshold in units of the tail's scale.

    The tail is a Gumbel distribution through both `RATES`, as suits the best of many scores.
    """
    strict, loose = _log_hazard(np.array(RATES))
    return np.asarray(-np.expm1(-np.exp(np.minimum(strict - positions * (loose - strict), 5))))


def tail_position(rates: Array) -> Array:
    """The inverse of `tail_rate`."""
    strict, loose = _log_hazard(np.array(RATES))
    return np.asarray((strict - _log_hazard(rates)) / (loose - strict))


def _log_hazard(rates: Array) -> Array:
    return np.asarray(np.log(-np.log1p(-rates)))
