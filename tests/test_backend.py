"""Fusion, calibration and the rules of decision, against known distributions."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import gumbel_r

from earmark.backend import Decision, Quality
from earmark.backend.backend import correction
from earmark.backend.calibration import tail_position, tail_rate
from earmark.backend.fitting import Decisions, fit
from earmark.backend.fusion import train_weights
from earmark.features import Band
from earmark.recognition.background import shipped


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_mce_moves_weight_to_the_term_that_is_right(rng):
    labels, terms = rng.integers(10, size=600), rng.normal(size=(600, 8, 10)).astype(np.float32)
    terms[np.arange(600), -1, labels] += 3
    weights = train_weights(terms, labels)
    assert weights[-1] > 1.5 * weights[:-1].max()
    assert weights.mean() == pytest.approx(1)


def test_the_tail_is_the_gumbel_through_both_rates():
    positions = np.linspace(-2, 3, 11)
    scores = gumbel_r.isf(0.01) + positions * (gumbel_r.isf(0.01) - gumbel_r.isf(0.1))
    np.testing.assert_allclose(tail_rate(positions), gumbel_r.sf(scores))
    np.testing.assert_allclose(tail_position(gumbel_r.sf(scores)), positions, atol=1e-9)


def test_a_correction_brings_strangers_to_the_rates_asked_for(rng):
    positions = 0.7 + 1.5 * tail_position(rng.random(200_000))
    factor, shift = correction(positions, trust=1)
    for rate in 0.002, 0.01, 0.1:
        assert (tail_rate(factor * positions + shift) <= rate).mean() == pytest.approx(rate, rel=0.15)
    np.testing.assert_allclose(correction(positions + 5, trust=0), correction(positions + 5, trust=1))
    np.testing.assert_allclose(correction(positions - 5, trust=0), [1, 0], atol=1e-9)


def test_fitted_rates_and_probabilities_are_the_true_ones(rng):
    count = 40_000
    terms = np.column_stack([np.ones(count), rng.uniform(size=(count, 3))])
    location, stranger = terms @ [1, 2, -1, 0.5], rng.random(count) < 0.5
    top = np.where(stranger, gumbel_r.rvs(location, 0.5, random_state=0), rng.normal(location + 3, 1))
    calibration = fit(Decisions(terms, top[:, None], -stranger.astype(int)))
    threshold, scale = calibration.tail(terms)
    rates, chances = tail_rate((top - threshold) / scale), expit(calibration.log_odds(top - threshold, terms))
    for rate in 0.002, 0.01, 0.05, 0.3:
        assert (rates[stranger] <= rate).mean() == pytest.approx(rate, rel=0.3)
    for low in 0, 0.2, 0.4, 0.6, 0.8:
        chosen = (chances >= low) & (chances < low + 0.2)
        assert (~stranger[chosen]).mean() == pytest.approx(chances[chosen].mean(), abs=0.06)


@pytest.mark.parametrize("band", Band)
@pytest.mark.parametrize("method", ["builtin", "neural", "fusion"])
def test_shipped_thresholds_rise_with_size_and_with_the_cohorts_scores(method, band):
    def threshold(size, cohort_mean=1):
        terms = Quality(size, 3, 0.2, 20, 0.1, min(size - 1, 128), cohort_mean).terms()
        return shipped().bands[band].backends[method].calibration.tail(terms)[0]

    assert threshold(5) < threshold(58) < threshold(200) < threshold(10_000)
    assert threshold(5, cohort_mean=3) > threshold(5) + 1


def test_a_claim_fails_if_another_speaker_is_far_likelier():
    decision = Decision(np.array([1.0, 6, -3]), np.array([0.001, 1e-9, 0.9]), np.array([2.0, 12, -6]))
    assert [decision.verified(claim, 0.01)[0] for claim in range(3)] == [False, True, False]
    assert (decision.named(0.01), decision.named(1e-10)) == (1, None)
