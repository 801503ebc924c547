"""`ubm`: a background mixture, adapted to each speaker by MAP (Suh and Kim's ML-GMM)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.gaussian import Mixture, Statistics, em
from earmark.gaussian.adapted import AdaptedSpeakers, Selection, select
from earmark.methods.classifier import FOLDS, Classifier, Settings, SpeakerFrames, Trace, TrainingSet, Utterance

COMPONENTS = 256
FRAMES_A_COMPONENT = 150  # with fewer, each component is one person's, and leaves nothing to adapt


def background(enrolment: TrainingSet, settings: Settings) -> Mixture:
    if settings.background:
        return settings.background
    frames = sum(enrolment.pool.map(len, enrolment.shards))
    size = settings.components or min(COMPONENTS, 1 + frames // FRAMES_A_COMPONENT)
    return em.train(enrolment.shards, size, enrolment.pool, stage="Training the background")


def adapted_means(background: Mixture, frames: Array) -> Array:
    return background.adapted(em.accumulate(background, frames)).means.astype(np.float32)


def means_without_each_fold(background: Mixture, voice: SpeakerFrames) -> tuple[Array, Array]:
    """The voice's means [FOLDS, C, D] when adapted without each fold, and the examples in each fold."""
    examples = voice.examples()
    moments = np.zeros((FOLDS, *background.coefficients.T.shape))
    for example in examples:
        moments[example.fold] += em.accumulate(background, example.frames).moments
    means = background.adapted(Statistics(moments.sum(0) - moments)).means.astype(np.float32)
    return means, np.bincount([example.fold for example in examples], minlength=FOLDS)


def at_most(count: int, examples: Sequence[Utterance]) -> list[Utterance]:
    """A seeded choice, in order. Every nth could fall in step with a list's conditions, and miss some."""
    seed = sum(len(example.frames) for example in examples)
    return [examples[n] for n in sorted(np.random.default_rng(seed).permutation(len(examples))[:count])]


class Ubm(Classifier):
    def __init__(self, arrays: Arrays) -> None:
        self.background = Mixture(**section("background", arrays))
        speakers = Mixture(**self.background.arrays() | section("speakers", arrays))
        self.speakers = AdaptedSpeakers(self.background, speakers)

    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        shared = background(enrolment, settings)
        means = enrolment.pool.map(partial(adapted_means, shared), enrolment.shards, "Adapting")
        return nest("background", shared.arrays()) | {"speakers.means": np.stack(list(means))}

    def scores(self, frames: Array) -> Array:
        return np.asarray(self.speakers.ratios(select(self.background, frames))[0] / len(frames))

    def trace(self, frames: Array) -> Trace:
        scores = self.frame_ratios(select(self.background, frames))
        return Trace(np.zeros(len(frames), int), scores, np.ones_like(scores))

    def frame_ratios(self, selection: Selection) -> Array:
        count = len(selection.frames)
        return self.speakers.ratios(selection, np.arange(count), count)
