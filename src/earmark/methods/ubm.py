"""`ubm`: a background mixture, adapted to each speaker by MAP (Suh and Kim's ML-GMM)."""

from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.gaussian import Mixture, em
from earmark.gaussian.adapted import AdaptedSpeakers, Selection, select
from earmark.methods.classifier import Classifier, Enrolment, Settings, Trace

COMPONENTS = 256


def background(enrolment: Enrolment, settings: Settings) -> Mixture:
    if settings.background:
        return settings.background
    size = settings.components or COMPONENTS
    return em.train(enrolment.shards, size, enrolment.pool, stage="Training the background")


def adapted_means(background: Mixture, frames: Array) -> Array:
    return background.adapted(em.accumulate(background, frames)).means.astype(np.float32)


class Ubm(Classifier):
    def __init__(self, arrays: Arrays) -> None:
        self.background = Mixture(**section("background", arrays))
        speakers = Mixture(**self.background.arrays() | section("speakers", arrays))
        self.speakers = AdaptedSpeakers(self.background, speakers)

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Arrays:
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
