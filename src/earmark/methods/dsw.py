"""`dsw`, Suh and Kim's discriminative score weighting, and `dsw-plus`, our freer form of it."""

from functools import partial, reduce
from operator import add
from typing import ClassVar

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.gaussian import Mixture, em
from earmark.gaussian.adapted import AdaptedSpeakers, classify, select
from earmark.mce import Loss, SoftRivals, descend
from earmark.methods.class_weights import FreeRule, PaperRule
from earmark.methods.classifier import FOLDS, Enrolment, Settings, Trace, Voice
from earmark.methods.ubm import Ubm

_MOST_SCORES = 10**8  # held-out scores in memory; beyond this, examples are thinned evenly


class Dsw(Ubm):
    rule: ClassVar[type[PaperRule | FreeRule]] = PaperRule
    relative: ClassVar[bool] = False  # whether frames score their likelihood ratio, not their likelihood
    loss: ClassVar[Loss] = Loss(SoftRivals(eta=100), gamma=20)
    steps: ClassVar[dict[str, float]] = {"own": 1e-4}

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.classes = Mixture(**section("classes", arrays))
        self.weights, self.bias = self.rule.linear(section("rule", arrays))

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Arrays:
        arrays = super().train(enrolment, settings)
        classes = em.train(
            enrolment.shards, settings.classes, enrolment.pool, stage="Finding acoustic classes"
        )
        scores, shares, labels = cls.held_out(enrolment, Mixture(**section("background", arrays)), classes)
        initial = cls.rule.initial(classes.size, len(enrolment.voices))
        rule = descend(cls.rule(scores, shares), initial, labels, cls.loss, steps=cls.steps, passes=12)
        return arrays | nest("classes", classes.arrays()) | nest("rule", rule)

    @classmethod
    def held_out(
        cls, enrolment: Enrolment, background: Mixture, classes: Mixture
    ) -> tuple[Array, Array, Array]:
        """Class scores, shares and labels of every example, under models made without the example's fold."""
        pool, voices = enrolment.pool, enrolment.voices
        means = np.stack(list(pool.map(partial(_means_without_each_fold, background), voices)), axis=1)
        most = max(1, _MOST_SCORES // (classes.size * len(voices) ** 2 * FOLDS))
        scores = np.empty((most * FOLDS * len(voices), classes.size, len(voices)), np.float32)
        shares, labels = [], []
        for fold in pool.track(range(FOLDS), FOLDS, "Scoring held-out clips"):
            speakers = AdaptedSpeakers(
                background, Mixture(background.weights, means[fold], background.variances)
            )
            for label, examples in enumerate(
                pool.map(partial(cls._fold, speakers, classes, fold, most), voices)
            ):
                for score, share in examples:
                    scores[len(labels)] = score
                    shares.append(share)
                    labels.append(label)
        return scores[: len(labels)], np.array(shares), np.array(labels)

    @classmethod
    def _fold(
        cls, speakers: AdaptedSpeakers, classes: Mixture, fold: int, most: int, voice: Voice
    ) -> list[tuple[Array, Array]]:
        examples = [example.frames for example in voice.examples() if example.fold == fold]
        return [cls.by_class(speakers, classes, frames) for frames in examples[:: len(examples) // most + 1]]

    @classmethod
    def by_class(cls, speakers: AdaptedSpeakers, classes: Mixture, frames: Array) -> tuple[Array, Array]:
        selection, members = select(speakers.background, frames), classify(classes, frames)
        scores = speakers.ratios(selection, members, classes.size)
        if not cls.relative:
            scores += np.bincount(members, selection.log_likelihoods, classes.size)[:, None]
        return scores / len(frames), np.bincount(members, minlength=classes.size).astype(np.float32) / len(
            frames
        )

    def scores(self, frames: Array) -> Array:
        scores, shares = self.by_class(self.speakers, self.classes, frames)
        return np.asarray((scores * self.weights).sum(0) + shares @ self.bias)

    def trace(self, frames: Array) -> Trace:
        selection, members = select(self.background, frames), classify(self.classes, frames)
        scores = self.frame_ratios(selection) + (0 if self.relative else selection.log_likelihoods[:, None])
        return Trace(members, scores, self.weights[members], self.bias[members])


class DswPlus(Dsw):
    rule = FreeRule
    relative = True
    steps: ClassVar[dict[str, float]] = {"shared": 1e-2, "own": 3e-3, "bias": 3e-3}


def _means_without_each_fold(background: Mixture, voice: Voice) -> Array:
    examples = voice.examples()
    by_fold = [
        em.accumulate(
            background, np.concatenate([e.frames[: None if e.fold == fold else 0] for e in examples])
        )
        for fold in range(FOLDS)
    ]
    total = reduce(add, by_fold)
    return np.array([background.adapted(total - held).means for held in by_fold], np.float32)
