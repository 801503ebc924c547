"""The embedding subsystem: a pretrained network, and the cosine after WCCN with symmetric score normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.features import Clip
from earmark.methods.classifier import Trace
from earmark.neural import Network
from earmark.subsystems.interface import Subsystem
from earmark.subsystems.statistics import ClipStatistics
from earmark.subsystems.wccn import Wccn

_HALF_TRUST = 70  # With this many speakers, a gallery's own covariances count as much as the background's.


@dataclass(frozen=True, eq=False)
class EmbeddingSubsystem(Subsystem):
    """A clip's statistics are its unit embedding times its duration. A model is their clean and their noisy sum."""

    name = "embedding"

    network: Network
    wccn: Wccn
    models: Array = field(default_factory=lambda: np.empty(0))

    @property
    def title(self) -> str:
        return "neural embedding"

    @property
    def fingerprint(self) -> str:
        return self.network.spec.checksum

    @property
    def statistics_type(self) -> np.dtype[Any]:
        return np.dtype(("f4", self.network.spec.size))

    @property
    def model_type(self) -> np.dtype[Any]:
        return np.dtype(("<f4", (2, self.network.spec.size)))

    def extract(self, clips: Sequence[Clip]) -> Array:
        return np.array([c.speech_seconds * self.network(self.network.features(c)[c.activity.context]) for c in clips])

    def enroll(self, statistics: ClipStatistics) -> Array:
        return np.asarray(statistics.by_condition().records[self.name])

    def with_models(self, models: Array) -> Self:
        return replace(self, models=models)

    def score(self, statistics: ClipStatistics) -> Array:
        (clips, clip_scales), (models, model_scales) = self.wccn.project(statistics.records[self.name]), self._models
        normalised = (clips @ models.T) * (clip_scales[:, None] + model_scales) / 2
        return np.asarray(statistics.condition_shares[:, None] @ normalised.reshape(len(clips), -1, 2).swapaxes(1, 2))

    def trace(self, clip: Clip, part: ClipStatistics, whole: ClipStatistics, weights: Array) -> tuple[Array, Trace]:
        """An embedding is no sum over frames, so the clip's own score is spread evenly over them."""
        count = int(clip.speech.sum())
        shares = weights @ self.score(part)[0] * (part.seconds / whole.seconds / count)
        return clip.speech, Trace.estimated(np.tile(shares, (count, 1)))

    def adaptation(self, speakers: Sequence[ClipStatistics]) -> Arrays:
        own = Wccn.train([clips.records[self.name] for clips in speakers])
        return dict(vars(self.wccn.toward(own, len(speakers) / (len(speakers) + _HALF_TRUST))))

    def adapted(self, adaptation: Arrays) -> Self:
        return replace(self, wccn=Wccn(**adaptation))

    @cached_property
    def _models(self) -> tuple[Array, Array]:
        return self.wccn.project(self.models.reshape(2 * len(self.models), -1))
