"""What a large gallery learns about telling its own speakers apart, from their held-out clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.methods.classifier import FOLDS
from earmark.methods.voiceprint.evidence import Evidence
from earmark.methods.voiceprint.fusion import stranger_spread, train_weights
from earmark.methods.voiceprint.metric import Metric
from earmark.methods.voiceprint.panel import Panel
from earmark.methods.voiceprint.profile import profile

FEWEST_SPEAKERS = 20
_HALF_TRUST = 70  # speakers at which the gallery's own metric counts as much as the shipped one
_REACH = 0.5
_TESTS = 3000


@dataclass(frozen=True, eq=False)
class Tuning:
    """`strictness` is added to the threshold for naming one of the gallery's speakers, and `gap` is how far below
    that a tenth of its strangers come.
    """

    metric: Metric
    weights: Array
    strictness: float = 0.0
    gap: float = np.inf

    def scores(self, panel: Panel, evidence: Evidence) -> Array:
        return np.asarray(self.weights @ panel.terms(evidence[None])[0])

    def refined(self, speakers: Sequence[tuple[Evidence, Array]], classes: Array) -> "Tuning":
        """`speakers` holds each one's clips in this band, and the fold of each clip."""
        speakers = [(clips, folds) for clips, folds in speakers if len(np.unique(folds)) > 1]
        if len(speakers) < FEWEST_SPEAKERS:
            return self
        trust = len(speakers) / (len(speakers) + _HALF_TRUST)
        metric = self.metric.toward(Metric.of([clips.embedding for clips, _ in speakers]), trust)
        every = sum(len(clips) for clips, _ in speakers) // _TESTS + 1
        terms, labels = [], []
        for fold in range(FOLDS):
            panel = Panel(np.stack([profile(clips[folds != fold]) for clips, folds in speakers]), metric, classes)
            tests = [clips.values[folds == fold][fold % every :: every] for clips, folds in speakers]
            labels.append(np.repeat(np.arange(len(speakers)), [len(rows) for rows in tests]))
            if len(labels[-1]):
                terms.append(panel.terms(Evidence(np.concatenate(tests, dtype=np.float32))))
        held_out = np.concatenate(terms), np.concatenate(labels)
        weights = train_weights(*held_out, self.weights, _REACH * trust)
        # The calibration holds only while strangers' scores keep their spread.
        weights *= stranger_spread(*held_out, self.weights) / stranger_spread(*held_out, weights)
        return Tuning(metric, weights.astype(np.float32))

    def arrays(self) -> Arrays:
        metric = self.metric
        return {
            "weights": self.weights,
            "strictness": np.array(self.strictness),
            "gap": np.array(self.gap),
            "centre": metric.centre,
            "within": metric.within,
            "between": metric.between,
        }

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        return cls(
            Metric(arrays["centre"], arrays["within"], arrays["between"]),
            arrays["weights"],
            float(arrays["strictness"]),
            float(arrays["gap"]),
        )
