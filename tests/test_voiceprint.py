"""The mathematics of builtin, neural and fusion, against naive versions of it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import gumbel_r

from earmark.decision import Calibration, Verdict, circumstances
from earmark.decision.background import shipped
from earmark.decision.fitting import Decisions, fit
from earmark.methods.voiceprint.channel import Channels
from earmark.methods.voiceprint.evidence import CHANNEL_RANK, COMPONENTS, DIMENSIONS, EMBEDDING, Evidence, unit
from earmark.methods.voiceprint.fusion import STARTING_WEIGHTS, train_weights
from earmark.methods.voiceprint.metric import Metric
from earmark.methods.voiceprint.panel import Panel
from earmark.methods.voiceprint.profile import profile
from earmark.methods.voiceprint.tuning import Tuning
from earmark.recognition import voiceprints
from earmark.recognition.refining import refine
from earmark.recognition.voiceprints import BandScorer

SHAPE = COMPONENTS, DIMENSIONS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def person(rng):
    return 0.2 * rng.normal(size=SHAPE), rng.normal(size=EMBEDDING)


def spoken(rng, who, count, shift=lambda: 0, neural=True):
    clips = Evidence(np.stack([Evidence.blank(3, True, rng.uniform(0, 40)).values for _ in range(count)]))
    clips.counts[:] = rng.gamma(1, 2, clips.counts.shape)
    for counts, offsets in zip(clips.counts[..., None], clips.offsets, strict=True):
        offsets[:] = counts * (who[0] + shift()) + np.sqrt(counts) * rng.normal(size=SHAPE)
    clips.embedding[:] = neural * 3 * unit(who[1] + rng.normal(size=(count, EMBEDDING)))
    return clips


def scorer(records, method):
    band = shipped().bands[1]
    return BandScorer(records, band.classes, Tuning(band.metric, band.weights[method]), band.calibrations[method])


def test_channel_factors_are_the_ridge_solution(rng):
    basis, centre = 0.1 * rng.standard_normal((*SHAPE, CHANNEL_RANK), np.float32), rng.normal(size=SHAPE)
    clip = spoken(rng, person(rng), 1)[0]
    roots = np.sqrt(clip.counts)[:, None]
    design = np.vstack([(basis * roots[..., None]).reshape(-1, CHANNEL_RANK), np.eye(CHANNEL_RANK)])
    factors = np.linalg.lstsq(design, np.pad((clip.offsets / roots - roots * centre).ravel(), (0, CHANNEL_RANK)))[0]
    expected = clip.offsets - roots**2 * (centre + basis @ factors)
    Channels(centre.astype(np.float32), basis).remove(clip)
    np.testing.assert_allclose(clip.channel / clip.seconds, factors, atol=1e-3)
    np.testing.assert_allclose(clip.offsets, expected, atol=1e-2)


def test_training_finds_the_channel_subspace(rng):
    truth = 0.3 * rng.normal(size=(*SHAPE, 3))
    learnt = Channels.train([spoken(rng, person(rng), 10, lambda: truth @ rng.normal(size=3)) for _ in range(30)])
    strongest = np.linalg.svd(learnt.basis.reshape(-1, CHANNEL_RANK), full_matrices=False)[0][:, :3]
    assert (np.linalg.norm(unit(truth.reshape(-1, 3).T) @ strongest, axis=1) > 0.9).all()


def test_the_mixture_terms_sum_to_a_weighted_cosine(rng):
    people, band = [person(rng) for _ in range(3)], shipped().bands[1]
    records = np.stack([profile(spoken(rng, who, 4)) for who in people])
    clip = spoken(rng, people[1], 1)
    weight = np.sqrt(clip.counts[0] / (clip.counts[0] + 4))[:, None]
    noisy = 0.15 + 0.7 * clip.noisiness[0]
    heard = unit((weight * clip.offsets[0] / clip.counts[0][:, None]).ravel())
    cosines = unit((weight * records["means"]).reshape(3, 2, -1)) @ heard
    terms = Panel(records, band.metric, band.classes).mixture_terms(clip)[0]
    np.testing.assert_allclose(terms.sum(0), 20 * cosines @ [1 - noisy, noisy], rtol=0.02, atol=0.02)
    assert terms.sum(0).argmax() == 1


def test_the_metric_gives_strangers_a_spread_of_one_and_damps_nuisance(rng):
    nuisance = 15 * unit(rng.normal(size=EMBEDDING))
    speakers = rng.normal(size=(600, 1, EMBEDDING)) + rng.normal(size=(600, 8, 1)) * nuisance
    metric = Metric.of(list(speakers[:500]))
    (first, scale), (second, _) = metric.project(speakers[500:, 0]), metric.project(speakers[500:, 1])
    assert (first @ second.T * scale[:, None])[~np.eye(100, dtype=bool)].std() == pytest.approx(1, abs=0.15)
    assert np.einsum("nd,nd->n", first, second).min() > 0.8
    assert np.einsum("nd,nd->n", unit(speakers[500:, 0]), unit(speakers[500:, 1])).min() < 0


def test_mce_moves_weight_to_the_expert_that_is_right(rng):
    labels, start = rng.integers(10, size=600), STARTING_WEIGHTS["fusion"]
    terms = rng.normal(size=(600, len(start), 10)).astype(np.float32)
    terms[np.arange(600), -1, labels] += 3
    weights = train_weights(terms, labels, start, reach=1)
    assert weights[-1] / weights[:-1].mean() > 2 * start[-1] / start[:-1].mean()
    assert train_weights(terms, labels, STARTING_WEIGHTS["builtin"], reach=1)[-1] == 0


@pytest.mark.parametrize("method", ["builtin", "fusion"])
def test_a_shortlist_finds_what_scoring_everyone_does(rng, method, monkeypatch):
    people = [person(rng) for _ in range(300)]
    records = np.stack([profile(spoken(rng, who, 2)) for who in people])
    clips, everyone = [spoken(rng, who, 1, neural=method == "fusion")[0] for who in people[::30]], np.ones(300, bool)
    short = [scorer(records, method).verdict(clip, everyone, 300) for clip in clips]
    monkeypatch.setattr(voiceprints, "EXHAUSTIVE", 300)
    full = [scorer(records, method).verdict(clip, everyone, 300) for clip in clips]
    assert [v.best for v in short] == [v.best for v in full] == list(range(0, 300, 30))
    assert all(np.isinf(verdict.scores).sum() > 100 for verdict in short)
    np.testing.assert_allclose(
        [v.scores.max() for v in short], [v.scores.max() for v in full], atol=0.6
    )  # the threshold rests on a sample of the speakers


def test_a_large_gallery_sets_its_own_threshold(rng):
    family = rng.normal(size=(2, EMBEDDING))  # voices more alike than the background's

    def relative():
        means, embedding = person(rng)
        return means, embedding + rng.normal(size=2) @ family

    speakers = [(spoken(rng, relative(), 6), np.arange(6) % 3) for _ in range(60)]
    untuned = scorer(np.stack([profile(clips) for clips, _ in speakers]), "neural")
    tuned = replace(untuned, tuning=refine(untuned, speakers))
    verdicts = [tuned.verdict(spoken(rng, relative(), 1)[0], np.ones(60, bool), 60) for _ in range(400)]
    assert np.mean([verdict.named(0.01) is not None for verdict in verdicts]) <= 0.03
    assert np.mean([verdict.named(0.5) is not None for verdict in verdicts]) > 0.1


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
        facts = circumstances(size=size, seconds=3, noisiness=0.2, enrolled=20, likeness=0.05, others=others)
        return facts @ calibration.threshold

    assert threshold(1) < threshold(58) < threshold(200) < threshold(10_000)
    assert threshold(5, lift=2) > threshold(5) + 1


def test_reordering_never_makes_a_stranger_less_likely():
    verdict = Verdict(np.array([1.0, 0.5, -3]), np.array([0.001, 0.004, 0.9]), np.array([2.0, 1, -6]))
    moved = verdict.reordered(np.array([0, 2.0, 0]))
    assert (moved.best, moved.scores[1], moved.probabilities.argmax()) == (1, 0.5, 1)
    assert moved.probabilities.sum() == pytest.approx(verdict.probabilities.sum())
    np.testing.assert_array_equal(moved.rates, verdict.rates)
