"""`ubm`: a universal background model (UBM), adapted to each speaker by MAP (the ML-GMM of Suh and Kim, 2014)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.gaussian import Mixture, Statistics, em
from earmark.gaussian.adapted import AdaptedSpeakers, Selection, select
from earmark.methods.classifier import FOLDS, Classifier, Settings, SpeakerFrames, Trace, TrainingSet, Utterance

COMPONENTS = 256
FRAMES_A_COMPONENT = 150  # With fewer, each component would be one person's, and leave nothing to adapt.


def background(enrolment: TrainingSet, settings: Settings) -> Mixture:
    """The UBM: the pretrained one in `settings` if there is one, or else one trained on all the enrolment frames."""
    if settings.background:
        return settings.background
    frames = sum(enrolment.pool.map(len, enrolment.shards))
    size = settings.components or min(COMPONENTS, 1 + frames // FRAMES_A_COMPONENT)
    return em.train(enrolment.shards, size, enrolment.pool, stage="Training the background")


def adapted_means(background: Mixture, frames: Array) -> Array:
    """The UBM's means [C, D] after MAP adaptation to `frames`."""
    return background.adapted(em.accumulate(background, frames)).means.astype(np.float32)


def means_without_each_fold(background: Mixture, voice: SpeakerFrames) -> tuple[Array, Array]:
    """A speaker's means [FOLDS, C, D] when adapted without each fold, and the number of examples in each fold."""
    examples = voice.examples()
    moments = np.zeros((FOLDS, *background.coefficients.T.shape))
    for example in examples:
        moments[example.fold] += em.accumulate(background, example.frames).moments
    means = background.adapted(Statistics(moments.sum(0) - moments)).means.astype(np.float32)
    return means, np.bincount([example.fold for example in examples], minlength=FOLDS)


def at_most(count: int, examples: Sequence[Utterance]) -> list[Utterance]:
    """A seeded choice of `count` examples, in their order.

    Taking every nth could fall in step with a list's conditions, and so miss some of them.
    """
    seed = sum(len(example.frames) for example in examples)
    return [examples[n] for n in sorted(np.random.default_rng(seed).permutation(len(examples))[:count])]


class Ubm(Classifier):
    """The GMM-UBM classifier, which picks the likeliest speaker (Suh and Kim, 2014, equation 3)."""

    def __init__(self, arrays: Arrays) -> None:
        self.background = Mixture(**section("background", arrays))
        speakers = Mixture(**self.background.arrays() | section("speakers", arrays))
        self.speakers = AdaptedSpeakers(self.background, speakers)

    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        """The UBM and each speaker's adapted means."""
        shared = background(enrolment, settings)
        means = enrolment.pool.map(partial(adapted_means, shared), enrolment.shards, "Adapting")
        return nest("background", shared.arrays()) | {"speakers.means": np.stack(list(means))}

    def scores(self, frames: Array) -> Array:
        """Each speaker's mean log-likelihood ratio to the UBM, [S]."""
        return np.asarray(self.speakers.ratios(select(self.background, frames))[0] / len(frames))

    def trace(self, frames: Array) -> Trace:
        """Each frame's log-likelihood ratios, all in one class and with equal weights."""
        scores = self.frame_ratios(select(self.background, frames))
        return Trace(np.zeros(len(frames), int), scores, np.ones_like(scores))

    def frame_ratios(self, selection: Selection) -> Array:
        """The log-likelihood ratio of each frame for each speaker, [T, S]."""
        count = len(selection.frames)
        return self.speakers.ratios(selection, np.arange(count), count)
