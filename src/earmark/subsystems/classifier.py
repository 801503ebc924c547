"""The adapter that makes a subsystem of any of the papers' methods."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.corpus import Recording
from earmark.features import Clip
from earmark.methods import classifier_named
from earmark.methods.classifier import Classifier, Settings, SpeakerFrames, Trace, TrainingSet
from earmark.parallel import Pool
from earmark.subsystems.interface import Subsystem
from earmark.subsystems.statistics import ClipStatistics

_SEGMENT = 25  # frames that are scored together when a classifier gives no trace


@dataclass(frozen=True, eq=False)
class ClassifierSubsystem(Subsystem):
    """A paper's `method`, which is trained on all speakers at once and is the same in both bands.

    A clip's statistics are its scores times its duration, and a speaker's model is their number in the classifier.
    """

    name = "classifier"

    method: str
    settings: Settings
    classifier: Classifier | None = None
    count: int = 0
    models: Array = field(default_factory=lambda: np.empty(0, int))

    @property
    def title(self) -> str:
        return self.method

    @property
    def fingerprint(self) -> str:
        return self.method

    @property
    def statistics_type(self) -> np.dtype[Any]:
        return np.dtype(("f4", (self.count,)))

    @property
    def model_type(self) -> np.dtype[Any]:
        return np.dtype(int)

    def train(self, speakers: Sequence[Sequence[Recording]], pool: Pool) -> Arrays:
        """The classifier's parameters, from each speaker's recordings."""
        frames = pool.keep(partial(SpeakerFrames.of, self.settings), speakers, "Reading")
        return classifier_named(self.method).train(TrainingSet(frames, pool), self.settings)

    def trained(self, parameters: Arrays, count: int) -> Self:
        """The subsystem with the `parameters` that `train` gave for `count` speakers."""
        return replace(self, classifier=classifier_named(self.method)(parameters), count=count, models=np.arange(count))

    def extract(self, clips: Sequence[Clip]) -> Array:
        assert self.classifier
        return np.array([clip.speech_seconds * self.classifier.scores(self.settings.frames(clip)) for clip in clips])

    def extract_narrowband(self, clips: Sequence[Clip]) -> Array:
        return self.extract(clips)

    def enroll(self, statistics: ClipStatistics) -> Array:
        return np.asarray(statistics.total().records[self.name][0].argmax())

    def with_models(self, models: Array) -> Self:
        return replace(self, models=models)

    def score(self, statistics: ClipStatistics) -> Array:
        return np.asarray((statistics.records[self.name] / statistics.seconds[:, None])[:, None, self.models])

    def trace(self, clip: Clip, part: ClipStatistics, whole: ClipStatistics, weights: Array) -> tuple[Array, Trace]:
        """Scores are given less the average speaker's, because what all share of a log-likelihood is far larger than
        what tells them apart.
        """
        assert self.classifier
        frames, used = self.settings.frames(clip), self.settings.used(clip)
        scale = weights * part.seconds / whole.seconds / len(frames)

        def relative(scores: Array) -> Array:
            return np.asarray(scale * (scores[:, self.models] - scores.mean(1, keepdims=True) * (self.count > 1)))

        if trace := self.classifier.trace(frames):
            scores, frame_weights = relative(trace.scores), trace.weights[:, self.models]
            weighted = relative(trace.weights * trace.scores + trace.bias)
            return used, Trace(trace.classes, scores, frame_weights, weighted - frame_weights * scores)
        segments = np.array_split(frames, -(-len(frames) // _SEGMENT))
        scores = np.repeat(list(map(self.classifier.scores, segments)), list(map(len, segments)), axis=0)
        scores += part.records[self.name] / part.seconds - scores.mean(0)
        return used, Trace.estimated(relative(scores))
