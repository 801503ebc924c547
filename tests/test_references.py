"""Each Numba kernel against its plain NumPy reference, on seeded inputs whose sizes straddle the blocks and vectors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from earmark.gaussian import Mixture, expand, kernels, reference
from earmark.gaussian.adapted import AdaptedSpeakers, coefficients, select
from earmark.gaussian.mixture_set import MixtureSet
from earmark.hmm import reference as hmm_reference
from earmark.hmm.two_state import best_paths, best_scores
from earmark.hmm.viterbi import NON_EMITTING, Graph, viterbi


@pytest.fixture(params=[(1, 1, 1), (3, 3, 63), (33, 3, 300), (70, 3, 65)], ids=str)
def case(request):
    """A generator, a GMM and frames, for some numbers of components, dimensions and frames."""
    size, dimensions, count = request.param
    rng, shape = np.random.default_rng(size), (size, dimensions)
    mixture = Mixture(rng.dirichlet(np.full(size, 5)), rng.normal(0, 1.5, shape), rng.uniform(0.5, 2, shape))
    return rng, mixture, rng.normal(0, 2, (count, dimensions)).astype(np.float32)


def test_moments(case):
    _, mixture, frames = case
    found, expected = (each.moments(frames, mixture.coefficients) for each in (kernels, reference))
    assert_allclose(found[0], expected[0], rtol=1e-3, atol=1e-3)
    assert found[1] == pytest.approx(expected[1], rel=1e-5)


@pytest.mark.parametrize(("count", "beam"), [(1, 8.0), (5, 2.0), (12, np.inf)])
def test_select(case, count, beam):
    _, mixture, frames = case
    found, expected = (each.select(frames, mixture.coefficients, count, beam) for each in (kernels, reference))
    # The kernel keeps a component's number in the lowest bits of its density, so it may swap two that nearly tie.
    assert (found[0] == expected[0]).mean() > 0.99
    assert_allclose(found[1], expected[1], atol=1e-3)
    assert_allclose(found[2], expected[2], atol=1e-3)


def test_ratios(case):
    rng, ubm, frames = case
    speakers = Mixture(ubm.weights, ubm.means + rng.normal(0, 0.3, (35, *ubm.means.shape)), ubm.variances)
    selection, bins, expected = select(ubm, frames, 5, 2.0), rng.integers(9, size=(len(frames), 2)), np.zeros((9, 35))
    differences = coefficients(speakers) - ubm.coefficients
    reference.ratios(frames, selection.components, selection.log_posteriors, differences, bins, expected)
    assert_allclose(AdaptedSpeakers(ubm, speakers).ratios(selection, bins, 9), expected, atol=0.01)


def test_chosen_moments(case):
    _, mixture, frames = case
    chosen, rows = select(mixture, frames, 5, 2.0).components, mixture.coefficients.T.copy()
    found, expected = np.ones_like(rows), np.ones(rows.shape)
    kernels.chosen_moments(frames, chosen, rows, -2.0, found)
    reference.chosen_moments(frames, chosen, rows, -2.0, expected)
    assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_log_likelihoods(case):
    rng, mixture, frames = case
    sizes = [len(part) for part in np.array_split(mixture.weights, min(mixture.size, 4))]
    mixtures, wanted = MixtureSet.of(mixture, sizes), rng.integers(len(sizes), size=5)
    expected = reference.log_likelihoods(expand(frames), mixtures.coefficients, mixtures.bounds, wanted)
    assert_allclose(mixtures.log_likelihoods(frames, wanted), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_viterbi(seed):
    rng = np.random.default_rng(seed)
    columns = np.where(rng.random(12) < 0.3, NON_EMITTING, np.arange(12))
    sources, targets = rng.integers(12, size=(2, 8 + 2 * seed))
    allowed = (columns[sources] != NON_EMITTING) | (columns[targets] != NON_EMITTING) | (sources < targets)
    graph = Graph.of(columns, sources[allowed], targets[allowed], rng.normal(size=allowed.sum()))
    arguments = graph, rng.normal(size=(30, 12)), rng.normal(size=12), rng.normal(size=12)
    found, expected = viterbi(*arguments), hmm_reference.viterbi(*arguments)
    assert found[0] == pytest.approx(expected[0])
    assert_array_equal(found[1], expected[1])


@pytest.mark.parametrize(("frames", "speakers"), [(1, 1), (9, 17), (400, 3)])
def test_two_state(frames, speakers):
    emissions = np.random.default_rng(frames).normal(size=(2, frames, speakers)).astype(np.float32)
    scores, paths = hmm_reference.two_state(emissions)
    assert_allclose(best_scores(emissions), scores, atol=1e-3)
    assert_array_equal(best_paths(emissions), paths)
