"""A clip's speech as subsegments: spans of about 1.5 s, in each of which the same one or two people speak."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from earmark.arrays import Array
from earmark.diarization.segmentation import Segmentation, frame_time
from earmark.diarization.small_embedding import small_embedding
from earmark.features import FRAME_RATE, Band, Clip

SECONDS = 1.5  # A subsegment is as near to this long as its segment allows.
_SHORTEST = 0.25  # Fewer seconds than this say nothing of a voice, and get no embedding.
_NEARBY = 0.4  # The seconds over which one subsegment's speaker stops being likely to speak in another.
_UNSURE = 0.1  # A local speaker who is heard alone for so few seconds says little about who they are.


class Embedder(Protocol):
    """A speaker embedding, such as a `Network`."""

    def features(self, clip: Clip) -> Array:
        """One row for each frame of the clip."""

    def __call__(self, frames: Array) -> Array:
        """The unit vector of any rows of `features`."""


@dataclass(frozen=True, eq=False)
class Subsegments:
    """All that diarisation keeps of one clip: its N subsegments, in order of time.

    `spans` [N, 2] are in seconds into the recording, and `counts` [N] say whether one or two people speak. `embeddings`
    [N, size] are unit vectors, or zero where a subsegment is too short. `affinity` [N, N] says how strongly time and
    the segmentation suggest that the lone speaker of the column's subsegment also speaks in the row's. `detected` [N]
    is the share of each that the clip's VAD also takes for speech.
    """

    spans: Array
    counts: Array
    embeddings: Array
    affinity: Array
    detected: Array
    band: Band

    @property
    def seconds(self) -> Array:
        """The duration of each subsegment."""
        return np.asarray(self.spans[:, 1] - self.spans[:, 0])

    @property
    def weights(self) -> Array:
        """The seconds that each embedding counts for in its voice's centroid: none if it has overlap, or is zero."""
        return np.asarray(self.seconds * (self.counts == 1) * self.embeddings.any(1), np.float32)


def subsegments(clip: Clip, segmentation: Segmentation | None, embedder: Embedder) -> Subsegments | None:
    """Cuts a clip's speech up and embeds it, or gives None if none of it is long enough.

    Without a segmentation, the clip's VAD says where one person speaks, and the small embedding where that changes.
    """
    if segmentation:
        per_frame = segmentation.counts
        frames = _cut(per_frame, segmentation.changes & (per_frame == 1), float(np.diff(frame_time(np.arange(2)))[0]))
        spans = frame_time(frames)
    else:
        per_frame = clip.activity.detected.astype(int)
        frames = _cut(per_frame, small_embedding().changes(clip), 1 / FRAME_RATE)
        spans = frames / FRAME_RATE
    counts, seconds = per_frame[frames[:, 0]], spans[:, 1] - spans[:, 0]
    if not (seconds >= _SHORTEST).any():
        return None
    features, rows = embedder.features(clip), np.round(spans * FRAME_RATE).astype(int)
    embedded = [embedder(features[first:last]) for first, last in rows[seconds >= _SHORTEST]]
    embeddings = np.zeros((len(spans), len(embedded[0])), np.float32)
    embeddings[seconds >= _SHORTEST] = embedded
    alone = seconds * (counts == 1) * (seconds >= _SHORTEST)
    affinity = _proximity(spans, alone) + (_same_local_speaker(segmentation, frames, alone) if segmentation else 0)
    detected = np.array([clip.speech[first:last].sum() / (last - first) for first, last in rows])
    return Subsegments(clip.start + spans, counts, embeddings, affinity.astype(np.float32), detected, clip.band)


def _cut(counts: Array, changes: Array, frame_seconds: float) -> Array:
    """The first frame of each subsegment, and the frame after its last: [N, 2]."""
    edges = [0, *np.flatnonzero((np.diff(counts) != 0) | changes[1:]) + 1, len(counts)]
    found: list[tuple[float, float]] = []
    for first, last in pairwise(edges):
        if first < last and counts[first]:
            found += pairwise(np.linspace(first, last, 1 + max(1, round((last - first) * frame_seconds / SECONDS))))
    return np.round(found).astype(int).reshape(-1, 2)


def _proximity(spans: Array, alone: Array) -> Array:
    """Whoever speaks just before or after a subsegment is likely to speak in it too."""
    apart = np.maximum(spans[:, None, 0] - spans[:, 1], spans[:, 0] - spans[:, None, 1]).clip(0)
    return np.asarray(np.exp(-apart / _NEARBY) * -np.expm1(-alone / _NEARBY) * (1 - np.eye(len(spans))))


def _same_local_speaker(segmentation: Segmentation, frames: Array, alone: Array) -> Array:
    """For each pair, the share of the row's local speakers' lone speech that lies in the column's subsegment."""
    activity = segmentation.activity
    plain, weighted = (
        np.array([values[:, first:last].mean(1).ravel() for first, last in frames])
        for values in (activity, activity * segmentation.weights[..., None])
    )
    heard = plain.T * alone
    return np.asarray(weighted @ (heard / (heard.sum(1, keepdims=True) + _UNSURE)))
