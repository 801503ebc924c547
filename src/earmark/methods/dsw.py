"""`dsw`, the discriminative score weighting of Suh and Kim (2014, section 3), and `dsw-plus`, our freer form of it."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain
from typing import ClassVar

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.gaussian import Mixture, em
from earmark.gaussian.adapted import AdaptedSpeakers, classify, select
from earmark.mce import Loss, SoftRivals, descend
from earmark.methods.class_weights import FreeRule, PaperRule
from earmark.methods.classifier import FOLDS, Settings, SpeakerFrames, Trace, TrainingSet
from earmark.methods.ubm import Ubm, at_most, means_without_each_fold

PASSES = 6
MOST_SCORES = 10**8  # Beyond this many held-out scores in memory, the examples are thinned.


class Dsw(Ubm):
    """The GMM-UBM classifier with a weight for each speaker and acoustic class (Suh and Kim, 2014, equation 6)."""

    rule: ClassVar[type[PaperRule | FreeRule]] = PaperRule
    relative: ClassVar[bool] = False  # If true, a frame scores its likelihood ratio and not its likelihood.
    loss: ClassVar[Loss] = Loss(SoftRivals(eta=100), gamma=5)
    steps: ClassVar[dict[str, float]] = {"own": 6e-4}

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.classes = Mixture(**section("classes", arrays))
        self.weights, self.bias = self.rule.linear(section("rule", arrays))

    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        """The arrays of `ubm`, a GMM whose components are the acoustic classes, and the weights trained by MCE."""
        arrays = super().train(enrolment, settings)
        classes = em.train(enrolment.shards, settings.classes, enrolment.pool, stage="Finding acoustic classes")
        rule = cls.learn(*cls.held_out(enrolment, Mixture(**section("background", arrays)), classes))
        return arrays | nest("classes", classes.arrays()) | nest("rule", rule)

    @classmethod
    def learn(cls, scores: Array, shares: Array, labels: Array) -> Arrays:
        """The parameters of the weights, trained by MCE on what `held_out` returns."""
        initial = cls.rule.initial(*scores.shape[1:])
        return descend(cls.rule(scores, shares), initial, labels, cls.loss, steps=cls.steps, passes=PASSES)

    @classmethod
    def held_out(
        cls, enrolment: TrainingSet, background: Mixture, *classes: Mixture, most_scores: int = MOST_SCORES
    ) -> tuple[Array, Array, Array]:
        """Class scores, shares and labels of every example, under models made without the example's fold."""
        pool, voices = enrolment.pool, enrolment.voices
        means, counts = zip(*pool.map(partial(means_without_each_fold, background), voices), strict=True)
        shape = sum(each.size for each in classes), len(voices)
        most = max(1, most_scores // (shape[0] * len(voices) ** 2 * FOLDS))
        counts_by_fold = np.minimum(counts, most).T
        labels = np.concatenate([np.repeat(np.arange(len(voices)), row) for row in counts_by_fold])
        scores, shares = (
            np.empty((len(labels), *shape), np.float32),
            np.empty((len(labels), shape[0]), np.float32),
        )
        row = 0
        for fold in pool.track(range(FOLDS), FOLDS, "Scoring held-out clips"):
            without = Mixture(background.weights, np.stack([own[fold] for own in means]), background.variances)
            score = partial(cls._fold, AdaptedSpeakers(background, without), classes, fold, most)
            for example in chain.from_iterable(pool.map(score, voices)):
                scores[row], shares[row] = example
                row += 1
        return scores, shares, labels

    @classmethod
    def _fold(
        cls, speakers: AdaptedSpeakers, classes: Sequence[Mixture], fold: int, most: int, voice: SpeakerFrames
    ) -> list[tuple[Array, Array]]:
        examples = [example for example in voice.examples() if example.fold == fold]
        return [cls.by_class(speakers, classes, example.frames) for example in at_most(most, examples)]

    @classmethod
    def by_class(cls, speakers: AdaptedSpeakers, classes: Sequence[Mixture], frames: Array) -> tuple[Array, Array]:
        """A clip's class scores [M, S] and shares [M], as `class_weights` defines them.

        With several GMMs of classes, their rows follow one another, and the frames are still scored only once.
        """
        *firsts, size = accumulate((each.size for each in classes), initial=0)
        members = np.column_stack([classify(each, frames) for each in classes]) + firsts
        selection = select(speakers.background, frames)
        scores = speakers.ratios(selection, members, size)
        if not cls.relative:
            scores += np.bincount(members.ravel(), selection.log_likelihoods.repeat(len(classes)), size)[:, None]
        shares = np.bincount(members.ravel(), minlength=size).astype(np.float32)
        return scores / len(frames), shares / len(frames)

    def scores(self, frames: Array) -> Array:
        """Each speaker's weighted score (equation 7) divided by the number of frames, [S]."""
        scores, shares = self.by_class(self.speakers, [self.classes], frames)
        return np.asarray((scores * self.weights).sum(0) + shares @ self.bias)

    def trace(self, frames: Array) -> Trace:
        """Each frame's acoustic class, with its scores, weights and biases."""
        selection, members = select(self.background, frames), classify(self.classes, frames)
        scores = self.frame_ratios(selection) + (0 if self.relative else selection.log_likelihoods[:, None])
        return Trace(members, scores, self.weights[members], self.bias[members])


class DswPlus(Dsw):
    """`Dsw` on log-likelihood ratios, with a bias for each class and with weights that need not sum to 1."""

    rule = FreeRule
    relative = True
    loss = Loss(SoftRivals(eta=100), gamma=10)
    steps: ClassVar[dict[str, float]] = {"shared": 2e-2, "own": 2e-3, "bias": 2e-2}
