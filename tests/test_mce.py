import numpy as np
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import norm

from earmark.gaussian import Mixture
from earmark.gaussian.adapted import select
from earmark.mce import BestRivals, Loss, SoftRivals, descend
from earmark.methods.class_weights import FreeRule, PaperRule
from earmark.methods.ubm_mce import PARTS, AdaptedDiscriminant

LOSS = Loss(SoftRivals(eta=2), gamma=0.7)


def finite_differences(function, values, step=1e-6):
    steps = step * np.eye(values.size).reshape(-1, *values.shape)
    return np.reshape([(function(values + h) - function(values - h)) / (2 * step) for h in steps], values.shape)


def test_the_loss_is_suh_and_kims():
    scores = np.array([[0.3, 1.0, -0.2, 0.9]])
    measure = -1.0 + np.log(np.mean(np.exp(2 * np.array([0.3, -0.2, 0.9])))) / 2
    assert LOSS(scores, np.array([1]))[0] == pytest.approx(expit(0.7 * measure))


def test_the_loss_is_wang_and_fans():
    scores = np.array([[0.3, 1.0, -0.2, 0.9]])
    assert Loss(BestRivals(2), 3, 0.5)(scores, np.array([1]))[0] == pytest.approx(expit(3 * (0.6 - 1) - 0.5))
    assert Loss(BestRivals(5), 3)(scores, np.array([1]))[0] == pytest.approx(expit(3 * (1 / 3 - 1)))


def test_huge_scores_and_absent_speakers_leave_the_loss_finite():
    loss, gradient = Loss(SoftRivals(750), 0.1)(np.array([[-1e5, -np.inf, -1e5 - 10]]), np.array([0]))
    assert loss == pytest.approx(expit(-1))
    assert np.allclose(gradient, 0.1 * loss * (1 - loss) * np.array([-1, 0, 1]))


@pytest.mark.parametrize("loss", [LOSS, Loss(BestRivals(3), 2, 0.4), Loss(BestRivals(9), 1)])
def test_the_gradient_of_the_loss(loss):
    scores, labels = np.random.default_rng(0).normal(size=(4, 6)), np.array([0, 5, 2, 2])
    assert np.allclose(loss(scores, labels)[1], finite_differences(lambda s: loss(s, labels)[0], scores), atol=1e-7)


@pytest.mark.parametrize("rule", [PaperRule, FreeRule])
def test_the_gradient_of_class_weights(rule):
    rng = np.random.default_rng(1)
    scorer, batch, labels = (
        rule(rng.normal(size=(7, 3, 4)), rng.random((7, 3))),
        np.array([5, 0, 2]),
        np.array([1, 3, 1]),
    )
    parameters = {name: rng.normal(0, 0.3, value.shape) for name, value in rule.initial(3, 4).items()}
    scores, backward = scorer(parameters, batch)
    for name, gradient in backward(LOSS(scores, labels)[1]).items():

        def loss(value, name=name):
            return LOSS(scorer(parameters | {name: value}, batch)[0], labels)[0]

        assert np.allclose(gradient, finite_differences(loss, parameters[name]), atol=1e-7)


@pytest.mark.parametrize("parts", [PARTS, ("weights",), ("means",), ("variances",)], ids="+".join)
def test_the_gradient_of_adapted_speakers(parts):
    rng = np.random.default_rng(2)
    background = Mixture(rng.dirichlet(np.full(4, 5)), rng.normal(size=(4, 3)), rng.uniform(0.5, 2, (4, 3)))
    means, labels, optimism = (
        background.means + rng.normal(0, 0.3, (3, 4, 3)),
        np.array([0, 2, 1, 2]),
        rng.random(4),
    )
    examples = [select(background, rng.normal(size=(length, 3)), count=2) for length in (5, 9, 20, 7)]
    scorer = AdaptedDiscriminant(background, means, examples, labels, optimism)
    changes = {name: rng.normal(0, 0.2, value.shape) for name, value in scorer.unchanged(parts).items()}

    def oracle(changes):
        """The same scores in float64, from the definitions."""
        weights = background.weights * np.exp(changes.get("weights", np.zeros((3, 4))))
        centres = means + np.sqrt(background.variances) * changes.get("means", 0)
        spreads = np.sqrt(background.variances * np.exp(changes.get("variances", 0)))
        scores = []
        for example in examples:
            densities = norm.logpdf(example.frames[:, None, None], centres, spreads).sum(3)
            densities += np.log(weights / weights.sum(1, keepdims=True))
            chosen = np.take_along_axis(densities, example.components[:, None], 2)
            scores.append(logsumexp(chosen, 2).mean(0) - example.log_likelihoods.mean())
        return scores - np.eye(3)[labels] * optimism[:, None]

    scores, backward = scorer(changes, np.arange(4))
    assert np.allclose(scores, oracle(changes), atol=1e-3)
    gradients = backward(LOSS(scores, labels)[1])
    for name in parts:
        expected = finite_differences(lambda v, name=name: LOSS(oracle(changes | {name: v}), labels)[0], changes[name])
        assert np.abs(gradients[name] - expected).max() < 2e-3 * np.abs(expected).max()


def test_descent_learns_to_ignore_a_misleading_class():
    rng = np.random.default_rng(3)
    labels = rng.integers(5, size=600)
    scores = np.stack([np.eye(5)[labels] + rng.normal(0, 0.1, (600, 5)), rng.normal(0, 2, (600, 5))], axis=1)
    scorer, initial = FreeRule(scores, np.ones((600, 2))), FreeRule.initial(2, 5)
    learnt = descend(scorer, initial, labels, LOSS, steps={"shared": 0.2}, passes=10)
    before, after = ((scorer(each, np.arange(600))[0].argmax(1) != labels).mean() for each in (initial, learnt))
    assert before > 0.5
    assert after < 0.01
    assert not learnt["own"].any()
    assert not initial["shared"].any()


def test_one_speaker_has_nothing_to_learn():
    scorer = PaperRule(np.ones((3, 2, 1)), np.ones((3, 2)))
    learnt = descend(scorer, scorer.initial(2, 1), np.zeros(3, int), LOSS, steps={"own": 1}, passes=2)
    assert not learnt["own"].any()


def test_descent_logs_the_loss_of_each_pass(caplog):
    rng = np.random.default_rng(4)
    labels = rng.integers(5, size=600)
    scorer = FreeRule(np.eye(5)[labels, None] + rng.normal(0, 0.1, (600, 1, 5)), np.ones((600, 1)))
    initial = FreeRule.initial(1, 5)
    with caplog.at_level("DEBUG", "earmark"):
        descend(scorer, initial, labels, LOSS, steps={"shared": 0.01}, passes=4)
    logged = [record.args[-1] for record in caplog.records]
    assert len(logged) == 4
    assert (np.diff(logged) < 0).all()
    assert logged[0] == pytest.approx(LOSS(scorer(initial, np.arange(600))[0], labels)[0], abs=0.005)
