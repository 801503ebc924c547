"""The embedding subsystem: a pretrained network, and the cosine of its embeddings after WCCN."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from earmark.arrays import Array, Arrays, unit
from earmark.features import Clip
from earmark.methods.classifier import Trace
from earmark.neural import Network
from earmark.subsystems.interface import Subsystem
from earmark.subsystems.statistics import ClipStatistics
from earmark.subsystems.wccn import whitening, within_covariance

_SHRINKAGE = 3.0  # Stronger whitening suits the corpus that it was learnt on, and harms other languages and rooms.
_ADAPTED_SHRINKAGE = 0.5
_HALF_TRUST = 70  # With this many speakers, a gallery's own covariance counts as much as the background's.
_NOISY_SHARE = 0.1, 0.55  # the noisy model's share, for a clean clip and for a very noisy one


@dataclass(frozen=True, eq=False)
class EmbeddingSubsystem(Subsystem):
    """A clip's statistics are its unit embedding times its duration. A model is their clean and their noisy sum.

    `within` is the embeddings' covariance within speakers in the background, and `whitening` is the WCCN matrix.
    """

    name = "embedding"
    crosses_bands = True

    network: Network
    within: Array
    whitening: Array
    models: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, network: Network, within: Array) -> Self:
        """The subsystem with the background's WCCN."""
        return cls(network, within, whitening(within, _SHRINKAGE))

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
        """The cosine to a blend of the clean and the noisy model that suits each clip."""
        clips, shares = self._projected(statistics.records[self.name]), statistics.condition_shares(*_NOISY_SHARE)
        products = (clips @ self._models.reshape(-1, clips.shape[1]).T).reshape(len(clips), -1, 2)
        squared_lengths = np.square(shares).sum(1)[:, None] + 2 * shares.prod(1)[:, None] * self._overlaps
        return np.asarray((np.vecdot(products, shares[:, None]) / np.sqrt(squared_lengths))[:, None])

    def trace(self, clip: Clip, part: ClipStatistics, whole: ClipStatistics, weights: Array) -> tuple[Array, Trace]:
        """An embedding is no sum over frames, so the clip's own score is spread evenly over them."""
        count = int(clip.speech.sum())
        shares = weights @ self.score(part)[0] * (part.seconds / whole.seconds / count)
        return clip.speech, Trace.estimated(np.tile(shares, (count, 1)))

    def adaptation(self, speakers: Sequence[ClipStatistics], size: int) -> Arrays:
        own, trust = within_covariance([clips.records[self.name] for clips in speakers]), size / (size + _HALF_TRUST)
        shrinkage = _SHRINKAGE * (_ADAPTED_SHRINKAGE / _SHRINKAGE) ** trust
        return {"whitening": whitening(self.within + trust * (own - self.within), shrinkage)}

    def adapted(self, adaptation: Arrays) -> Self:
        return replace(self, whitening=adaptation["whitening"])

    def _projected(self, embeddings: Array) -> Array:
        return unit(embeddings @ self.whitening)

    @cached_property
    def _models(self) -> Array:
        """[S, 2, size]."""
        return self._projected(self.models.reshape(-1, len(self.whitening))).reshape(len(self.models), 2, -1)

    @cached_property
    def _overlaps(self) -> Array:
        """[S]: the cosine of each speaker's clean model to their noisy one."""
        return np.asarray(np.vecdot(self._models[:, 0], self._models[:, 1]))
