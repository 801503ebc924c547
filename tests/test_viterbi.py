from itertools import groupby, pairwise, product

import numpy as np
import pytest

from earmark.hmm.two_state import best_paths, best_scores
from earmark.hmm.viterbi import NON_EMITTING, Graph, viterbi


@pytest.mark.parametrize("seed", range(20))
def test_sparse_graphs_with_hubs_agree_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    columns, real = np.array([0, NON_EMITTING, 1, 1, NON_EMITTING, 2]), [0, 2, 3, 5]
    arcs = np.where(rng.random((6, 6)) < 0.45, rng.normal(size=(6, 6)), -np.inf)
    arcs[[1, 4, 4], [1, 4, 1]] = -np.inf
    emissions, start, end = rng.normal(size=(4, 3)), rng.normal(size=6), rng.normal(size=6)
    sources, targets = np.nonzero(np.isfinite(arcs))
    score, path = viterbi(Graph.of(columns, sources, targets, arcs[sources, targets]), emissions, start, end)

    for hub in (1, 4):  # fold the hubs into direct arcs
        arcs = np.maximum(arcs, arcs[:, [hub]] + arcs[[hub]])
    first = (start[:, None] + arcs).max(0)
    last = np.maximum(end, (arcs[:, [1, 4]] + end[[1, 4]]).max(1))

    def total(states):
        moves = sum(arcs[a, b] for a, b in pairwise(states))
        return first[states[0]] + moves + last[states[-1]] + emissions[range(4), columns[list(states)]].sum()

    assert score == pytest.approx(max(map(total, product(real, repeat=4))))
    assert score == -np.inf or total(path) == pytest.approx(score)


def test_dense_model_agrees_with_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(0)
    model = hmm.CategoricalHMM(5)
    model.startprob_, model.transmat_ = rng.dirichlet(np.ones(5)), rng.dirichlet(np.ones(5), 5)
    model.emissionprob_ = rng.dirichlet(np.ones(7), 5)
    symbols = rng.integers(7, size=300)
    weights = np.log(np.vstack([model.transmat_, model.startprob_]))
    graph = Graph.of([*range(5), NON_EMITTING], *np.indices((6, 5)).reshape(2, -1), weights.ravel())
    score, path = viterbi(graph, np.log(model.emissionprob_.T[symbols]), np.array([*[-np.inf] * 5, 0]))
    expected_score, expected_path = model.decode(symbols[:, None])
    assert score == pytest.approx(expected_score)
    assert path.tolist() == expected_path.tolist()


def test_a_loop_switches_only_when_it_pays():
    emissions = np.zeros((9, 3000), np.float32)
    emissions[range(9), [7, 7, 7, 8, 7, 2999, 2999, 2999, 2999]] = 1
    graph = Graph.loop(3000, 1.5)
    score, path = viterbi(graph, emissions)
    assert (score, path.tolist()) == (6.5, [7] * 5 + [2999] * 4)
    assert len(graph.sources) == 9000


def test_no_path_is_reported():
    score, path = viterbi(Graph.of([0, 0], [0], [1], [0]), np.zeros((3, 1)))
    assert (score, len(path)) == (-np.inf, 0)


@pytest.mark.parametrize("frames", [1, 2, 7, 13])
def test_two_states_agree_with_brute_force(frames):
    def allowed(path):
        runs = [(state, len(list(run))) for state, run in groupby(path)]
        return all(length >= (3, 5)[state] for state, length in runs[1:-1])

    emissions = np.random.default_rng(frames).normal(size=(2, frames, 37)).astype(np.float32)
    paths = np.array(list(filter(allowed, product((0, 1), repeat=frames))))
    totals = emissions[paths, range(frames)].sum(1)
    np.testing.assert_allclose(best_scores(emissions), totals.max(0), atol=1e-5)
    np.testing.assert_array_equal(best_paths(emissions).T, paths[totals.argmax(0)])
