"""Fusion and calibration, for one method in one band."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array
from earmark.backend.calibration import Calibration, Quality
from earmark.backend.decision import Decision


@dataclass(frozen=True, eq=False)
class Backend:
    """`weights` holds, by subsystem, a weight for each term of its score.

    A large gallery adapts the rest: `threshold_offset` is added to the threshold for naming one of its speakers, and
    `tail_scale` is how far below that threshold a tenth of its strangers come.
    """

    weights: Mapping[str, Array]
    calibration: Calibration
    threshold_offset: float = 0.0
    tail_scale: float = np.inf

    def fuse(self, raw: Mapping[str, Array]) -> Array:
        """One score [N, S] for each clip and speaker, from each subsystem's raw scores [N, M, S]."""
        return np.asarray(sum(weights @ raw[name] for name, weights in self.weights.items()))

    def decide(self, scores: Array, quality: Quality) -> Decision:
        """From one clip's fused scores [S]."""
        if quality.size == 1:
            return self.calibration(scores, quality.terms())
        return self.calibration(scores - self.threshold_offset, quality.terms(), self.tail_scale)
