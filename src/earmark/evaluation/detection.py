"""How well scores tell target trials from the others, whatever the threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark.evaluation.measures import equal_error_rate

TARGET_PRIOR = 0.01


class DetectionErrors(NamedTuple):
    """The equal error rate (EER), as a share, and the minimum of the normalised detection cost (minDCF)."""

    eer: float
    min_dcf: float


def detection_errors(scores: Sequence[float], targets: Sequence[bool], prior: float = TARGET_PRIOR) -> DetectionErrors:
    """The errors of trials of both kinds. A miss and a false accept cost the same, and targets have this `prior`.

    The cost is divided by that of always giving one answer, as in NIST's speaker recognition evaluations.
    """
    _, levels = np.unique(np.negative(scores), return_inverse=True)
    hits, false_accepts = (np.cumsum(np.bincount(levels + 1, kind)) for kind in (targets, np.logical_not(targets)))
    misses, false_accepts = 1 - hits / hits[-1], false_accepts / false_accepts[-1]
    cost = (prior * misses + (1 - prior) * false_accepts) / min(prior, 1 - prior)
    return DetectionErrors(equal_error_rate(false_accepts, misses), float(cost.min()))
