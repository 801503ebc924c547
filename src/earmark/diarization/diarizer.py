"""The pipeline: segment and embed each clip, cluster the embeddings into voices, and reconstruct their turns.

It follows pyannote's (Bredin, Interspeech 2023), but embeds each moment once, in short subsegments. That is faster than
embedding every window's local speakers, and it corrects the segmentation where that confuses two voices.
"""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from earmark.arrays import Array
from earmark.diarization.clustering import Clusters, cluster
from earmark.diarization.reconstruction import reconstruct
from earmark.diarization.results import Diarization
from earmark.diarization.segmentation import SegmentationNetwork
from earmark.diarization.small_embedding import small_embedding
from earmark.diarization.subsegments import Embedder, Subsegments, subsegments
from earmark.errors import UsageError
from earmark.features import MIN_SPEECH, Band, Clip
from earmark.features.front_end import CLIP_SECONDS
from earmark.parallel import Pool, in_order, one_blas_thread

MAX_SPEAKERS = 200

_THRESHOLDS = {Band.WIDE: 0.65, Band.NARROW: 0.7}  # All voices are more alike by telephone.
_SMALL_EMBEDDING_THRESHOLD = 0.75
_CLUSTERED = 0.8  # Shorter subsegments are too noisy to found a voice, and only join one afterwards.

Seeds = Mapping[Band, Array]
"""For each band, the unit embeddings [people, size] of those who may be speaking."""


@dataclass(frozen=True)
class Diarizer:
    """Finds who spoke when. It pickles, and may be used from several threads at once.

    Without `segmentation`, it takes each clip's VAD for the speech, and finds no overlap. Without `network`, it uses
    the small embedding that ships with earmark. `shortcomings` says so in words for the user.
    """

    segmentation: SegmentationNetwork | None = None
    network: Embedder | None = None

    @property
    def shortcomings(self) -> list[str]:
        """What is lost for want of each missing model."""
        losses = [
            (self.segmentation, "Without the segmentation model, overlap is not found and turns are less exact."),
            (self.network, "Without the neural embedding model, voices are told apart less well."),
        ]
        return [loss for model, loss in losses if model is None]

    def __call__(
        self, clips: Iterable[Clip], speakers: int | None = None, seeds: Seeds | None = None, pool: Pool | None = None
    ) -> Diarization:
        """The diarisation of a recording's clips, which are read once and not kept: `analyse`, then `resolve`."""
        check_speakers(speakers)
        return self.resolve(self.analyse(clips, pool), speakers, seeds)

    def analyse(self, clips: Iterable[Clip], pool: Pool | None = None, seconds: float = 0.0) -> list[Subsegments]:
        """The subsegments of each clip with speech, on as many threads as `pool` has jobs. This takes the time.

        `seconds` is the recording's length, if known, for the pool's progress bar.
        """
        pool, analysed = pool or Pool(1), []
        jobs, expected = min(pool.jobs, Pool().jobs), math.ceil(seconds / CLIP_SECONDS)
        progress = iter(pool.track(range(expected), expected, "Finding who speaks"))
        with one_blas_thread():
            if jobs == 1:
                results: Iterable[Subsegments | None] = map(self.subsegments, clips)
            else:  # A pool maps only over sequences, and a pipe's clips cannot all be held at once.
                results = in_order(ThreadPoolExecutor(jobs), self.subsegments, clips, ahead=2 * jobs)
            for result in results:
                analysed += [result] if result else []
                next(progress, None)
        deque(progress, maxlen=0)  # The number of clips was only an estimate, and the bar must reach its end.
        return analysed

    def subsegments(self, clip: Clip) -> Subsegments | None:
        """Segments and embeds one clip, or gives None if it has no speech."""
        if clip.speech_seconds < MIN_SPEECH:
            return None
        segmentation = self.segmentation(clip.sound) if self.segmentation else None
        return subsegments(clip, segmentation, self.embedder)

    def resolve(
        self, analysed: Sequence[Subsegments], speakers: int | None = None, seeds: Seeds | None = None
    ) -> Diarization:
        """Clusters what `analyse` found into voices, at most `speakers` if given, and reconstructs their turns.

        `seeds` must come from the same network. They keep apart two people who sound alike, and keep one together.
        """
        check_speakers(speakers)
        if not analysed:
            return Diarization()
        band = max(Band, key=lambda band: sum(clip.seconds.sum() for clip in analysed if clip.band is band))
        embeddings = np.concatenate([clip.embeddings for clip in analysed])
        weights = np.concatenate([clip.weights for clip in analysed])
        if not weights.any():  # Nobody ever speaks alone.
            weights = np.asarray(embeddings.any(1), np.float32)
        chosen = weights >= min(_CLUSTERED, weights.max())
        points = Clusters(embeddings[chosen] * weights[chosen, None], weights[chosen])
        voices = cluster(points, self.threshold(band), speakers, seeds.get(band) if seeds and self.network else None)
        return replace(reconstruct(analysed, voices.centroids, self.threshold(band)), band=band)

    def share_a_voice(self, first: Diarization, second: Diarization) -> bool:
        """Whether two of this diariser's results, each of which has some voices, seem to have one in common."""
        left, right = (
            Clusters(np.array([v.embedding for v in found.voices]), np.array([v.seconds for v in found.voices]))
            for found in (first, second)
        )
        return bool((left.corrected @ right.corrected.T).max() >= self.threshold(Band.WIDE))

    @property
    def embedder(self) -> Embedder:
        """The network, or the small embedding in its place."""
        return self.network or small_embedding()

    def threshold(self, band: Band) -> float:
        """The corrected cosine above which two clusters of this diariser's embeddings are one voice."""
        return _THRESHOLDS[band] if self.network else _SMALL_EMBEDDING_THRESHOLD


def check_speakers(speakers: int | None) -> None:
    """Raises UsageError unless `speakers` is None or a possible number of voices."""
    if speakers is not None and speakers not in range(1, MAX_SPEAKERS + 1):
        raise UsageError(f"the number of speakers must be from 1 to {MAX_SPEAKERS}, not {speakers}")
