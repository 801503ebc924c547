"""A speaker's profile: in each band, one model for clean audio and one for noisy."""

import numpy as np

from earmark.arrays import Array
from earmark.methods.voiceprint.evidence import (
    CHANNEL_RANK,
    COMPONENTS,
    DIMENSIONS,
    EMBEDDING,
    Evidence,
    unit,
)

RELEVANCE = 8.0

PROFILE = np.dtype(
    [
        ("seconds", "<f4"),
        ("channel", "<f4", CHANNEL_RANK),
        ("embedding", "<f4", (2, EMBEDDING)),
        ("energy", "<f4", (2, COMPONENTS)),  # each component's squared length in `means`
        ("means", "i1", (2, COMPONENTS, DIMENSIONS)),  # scores are cosines, so their scale is not kept
    ]
)


def kind_weights(evidence: Evidence) -> Array:
    """[2, N]: how much each clip counts as clean and as noisy. A kind that no clip fits takes them all."""
    weights = np.stack([1 - evidence.noisiness, evidence.noisiness]) ** 2 + 0.01
    return np.asarray(weights / weights.max(1, keepdims=True), np.float32)


def profile(evidence: Evidence) -> Array:
    """One band's record, from its clips [N]."""
    record = np.zeros((), PROFILE)
    if len(evidence):
        sums = Evidence(kind_weights(evidence) @ evidence.values)
        means = sums.offsets / (sums.counts[..., None] + RELEVANCE)
        means = np.round(127 * means / np.abs(means).max((1, 2), keepdims=True))
        record["seconds"], record["channel"] = sums.seconds[0], unit(sums.channel[0])
        record["embedding"], record["energy"], record["means"] = sums.embedding, (means**2).sum(2), means
    return record


def profiles(evidence: Evidence) -> Array:
    """The records of both bands."""
    return np.stack([profile(evidence[evidence.wide == wide]) for wide in (False, True)])
