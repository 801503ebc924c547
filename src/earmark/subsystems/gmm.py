"""The GMM subsystem: a universal background model (UBM), MAP-adapted means, and ISV compensation.

A score is the cosine between the mean offsets of the clip and of the speaker, split by acoustic class so that the
back end can weight the classes as Suh and Kim (2014) do. Nothing here imports Numba, which takes longer to load than
a clip takes to identify. Shapes: N clips, S speakers, T frames, C components, D dimensions, M classes.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from earmark.arrays import Array
from earmark.features import Band, Clip
from earmark.features.front_end import narrowband
from earmark.gaussian import Mixture, Statistics, expand
from earmark.mce import softmax
from earmark.methods.classifier import Trace
from earmark.methods.feature_sets import NARROW, WIDE
from earmark.subsystems.interface import Subsystem
from earmark.subsystems.isv import Isv
from earmark.subsystems.statistics import ClipStatistics

COMPONENTS, DIMENSIONS, CLASSES = 128, 48, 32
FEATURES = {Band.NARROW: NARROW, Band.WIDE: WIDE}

STATISTICS = np.dtype([("counts", "f4", COMPONENTS), ("offsets", "f4", (COMPONENTS, DIMENSIONS))])
"""Baum-Welch statistics, as `isv` defines them."""

MODEL = np.dtype([("energy", "<f4", (2, COMPONENTS)), ("means", "i1", (2, COMPONENTS, DIMENSIONS))])
"""A speaker's mean offsets for clean and for noisy speech, and each component's squared length in them.

Scores are cosines, so the offsets can be kept in 8 bits without their scale.
"""

_ACOUSTIC_SCALE = 0.5  # Softer posteriors move less under noise.
_RELEVANCE = 8.0  # of MAP adaptation
_SATURATION = 4.0  # Beyond this many frames, a component's weight in the cosine stops growing.
_SCALE = 20.0  # This gives strangers' scores a spread of about 1.
_NOISY_SHARE = 0.15, 0.85  # the noisy model's share of a score, for a clean clip and for a very noisy one
_BUSIEST = 32  # components that an approximate score uses


@dataclass(frozen=True, eq=False)
class GmmSubsystem(Subsystem):
    """`classes` [M, C] is 1 where a component belongs to an acoustic class. Without `isv`, statistics stay raw."""

    name = "gmm"

    band: Band
    ubm: Mixture
    classes: Array
    isv: Isv | None = None
    models: Array = field(default_factory=lambda: np.empty(0, MODEL))

    @property
    def title(self) -> str:
        return "Gaussian mixture"

    @property
    def fingerprint(self) -> str:
        arrays = [*self.ubm.arrays().values(), *([self.isv.centre, self.isv.basis] if self.isv else [])]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

    @property
    def statistics_type(self) -> np.dtype[Any]:
        return STATISTICS

    @property
    def model_type(self) -> np.dtype[Any]:
        return MODEL

    def extract(self, clips: Sequence[Clip]) -> Array:
        records = np.zeros(len(clips), STATISTICS)
        for record, clip in zip(records, clips, strict=True):
            frames = expand(FEATURES[self.band].frames(clip.speech_fbank))
            moments = Statistics(self._posteriors(frames).T @ frames)
            record["counts"] = moments.zeroth
            record["offsets"] = (moments.first - moments.zeroth[:, None] * self.ubm.means) / self.ubm.variances**0.5
        self.compensate(records)
        return records

    def compensate(self, records: Array) -> None:
        """Take the channel out of raw statistics [N], in place."""
        if self.isv:
            records["offsets"] = self.isv.compensate(records["counts"], records["offsets"])

    def enroll(self, statistics: ClipStatistics) -> Array:
        sums, model = statistics.by_condition().records[self.name], np.zeros((), MODEL)
        means = sums["offsets"] / (sums["counts"][..., None] + _RELEVANCE)
        means = np.round(127 * means / np.abs(means).max((1, 2), keepdims=True))
        model["energy"], model["means"] = (means**2).sum(2), means
        return model

    def with_models(self, models: Array) -> Self:
        return replace(self, models=models)

    def score(self, statistics: ClipStatistics) -> Array:
        own = statistics.records[self.name]
        offsets = (own["offsets"] * _component_weights(own)[..., None]).swapaxes(0, 1)
        by_class = np.tensordot(self.classes, offsets @ self._means, 1)
        by_class = by_class.reshape(len(self.classes), len(statistics), -1, 2)
        return np.asarray(np.einsum("mnsk,nsk->nms", by_class, self._normalisers(statistics)))

    def approximate_scores(self, statistics: ClipStatistics) -> Array:
        """The cosine over the components that the clip visits most, with the model for its nearer condition."""
        (own,), condition = statistics.records[self.name], int(statistics.noisiness[0] > 0.5)
        busiest = np.argsort(-own["counts"])[:_BUSIEST]
        weights = _component_weights(own)[busiest]
        products = np.zeros(len(self.models), np.float32)
        for component, offset in zip(busiest, own["offsets"][busiest] * weights[:, None], strict=True):
            products += self._compact_means[condition, component].astype(np.float32) @ offset
        energies = (weights * own["counts"][busiest]) @ self._energy[busiest, condition::2]
        return np.asarray(products / np.sqrt(energies + 1e-9))

    def trace(self, clip: Clip, part: ClipStatistics, whole: ClipStatistics, weights: Array) -> tuple[Array, Trace]:
        """The score is linear in the frames' offsets, so each frame has an exact share.

        A frame's weight is its class's, lowered for a sound that the recording repeats often. Weights average 1 over
        `whole`. The bias is what the components within one frame differ by.
        """
        clip = clip if clip.band is self.band else narrowband(clip)
        frames, (summed,) = FEATURES[self.band].frames(clip.speech_fbank), whole.records[self.name]
        posteriors = self._posteriors(expand(frames)).astype(float)
        models = np.einsum("skcd,sk->cds", self.models["means"], self._normalisers(whole)[0], dtype=float)
        scaled = models / np.sqrt(self.ubm.variances)[..., None]
        products = np.tensordot(frames, scaled, (1, 1)) - np.einsum("cd,cds->cs", self.ubm.means, scaled)
        shares = posteriors[..., None] * products
        # Removing the channel moved all of a component's frames alike.
        shift = np.einsum("cd,cds->cs", part.records[self.name]["offsets"][0], models) - shares.sum(0)
        shares += (posteriors / (posteriors.sum(0) + 1e-30))[..., None] * shift
        factors = (weights @ self.classes) * _component_weights(summed)
        typical = np.average(factors, weights=summed["counts"])
        scores = typical * shares.sum(1)
        frame_weights = np.broadcast_to((posteriors @ factors / typical)[:, None], scores.shape)
        bias = np.einsum("tcs,c->ts", shares, factors) - frame_weights * scores
        return clip.speech, Trace((posteriors @ self.classes.T).argmax(1), scores, frame_weights, bias)

    def _posteriors(self, expanded_frames: Array) -> Array:
        """[T, C]."""
        return softmax(_ACOUSTIC_SCALE * (expanded_frames @ self.ubm.coefficients))

    def _normalisers(self, statistics: ClipStatistics) -> Array:
        """[N, S, 2]: what turns a product with the clean or the noisy model into its share of the cosine."""
        own = statistics.records[self.name]
        weights = _component_weights(own)
        clips = (np.square(own["offsets"]).sum(2) * weights / (own["counts"] + 1e-3)).sum(1)
        models = ((weights * own["counts"]) @ self._energy).reshape(len(statistics), -1, 2)
        lengths = np.sqrt(clips[:, None, None] * models + 1e-9)
        return np.asarray(_SCALE * statistics.condition_shares(*_NOISY_SHARE)[:, None] / lengths)

    @cached_property
    def _means(self) -> Array:
        """[C, D, 2S]. Each component's part is contiguous, because a clip's product with it is bound by memory."""
        by_component = self.models["means"].reshape(-1, COMPONENTS, DIMENSIONS).swapaxes(0, 1)
        return np.ascontiguousarray(by_component, np.float32).swapaxes(1, 2)

    @cached_property
    def _compact_means(self) -> Array:
        """[2, C, S, D], still in 8 bits."""
        return np.ascontiguousarray(self.models["means"].transpose(1, 2, 0, 3))

    @cached_property
    def _energy(self) -> Array:
        """[C, 2S]."""
        return np.ascontiguousarray(self.models["energy"].reshape(-1, COMPONENTS).T)


def _component_weights(records: Array) -> Array:
    """[..., C]: the factor on each component's offsets, which keeps a much repeated sound from deciding alone."""
    return np.asarray(1 / (records["counts"] + _SATURATION))
