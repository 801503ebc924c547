"""Fit a calibration to simulated decisions."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from earmark.arrays import Array
from earmark.backend.calibration import RATES, SIMPLE, SIZE, Calibration


@dataclass(frozen=True, eq=False)
class Decisions:
    """For N decisions: the circumstances, the best few scores in order, and which was right (-1: a stranger)."""

    facts: Array
    best: Array
    right: Array


def fit(decisions: Decisions) -> Calibration:
    strangers = decisions.right < 0
    facts, top = decisions.facts[strangers], decisions.best[strangers, 0]
    # The far tail is thin and holds any wrong labels, so only its distance from the near one is fitted there.
    threshold = _quantile_regression(facts, top, RATES[1])
    gap = _quantile_regression(facts[:, :SIZE], top - facts @ threshold, RATES[0])
    threshold[:SIZE] += gap
    margins = decisions.best - (decisions.facts @ threshold)[:, None]
    return Calibration(threshold, gap, *_odds(decisions.facts[:, :SIMPLE], margins, decisions.right))


def _quantile_regression(facts: Array, values: Array, share_above: float) -> Array:
    """By the pinball loss, its corner rounded so that L-BFGS applies."""
    corner = 0.02

    def loss(coefficients: Array) -> tuple[float, Array]:
        excess = values - facts @ coefficients
        total = (corner * np.logaddexp(0, excess / corner) - share_above * excess).sum()
        gradient = (share_above - expit(excess / corner)) @ facts
        return total + coefficients @ coefficients / 2, gradient + coefficients

    return np.asarray(minimize(loss, np.linalg.lstsq(facts, values)[0], jac=True, method="L-BFGS-B").x)


def _odds(facts: Array, margins: Array, right: Array) -> Array:
    """Multinomial logistic regression over the best few speakers and "someone else"."""
    present = np.isfinite(margins)
    margins = np.where(present, margins, 0)
    truth = np.eye(margins.shape[1] + 1)[np.minimum(right, margins.shape[1])]
    strangers = right < 0
    weights = np.where(strangers, (~strangers).mean(), strangers.mean())  # both kinds count equally

    def loss(flat: Array) -> tuple[float, Array]:
        slope, intercept = flat.reshape(2, -1) @ facts.T
        logits = np.where(present, slope[:, None] * margins + intercept[:, None], -100)
        log_shares = log_softmax(np.pad(logits, [(0, 0), (0, 1)]), axis=1)
        errors = (weights[:, None] * (np.exp(log_shares) - truth))[:, :-1]
        gradient = np.concatenate([(errors * margins).sum(1) @ facts, errors.sum(1) @ facts])
        return flat @ flat / 2 - weights @ (log_shares * truth).sum(1), gradient + flat

    return np.asarray(minimize(loss, np.zeros(2 * facts.shape[1]), jac=True, method="L-BFGS-B").x.reshape(2, -1))
