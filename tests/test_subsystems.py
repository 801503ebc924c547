"""The mathematics of the subsystems, against naive versions of it, and the interface that they share."""

from dataclasses import replace
from functools import reduce
from operator import add
from types import SimpleNamespace

import numpy as np
import pytest

from earmark.arrays import unit
from earmark.audio import read
from earmark.audio.augment import telephone
from earmark.corpus import Recording, recordings
from earmark.features import FRONT_END, Band
from earmark.parallel import Pool
from earmark.recognition import scoring
from earmark.recognition.adaptation import adapt, scorers
from earmark.recognition.background import shipped
from earmark.recognition.identification import identify
from earmark.recognition.method import Method, subsystems_of
from earmark.recognition.scoring import BandScorer, enroll, raw_scores
from earmark.recognition.settings import MethodSettings
from earmark.recognition.trainer import train_recognizer
from earmark.subsystems import ClipStatistics, extract, layout
from earmark.subsystems.gmm import COMPONENTS, DIMENSIONS
from earmark.subsystems.isv import RANK, Isv
from earmark.subsystems.wccn import whitening, within_covariance

SHAPE, SIZE = (COMPONENTS, DIMENSIONS), 192
NETWORK = SimpleNamespace(spec=SimpleNamespace(size=SIZE))  # These tests make up their embeddings.


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def subsystems(method):
    return subsystems_of(method, Band.WIDE, shipped().bands[Band.WIDE], NETWORK)


def scorer(method, speakers):
    models = np.stack([enroll(subsystems(method), clips) for clips in speakers])
    return BandScorer(subsystems(method), shipped().bands[Band.WIDE].backends[method], models)


def person(rng):
    return 0.2 * rng.normal(size=SHAPE), rng.normal(size=SIZE)


def spoken(rng, who, count, shift=lambda: 0):
    """Statistics of `count` clips of 3 s."""
    records = np.zeros(count, layout(subsystems("fusion")))
    records["seconds"] = records["wideband_seconds"] = 3
    records["noisy_seconds"] = rng.uniform(0, 3, count)
    records["gmm"]["counts"] = rng.gamma(1, 2, (count, COMPONENTS))
    for counts, offsets in zip(records["gmm"]["counts"][..., None], records["gmm"]["offsets"], strict=True):
        offsets[:] = counts * (who[0] + shift()) + np.sqrt(counts) * rng.normal(size=SHAPE)
    records["embedding"] = 3 * unit(who[1] + rng.normal(size=(count, SIZE)))
    return ClipStatistics.from_records(records)


def test_channel_factors_are_the_ridge_solution(rng):
    basis, centre = 0.1 * rng.standard_normal((*SHAPE, RANK), np.float32), rng.normal(size=SHAPE)
    (clip,) = spoken(rng, person(rng), 1).records["gmm"]
    roots = np.sqrt(clip["counts"])[:, None]
    design = np.vstack([(basis * roots[..., None]).reshape(-1, RANK), np.eye(RANK)])
    factors = np.linalg.lstsq(design, np.pad((clip["offsets"] / roots - roots * centre).ravel(), (0, RANK)))[0]
    offsets = Isv(centre.astype(np.float32), basis).compensate(clip["counts"][None], clip["offsets"][None])
    np.testing.assert_allclose(offsets[0], clip["offsets"] - roots**2 * (centre + basis @ factors), atol=1e-2)


def test_training_finds_the_channel_subspace(rng):
    truth = 0.3 * rng.normal(size=(*SHAPE, 3))
    speakers = [spoken(rng, person(rng), 10, lambda: truth @ rng.normal(size=3)).records["gmm"] for _ in range(30)]
    learnt = Isv.train([(own["counts"], own["offsets"]) for own in speakers], 300)
    strongest = np.linalg.svd(learnt.basis.reshape(-1, RANK), full_matrices=False)[0][:, :3]
    assert (np.linalg.norm(unit(truth.reshape(-1, 3).T) @ strongest, axis=1) > 0.9).all()


def test_the_gmms_terms_sum_to_a_weighted_cosine(rng):
    people = [person(rng) for _ in range(3)]
    enrolled, clip = scorer("builtin", [spoken(rng, who, 4) for who in people]), spoken(rng, people[1], 1)
    (own,) = clip.records["gmm"]
    weight = np.sqrt(own["counts"] / (own["counts"] + 4))[:, None]
    heard = unit((weight * own["offsets"] / own["counts"][:, None]).ravel())
    cosines = unit((weight * enrolled.models["gmm"]["means"]).reshape(3, 2, -1)) @ heard
    terms = raw_scores(enrolled.everyone, clip)["gmm"][0]
    np.testing.assert_allclose(terms.sum(0), 20 * cosines @ clip.condition_shares(0.15, 0.85)[0], rtol=0.02, atol=0.02)
    assert terms.sum(0).argmax() == 1


def test_wccn_whitens_the_covariance_and_damps_nuisance(rng):
    nuisance = 15 * unit(rng.normal(size=SIZE))
    speakers = rng.normal(size=(600, 1, SIZE)) + rng.normal(size=(600, 8, 1)) * nuisance
    within = within_covariance(list(speakers[:500]))
    naive = np.mean([np.cov(unit(own).T, bias=True) for own in speakers[:500]], axis=0)
    np.testing.assert_allclose(within, naive, atol=1e-6)
    matrix, ridge = whitening(within, 0.5), 0.5 * np.trace(naive) / SIZE * np.eye(SIZE)
    np.testing.assert_allclose(matrix.T @ (naive + ridge) @ matrix, np.eye(SIZE), atol=1e-3)
    assert np.vecdot(unit(speakers[500:, 0] @ matrix), unit(speakers[500:, 1] @ matrix)).min() > 0.8
    assert np.vecdot(unit(speakers[500:, 0]), unit(speakers[500:, 1])).min() < 0


def test_the_embeddings_score_is_the_cosine_to_a_blend_of_two_models(rng):
    people = [person(rng) for _ in range(3)]
    enrolled, clips = scorer("neural", [spoken(rng, who, 4) for who in people]), spoken(rng, people[1], 5)
    (embedding,) = enrolled.everyone
    models = unit(enrolled.models["embedding"] @ embedding.whitening)
    blends = unit(np.einsum("nk,skd->nsd", clips.condition_shares(0.1, 0.55), models))
    expected = np.einsum("nd,nsd->ns", unit(clips.records["embedding"] @ embedding.whitening), blends)
    np.testing.assert_allclose(embedding.score(clips)[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("method", ["builtin", "fusion"])
def test_a_shortlist_finds_what_scoring_everyone_does(rng, method, monkeypatch):
    people = [person(rng) for _ in range(300)]
    enrolled, everyone = scorer(method, [spoken(rng, who, 2) for who in people]), np.ones(300, bool)
    clips = [spoken(rng, who, 1) for who in people[::30]]
    short = [enrolled.decide(clip, everyone, 300) for clip in clips]
    monkeypatch.setattr(scoring, "EXHAUSTIVE", 300)
    full = [replace(enrolled).decide(clip, everyone, 300) for clip in clips]
    assert [d.best for d in short] == [d.best for d in full] == list(range(0, 300, 30))
    assert all(np.isinf(decision.scores).sum() > 100 for decision in short)
    # The threshold rests on a sample of the speakers.
    np.testing.assert_allclose([d.scores.max() for d in short], [d.scores.max() for d in full], atol=0.6)


def test_a_large_gallery_sets_its_own_threshold(rng):
    family = rng.normal(size=(2, SIZE))  # These voices are more alike than the background's.

    def relative():
        means, embedding = person(rng)
        return means, embedding + rng.normal(size=2) @ family

    speakers = [spoken(rng, relative(), 6) for _ in range(60)]
    bands = subsystems("neural"), subsystems("neural")
    method = Method(None, None, bands, tuple(own.backends["neural"] for own in shipped().bands), None, NETWORK, "")
    models = np.stack([method.enroll(clips) for clips in speakers], axis=1)
    strangers = [spoken(rng, relative(), 1) for _ in range(400)]

    def named(adaptation, rate):
        own = scorers(method, models, adaptation)[Band.WIDE]
        return np.mean([own.decide(clip, np.ones(60, bool), 60).named(rate) is not None for clip in strangers])

    assert named({}, 0.01) > 0.2
    assert named(adaptation := adapt(method, speakers), 0.01) <= 0.05
    assert named(adaptation, 0.5) > 0.2


@pytest.fixture(scope="module")
def recognizer(demo):
    return train_recognizer(Method.build(MethodSettings("builtin")), recordings([demo / "enroll"]), Pool(1))


def test_a_recognizer_built_in_memory_answers_as_a_gallery_does(recognizer, gallery, demo):
    clip = demo / "test" / "John.opus"
    ours, stored = identify(recognizer, Recording(clip)), gallery.identify(clip)
    assert ours.speaker == stored.speaker == "John"
    # A gallery rounds its audio to 16 bits.
    assert [c.score for c in ours.candidates] == pytest.approx([c.score for c in stored.candidates], abs=0.05)


@pytest.mark.parametrize("band", Band)
def test_frames_shares_sum_to_each_class_term(recognizer, demo, band):
    sound = read(demo / "test" / "John.opus")
    clips = FRONT_END.clip(sound if band is Band.WIDE else telephone(sound)).split(1.5)
    (gmm,) = recognizer.scorers[band].enrolled(slice(None))
    parts = [extract([gmm], [clip], band) for clip in clips]
    whole = reduce(add, parts)
    assert len(parts) > 1
    assert whole.bands == band
    np.testing.assert_allclose(extract([gmm], clips, band).total().values, whole.values, atol=1e-2)
    terms = gmm.score(whole)[0]
    for weights in np.random.default_rng(0).uniform(0, 2, (3, len(terms))):
        traces = [gmm.trace(clip, part, whole, weights)[1] for clip, part in zip(clips, parts, strict=True)]
        shares = np.concatenate([t.weights * t.scores + t.bias for t in traces])
        assert shares.sum(0) == pytest.approx(weights @ terms, abs=1e-3)
        assert np.concatenate([t.weights for t in traces]).mean() == pytest.approx(1, abs=1e-3)
