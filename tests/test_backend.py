"""Fusion, calibration and the rules of decision, against known distributions."""

import numpy as np
import pytest
from scipy.stats import gumbel_r

from earmark.backend import Calibration, Decision, Quality
from earmark.backend.fitting import Decisions, fit
from earmark.backend.fusion import train_weights
from earmark.recognition.background import shipped


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_mce_moves_weight_to_the_term_that_is_right(rng):
    labels, start = rng.integers(10, size=600), np.array([0.3] * 32 + [1], np.float32)
    terms = rng.normal(size=(600, len(start), 10)).astype(np.float32)
    terms[np.arange(600), -1, labels] += 3
    weights = train_weights(terms, labels, start, reach=1)
    assert weights[-1] / weights[:-1].mean() > 2 * start[-1] / start[:-1].mean()


def test_a_gallerys_own_gap_only_makes_names_rarer():
    calibration, facts = Calibration(np.zeros(4), np.array([2.0, 0]), np.ones(4), np.zeros(4)), np.eye(4)[0]
    margins = np.array([1.0, 0, -1, -2])
    usual, narrow, wide = (calibration(margins, facts, gap).rates for gap in (np.inf, 1, 4))
    np.testing.assert_allclose([usual[1], usual[3], narrow[1], narrow[2]], [0.01, 0.1, 0.01, 0.1])
    assert narrow[0] == usual[0]
    np.testing.assert_array_equal(wide, usual)


def test_fitted_rates_and_probabilities_are_the_true_ones(rng):
    count = 40_000
    facts = np.column_stack([np.ones(count), rng.uniform(size=(count, 5))])
    location = facts @ [1, 2, 0, 0, -1, 0.5]
    stranger = rng.random(count) < 0.5
    top = np.where(stranger, gumbel_r.rvs(location, 0.5, random_state=0), rng.normal(location + 3, 1))
    calibration = fit(Decisions(facts, top[:, None], -stranger.astype(int)))
    verdicts = [calibration(np.array([score]), row) for score, row in zip(top, facts, strict=True)]
    rates, chances = np.array([(v.rates[0], v.probabilities[0]) for v in verdicts]).T
    for rate in 0.002, 0.01, 0.05, 0.3:
        assert (rates[stranger] <= rate).mean() == pytest.approx(rate, rel=0.3)
    for low in 0, 0.2, 0.4, 0.6, 0.8:
        chosen = (chances >= low) & (chances < low + 0.2)
        assert (~stranger[chosen]).mean() == pytest.approx(chances[chosen].mean(), abs=0.06)


@pytest.mark.parametrize("wide", [0, 1])
@pytest.mark.parametrize("method", ["builtin", "neural", "fusion"])
def test_shipped_thresholds_rise_with_size_and_with_the_crowds_scores(rng, method, wide):
    calibration: Calibration = shipped().bands[wide].calibrations[method]

    def threshold(size, lift=0):
        others = np.sort(rng.normal(size=(200, min(size, 200))))[:, :-1].mean(0) + lift
        facts = Quality(size, 3, 0.2, 20, 0.05, others).terms()
        return facts @ calibration.threshold

    assert threshold(1) < threshold(58) < threshold(200) < threshold(10_000)
    assert threshold(5, lift=2) > threshold(5) + 1


def test_reordering_never_makes_a_stranger_less_likely():
    verdict = Decision(np.array([1.0, 0.5, -3]), np.array([0.001, 0.004, 0.9]), np.array([2.0, 1, -6]))
    moved = verdict.rescored(np.array([0, 2.0, 0]))
    assert (moved.best, moved.scores[1], moved.probabilities.argmax()) == (1, 0.5, 1)
    assert moved.probabilities.sum() == pytest.approx(verdict.probabilities.sum())
    np.testing.assert_array_equal(moved.rates, verdict.rates)
