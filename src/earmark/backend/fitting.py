"""Fitting a calibration to simulated decisions."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from earmark.arrays import Array
from earmark.backend.calibration import RATES, Calibration

_CORNER = 0.02  # The pinball loss is rounded over this width, so that L-BFGS applies.


@dataclass(frozen=True, eq=False)
class Decisions:
    """N decisions: the terms of their quality, the best few scores in order, and the place of the right one.

    `right` is -1 for a stranger's clip.
    """

    terms: Array
    best: Array
    right: Array


def fit(decisions: Decisions) -> Calibration:
    """The calibration, by quantile regression (Koenker and Bassett, 1978) and then logistic regression."""
    strangers = decisions.right < 0
    terms, top = decisions.terms[strangers], decisions.best[strangers, 0]
    threshold, near = (_quantile_regression(terms, top, rate) for rate in RATES)
    margins = decisions.best - (decisions.terms @ threshold)[:, None]
    return Calibration(threshold, threshold - near, *_log_odds(decisions.terms, margins, decisions.right))


def _quantile_regression(terms: Array, values: Array, share_above: float) -> Array:
    start = np.linalg.lstsq(terms, values)[0]

    def loss(coefficients: Array) -> tuple[float, Array]:
        excess = values - terms @ coefficients
        total = (_CORNER * np.logaddexp(0, excess / _CORNER) - share_above * excess).sum()
        # With few trials, this penalty keeps each slope near that of the mean.
        drift = np.append(0, (coefficients - start)[1:])
        return total + drift @ drift / 2, (share_above - expit(excess / _CORNER)) @ terms + drift

    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B").x)


def _log_odds(terms: Array, margins: Array, right: Array) -> Array:
    """The slope and intercept of a multinomial logistic regression over the best few speakers and "someone else"."""
    present = np.isfinite(margins)
    margins = np.where(present, margins, 0)
    truth = np.eye(margins.shape[1] + 1)[np.minimum(right, margins.shape[1])]
    strangers = right < 0
    weights = np.where(strangers, (~strangers).mean(), strangers.mean())  # Strangers and members count equally.

    def loss(flat: Array) -> tuple[float, Array]:
        slope, intercept = flat.reshape(2, -1) @ terms.T
        logits = np.where(present, slope[:, None] * margins + intercept[:, None], -100)
        log_shares = log_softmax(np.pad(logits, [(0, 0), (0, 1)]), axis=1)
        errors = (weights[:, None] * (np.exp(log_shares) - truth))[:, :-1]
        gradient = np.concatenate([(errors * margins).sum(1) @ terms, errors.sum(1) @ terms])
        return flat @ flat / 2 - weights @ (log_shares * truth).sum(1), gradient + flat

    return np.asarray(minimize(loss, np.zeros(2 * terms.shape[1]), jac=True, method="L-BFGS-B").x.reshape(2, -1))
