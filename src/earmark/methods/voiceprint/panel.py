"""Scoring clips against profiles of one band."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from earmark.arrays import Array
from earmark.methods.voiceprint.evidence import COMPONENTS, DIMENSIONS, Evidence
from earmark.methods.voiceprint.metric import Metric

_SATURATION = 4.0  # frames beyond which a component's say stops growing
_SCALE = 20.0  # brings the mixture's cosine near the spread of the embedding's normalised score


def kind_shares(evidence: Evidence) -> Array:
    """[..., 2]: how far a clip is scored by the clean model and by the noisy one."""
    noisy = 0.15 + 0.7 * evidence.noisiness
    return np.stack([1 - noisy, noisy], axis=-1)


def emphasis(evidence: Evidence) -> Array:
    """[..., C]: the factor on each component's summed offsets."""
    return np.asarray(1 / (evidence.counts + _SATURATION))


@dataclass(frozen=True, eq=False)
class Panel:
    """S profile records. `classes` [M, C] is 1 where a component belongs to an acoustic class."""

    records: Array
    metric: Metric
    classes: Array

    def terms(self, evidence: Evidence) -> Array:
        """[N, M + 1, S] for clips [N]: the mixture's score by class, then the embedding's."""
        return np.concatenate([self.mixture_terms(evidence), self.embedding_term(evidence)[:, None]], axis=1)

    def mixture_terms(self, evidence: Evidence) -> Array:
        """The cosine of clip and model offsets, over the components that the clip visits, split by class."""
        offsets = (evidence.offsets * emphasis(evidence)[..., None]).swapaxes(0, 1)
        by_class = np.tensordot(self.classes, offsets @ self._means, 1)
        by_class = by_class.reshape(len(self.classes), len(evidence), -1, 2)
        return np.asarray(np.einsum("mnsk,nsk->nms", by_class, self.normalisers(evidence)))

    def normalisers(self, evidence: Evidence) -> Array:
        """[N, S, 2]: what turns a product with the clean or noisy model into its share of the cosine."""
        weights = emphasis(evidence)
        clip = (np.square(evidence.offsets).sum(2) * weights / (evidence.counts + 1e-3)).sum(1)
        models = ((weights * evidence.counts) @ self._energy).reshape(len(evidence), -1, 2)
        return np.asarray(_SCALE * kind_shares(evidence)[:, None] / np.sqrt(clip[:, None, None] * models + 1e-9))

    def embedding_term(self, evidence: Evidence) -> Array:
        if not evidence.embedding.any():
            return np.zeros((len(evidence), len(self.records)), np.float32)
        (clips, clip_scale), (models, model_scale) = self.metric.project(evidence.embedding), self._embeddings
        normalised = (clips @ models.T) * (clip_scale[:, None] + model_scale) / 2
        return np.asarray((normalised.reshape(len(evidence), -1, 2) @ kind_shares(evidence)[..., None])[..., 0])

    def rough_scores(self, evidence: Evidence, components: int = 32) -> Array:
        """[S] for one clip, at a fraction of the cost: the embedding's term, else the busiest components'."""
        if evidence.embedding.any():
            return np.asarray(self.embedding_term(evidence[None])[0])
        kind, busiest = int(evidence.noisiness > 0.5), np.argsort(-evidence.counts)[:components]
        weights = emphasis(evidence)[busiest]
        offsets = evidence.offsets[busiest] * weights[:, None]
        products = np.zeros(len(self.records), np.float32)
        for component, offset in zip(busiest, offsets, strict=True):
            products += self._compact_means[kind, component].astype(np.float32) @ offset
        return np.asarray(
            products / np.sqrt((weights * evidence.counts[busiest]) @ self._energy[busiest, kind::2] + 1e-9)
        )

    @cached_property
    def _means(self) -> Array:
        """[C, D, 2S]. Each component's part is contiguous, as a clip's product with it is bound by memory."""
        by_component = self.records["means"].reshape(-1, COMPONENTS, DIMENSIONS).swapaxes(0, 1)
        return np.ascontiguousarray(by_component, np.float32).swapaxes(1, 2)

    @cached_property
    def _compact_means(self) -> Array:
        """[2, C, S, D], still 8-bit."""
        return np.ascontiguousarray(self.records["means"].transpose(1, 2, 0, 3))

    @cached_property
    def _energy(self) -> Array:
        return np.ascontiguousarray(self.records["energy"].reshape(-1, COMPONENTS).T)

    @cached_property
    def _embeddings(self) -> tuple[Array, Array]:
        return self.metric.project(self.records["embedding"].reshape(2 * len(self.records), -1))
