import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from earmark.gaussian import Mixture, Statistics, em, expand, kernels
from earmark.gaussian.adapted import AdaptedSpeakers, classify, select
from earmark.jit import LANES, aligned, exp32, kernel, load, log32, store
from earmark.parallel import Pool


def random_mixture(rng, size, dimensions):
    shape = size, dimensions
    return Mixture(rng.dirichlet(np.full(size, 5)), rng.normal(0, 1.5, shape), rng.uniform(0.5, 2, shape))


def draw(rng, mixture, count):
    which = rng.choice(mixture.size, count, p=mixture.weights)
    return rng.normal(mixture.means[which], np.sqrt(mixture.variances[which])).astype(np.float32)


def densities(mixture, frames):
    """log(weight × density) as [T, C], by SciPy in float64."""
    each = norm.logpdf(frames[:, None].astype(float), mixture.means, np.sqrt(mixture.variances))
    return each.sum(2) + np.log(mixture.weights)


@kernel
def exp_and_log(x):
    """By lanes, then one at a time."""
    out = np.empty((4, len(x)), np.float32)
    for n in range(0, len(x), LANES):
        store(out, (0, n), exp32(load(x, (n,))))
        store(out, (1, n), log32(load(x, (n,))))
    for n in range(len(x)):
        out[2, n], out[3, n] = exp32(x[n]), log32(x[n])
    return out


def test_exp_agrees_with_numpy():
    x = np.linspace(-59, 59, 1000 * LANES, dtype=np.float32)
    assert np.abs(exp_and_log(x)[::2] / np.exp(x.astype(float)) - 1).max() < 1e-5


def test_exp_never_gives_a_denormal_or_infinity():
    x = np.resize(np.float32([-np.inf, -1e30, -100, 100, 1e30, np.inf]), LANES)
    assert np.allclose(np.log2(exp_and_log(x)[::2]), 86 * np.sign(x))


def test_log_agrees_with_numpy():
    x = np.geomspace(1e-26, 1e26, 1000 * LANES, dtype=np.float32)
    assert np.abs(exp_and_log(x)[1::2] - np.log(x.astype(float))).max() < 1e-5


def test_aligned_arrays_begin_on_a_cache_line():
    assert {aligned((n, 3)).ctypes.data % 64 for n in range(1, 20)} == {0}


@pytest.mark.parametrize(("size", "dimensions", "count"), [(1, 1, 1), (7, 3, 65), (64, 13, 2500), (70, 40, 64)])
def test_statistics_agree_with_scipy(size, dimensions, count):
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, size, dimensions)
    frames = draw(rng, mixture, count)
    expected, statistics = densities(mixture, frames), em.accumulate(mixture, frames)
    assert statistics.log_likelihood == pytest.approx(logsumexp(expected, 1).sum(), rel=1e-5)
    assert np.allclose(statistics.moments, softmax(expected, 1).T @ expand(frames), rtol=1e-3, atol=1e-3)


def test_no_frames_give_no_statistics_and_no_score():
    mixture, nothing = random_mixture(np.random.default_rng(0), 4, 3), np.empty((0, 3))
    assert not em.accumulate(mixture, nothing).moments.any()
    speakers = AdaptedSpeakers(mixture, Mixture(mixture.weights, mixture.means[None] + 1, mixture.variances))
    assert speakers.ratios(select(mixture, nothing)).tolist() == [[0]]


@pytest.mark.filterwarnings("ignore:Best performing initialization")
def test_a_pass_agrees_with_scikit_learn():
    rng = np.random.default_rng(1)
    start = random_mixture(rng, 5, 4)
    frames = draw(rng, start, 3000) + np.float32(0.3)
    initial = {
        "weights_init": start.weights,
        "means_init": start.means,
        "precisions_init": 1 / start.variances,
    }
    theirs = GaussianMixture(5, covariance_type="diag", max_iter=1, reg_covar=0, **initial).fit(frames.astype(float))
    ours = em.maximise(em.accumulate(start, frames), 0)
    assert np.allclose(ours.weights, theirs.weights_, atol=1e-5)
    assert np.allclose(ours.means, theirs.means_, atol=1e-4)
    assert np.allclose(ours.variances, theirs.covariances_, atol=1e-3)


@pytest.mark.parametrize("count", [4000, 200_000], ids=["whole", "thinned"])
def test_training_finds_the_mixture_however_frames_are_shared_out(count):
    truth = Mixture(np.array([0.2, 0.3, 0.5]), np.array([[-6.0], [0], [7]]), np.array([[1], [0.5], [2]]))
    frames = draw(np.random.default_rng(2), truth, count)
    for shards, pool in [([frames], None), (np.split(frames, [0, 1, 1500]), Pool(2))]:
        found = em.train(shards, 3, pool, passes=30)
        order = found.means[:, 0].argsort()
        assert np.allclose(found.weights[order], truth.weights, atol=0.02)
        assert np.allclose(found.means[order], truth.means, atol=0.1)
        assert np.allclose(found.variances[order], truth.variances, rtol=0.15)


def test_variances_stop_at_the_floor():
    frames = np.random.default_rng(3).normal(size=(1000, 2)).astype(np.float32)
    frames[:300] = 5  # as digital silence gives
    variances = em.train([frames], 4).variances
    assert np.allclose(variances.min(0), em.VARIANCE_FLOOR * frames.var(0), rtol=1e-3)


def test_a_starved_component_moves_to_the_data():
    frames = np.random.default_rng(4).normal(size=(500, 1))
    start = Mixture(np.full(2, 0.5), np.array([[0.0], [1000]]), np.ones((2, 1)))
    moved = em.maximise(em.accumulate(start, frames), 0.01)
    assert moved.weights.tolist() == [0.5, 0.5]
    assert np.allclose(np.sort(moved.means[:, 0]), frames.mean() + np.array([-0.3, 0.3]) * frames.std(), atol=1e-4)


@pytest.mark.parametrize("frames", [np.eye(3), np.ones((50, 3)), np.ones((1, 3))], ids=["few", "equal", "one"])
def test_more_components_than_the_frames_can_fill(frames):
    mixture = em.train([frames], 16)
    assert mixture.size == 16
    assert mixture.weights.sum() == pytest.approx(1)
    assert np.isfinite(mixture.coefficients).all()


def test_map_weighs_the_frames_against_the_prior():
    prior = Mixture(np.full(2, 0.5), np.array([[0.0], [100]]), np.ones((2, 1)))
    adapted = prior.adapted(em.accumulate(prior, np.full((48, 1), 2)), relevance=16)
    assert np.allclose(adapted.means, [[2 * 48 / 64], [100]])


def test_statistics_add_and_subtract():
    rng = np.random.default_rng(5)
    mixture = random_mixture(rng, 6, 3)
    frames = draw(rng, mixture, 300)
    whole, first, rest = (em.accumulate(mixture, part) for part in (frames, frames[:100], frames[100:]))
    assert isinstance(first + rest, Statistics)
    assert np.allclose((first + rest).moments, whole.moments, atol=1e-3)
    assert (whole - first).log_likelihood == pytest.approx(rest.log_likelihood)


@pytest.mark.parametrize(("size", "count", "beam"), [(1, 5, 8), (3, 5, 99), (100, 5, 2), (100, 1, 8), (33, 12, 99)])
def test_selection_agrees_with_sorting(size, count, beam):
    rng = np.random.default_rng(6)
    mixture = random_mixture(rng, size, 4)
    frames = draw(rng, mixture, 150)
    expected, selection = densities(mixture, frames), select(mixture, frames, count, float(beam))
    best = np.pad(-np.sort(-expected, 1), [(0, 0), (0, count)], constant_values=-np.inf)[:, :count]
    best[best < best[:, :1] - beam] = -np.inf
    chosen = np.where(selection.components < 0, -np.inf, np.take_along_axis(expected, selection.components, 1))
    assert np.allclose(chosen, best, atol=1e-3)
    assert np.allclose(selection.log_likelihoods, logsumexp(best, 1), atol=1e-3)
    assert np.allclose(np.exp(selection.log_posteriors), softmax(best, 1), atol=1e-3)
    assert (classify(mixture, frames) == expected.argmax(1)).all()


def test_frames_that_are_not_numbers_choose_real_components():
    mixture = random_mixture(np.random.default_rng(7), 5, 2)
    assert select(mixture, np.array([[np.nan, 0], [np.inf, 1]])).components.max() < 5


@pytest.mark.parametrize(("count", "dimensions", "own_shapes"), [(1, 3, False), (600, 3, False), (33, 17, True)])
def test_ratios_agree_with_scipy(count, dimensions, own_shapes):
    rng = np.random.default_rng(8)
    background = random_mixture(rng, 8, dimensions)
    weights, variances = background.weights, background.variances
    if own_shapes:
        weights = rng.dirichlet(np.full(8, 5), count)
        variances = variances * rng.uniform(0.7, 1.4, (count, 8, dimensions))
    means = background.means + rng.normal(0, 0.3, (count, 8, dimensions))
    frames = draw(rng, background, 300)
    each = zip(np.broadcast_to(weights, (count, 8)), means, np.broadcast_to(variances, means.shape), strict=True)
    expected = np.column_stack([logsumexp(densities(Mixture(*parts), frames), 1) for parts in each])
    expected -= logsumexp(densities(background, frames), 1)[:, None]
    speakers = AdaptedSpeakers(background, Mixture(weights, means, variances))
    selection = select(background, frames, 8, np.inf)
    assert np.allclose(speakers.ratios(selection, np.arange(300), 300), expected, atol=2e-3)
    twice = np.column_stack([np.arange(300) % 2, np.full(300, 2)])
    sums = [expected[::2].sum(0), expected[1::2].sum(0), expected.sum(0)]
    assert np.allclose(speakers.ratios(selection, twice, 3), sums, atol=0.1)


def test_chosen_moments_share_a_frame_among_its_components_only():
    rng = np.random.default_rng(9)
    mixture = random_mixture(rng, 6, 3)
    frames, moments = draw(rng, mixture, 50), np.ones((6, 7), np.float32)
    kernels.chosen_moments(frames, np.tile(np.int32([4, 1, -1]), (50, 1)), mixture.coefficients.T.copy(), -2.0, moments)
    expected = np.ones((6, 7))
    expected[[4, 1]] -= 2 * softmax(densities(mixture, frames)[:, [4, 1]], 1).T @ expand(frames)
    assert np.allclose(moments, expected, atol=1e-2)


def test_memory_does_not_grow_with_frames_times_components_or_speakers():
    rng = np.random.default_rng(10)
    mixture = random_mixture(rng, 512, 3)
    speakers = AdaptedSpeakers(
        mixture, Mixture(mixture.weights, np.tile(mixture.means, (512, 1, 1)), mixture.variances)
    )

    def peak(frames):
        tracemalloc.start()  # it sees Numba's arrays as well as NumPy's
        em.accumulate(mixture, frames)
        speakers.ratios(select(mixture, frames))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    frames = draw(rng, mixture, 50_000)
    peak(frames[:10])
    assert peak(frames) < 100 * len(frames)  # a density for each component would be 2,048 bytes a frame


def test_training_logs_a_likelihood_that_rises_to_that_of_the_result(caplog):
    rng = np.random.default_rng(11)
    frames = draw(rng, random_mixture(rng, 2, 3), 2000)
    with caplog.at_level("DEBUG", "earmark"):
        mixture = em.train([frames], 2, passes=40)
    logged = [record.args[-1] for record in caplog.records]
    assert len(logged) == 40
    assert (np.diff(logged) > -1e-4).all()
    assert logged[0] + 0.1 < logged[-1] == pytest.approx(logsumexp(densities(mixture, frames), 1).mean(), abs=1e-3)
