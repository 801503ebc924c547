"""pyannote's segmentation-3.0 (Plaquet and Bredin, Interspeech 2023), which finds up to three voices in ten seconds."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from earmark.arrays import Array
from earmark.audio import Sound
from earmark.errors import ModelError
from earmark.neural import SEGMENTATION_MODEL, open_session
from earmark.neural.cache import cache_folder, remembered_sha256, write_whole

RATE = 16000
HOP, FIELD = 270, 991  # The samples between the network's frames, and those that each frame sees.
WINDOW = 589  # The frames in ten seconds, which is the length that the network was trained on.

# The network's seven classes are the sets of at most two out of three local speakers.
POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)

_GRAPH_VERSION = 1  # Raise this when graph.py changes, so that cached graphs are made again.
_STEP = 0.55 * WINDOW  # Windows start at most this many frames apart. Closer ones cost more and gain nothing.


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What the network finds in the overlapping windows of one clip.

    `classes` [windows, frames, 7] holds the probabilities of `POWERSET` at each frame of the clip, and zeros outside
    the window. A *local speaker* is one of a window's three, and has nothing to do with those of another window.
    `weights` [windows, frames] sum to 1 at each frame, and favour the windows that have most context around it.
    """

    classes: Array
    weights: Array

    @property
    def activity(self) -> Array:
        """The probability [windows, frames, 3] that each local speaker is speaking."""
        return np.asarray(self.classes @ POWERSET)

    @property
    def counts(self) -> Array:
        """How many people speak in each frame: 0, 1 or 2, as the median over all windows' probabilities."""
        average = np.einsum("wt,wtc->tc", self.weights, self.classes)
        return np.asarray((average[:, 0] < 0.5).astype(int) + (average[:, 4:].sum(1) > 0.5))

    @property
    def changes(self) -> Array:
        """A mask of the frames at which the best-placed window hears a change from one lone speaker to another."""
        speakers = self.classes[..., 1:4].argmax(2)
        changed = np.diff(speakers, prepend=speakers[:, :1]) != 0
        return np.asarray(changed[self.weights.argmax(0), np.arange(changed.shape[1])])


def frame_time(frames: Array) -> Array:
    """The seconds into a clip at which each of the network's frames begins."""
    return np.asarray((frames * HOP + (FIELD - HOP) / 2) / RATE)


class SegmentationNetwork:
    """The network in the ONNX file at `path`. It may be called from several threads at once, and it pickles."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._session = open_session(_rewritten(path))
            self._input = self._session.get_inputs()[0].name
            self(Sound(np.zeros(RATE // 4, np.float32), RATE))
        except Exception as error:  # The errors of protobuf and ONNX Runtime share no base class.
            cause = f"not a usable segmentation model ({error})"
            raise ModelError(f"{path}: {cause}; name another, or download it again") from error

    def __call__(self, sound: Sound) -> Segmentation:
        """The segmentation of a clip's sound, which should last at least a quarter of a second."""
        samples = sound.at(RATE).samples
        frames = (len(samples) - FIELD) // HOP + 1
        length = min(frames, WINDOW)
        starts = np.linspace(0, frames - length, 1 + math.ceil((frames - length) / _STEP)).round().astype(np.int64)
        windows = starts[:, None] + np.arange(length)
        (log_probabilities,) = self._session.run(None, {self._input: samples[None, None], "windows": windows})
        classes = np.zeros((len(starts), frames, len(POWERSET)), np.float32)
        weights = np.zeros((len(starts), frames), np.float32)
        places = np.arange(len(starts))[:, None], windows
        classes[places], weights[places] = np.exp(log_probabilities), np.hamming(length)
        return Segmentation(classes, weights / weights.sum(0))

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.path,)


def _rewritten(path: Path) -> bytes:
    """The graph that `graph.rewrite` makes. It is cached, as importing onnx takes about a second."""
    cached = cache_folder() / f"segmentation-{remembered_sha256(path)[:16]}-{_GRAPH_VERSION}"
    with suppress(OSError):
        content = cached.read_bytes()
        if hashlib.sha256(graph := content[32:]).digest() == content[:32]:
            return graph
    from earmark.diarization.graph import rewrite

    graph = rewrite(path)
    with suppress(OSError):
        write_whole(cached, hashlib.sha256(graph).digest() + graph)
    return graph


@lru_cache(1)
def _on_worker(path: Path) -> SegmentationNetwork:
    return SegmentationNetwork(path if path.is_file() else SEGMENTATION_MODEL.require())
