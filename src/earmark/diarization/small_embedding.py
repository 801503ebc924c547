"""A small speaker embedding that ships with earmark, for telling a recording's voices apart without any download.

It is an x-vector network (Snyder et al., ICASSP 2018) of three layers. It keeps the mean spectrum, so it hears the
microphone as well as the voice. That helps within one recording, and makes it useless between recordings.
`scripts/train_small_embedding.py` trains it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.arrays import Array, Arrays, unit, unpack
from earmark.data import FOLDER
from earmark.features import Clip

FILE = FOLDER / "small_embedding.npz"
SPLICED = 3  # The first layer sees this many frames, and then moves on by as many.

_SIDE = 30  # So many of the first layer's rows, which make 0.9 s, are compared on each side of a possible change.
_UNLIKE = 0.35  # Below this cosine, the two sides may be different voices.


def network_input(fbank: Array) -> Array:
    """Log filter-bank frames [T, 80] as the first layer's rows [T / 3, 240], whatever their level."""
    spliced = fbank[: len(fbank) // SPLICED * SPLICED].reshape(-1, SPLICED * fbank.shape[1])
    return np.asarray(np.maximum(spliced - spliced.max(1).mean(), -14) / 4 + 1.5, np.float32)


@dataclass(frozen=True, eq=False)
class SmallEmbedding:
    """The network's `weights`: a matrix and a bias for each of the layers `first`, `second` and `output`."""

    weights: Arrays

    def features(self, clip: Clip) -> Array:
        """The frames that the network takes, which are the clip's own."""
        return clip.fbank

    def __call__(self, frames: Array) -> Array:
        """The embedding of any rows of `features`, as a unit vector."""
        hidden = self._hidden(frames)
        return unit(self._affine("output", np.concatenate([hidden.mean(0), hidden.std(0)])))

    def changes(self, clip: Clip) -> Array:
        """A mask of the frames at which the speech just before is least like that just after, and unlike it."""
        mask, frames = np.zeros(len(clip.fbank), bool), np.flatnonzero(clip.activity.detected)
        if len(frames) < 2 * _SIDE * SPLICED:
            return mask
        hidden = self._hidden(clip.fbank[frames])
        totals = np.pad(np.hstack([hidden, hidden**2]).cumsum(0, dtype=float), ((1, 0), (0, 0)))
        mean, square = np.hsplit((totals[_SIDE:] - totals[:-_SIDE]) / _SIDE, 2)
        windows = unit(self._affine("output", np.hstack([mean, np.sqrt(np.maximum(square - mean**2, 0))])))
        cosines = np.vecdot(windows[:-_SIDE], windows[_SIDE:])
        least = sliding_window_view(np.pad(cosines, _SIDE, "edge"), 2 * _SIDE + 1).min(1)
        mask[frames[(np.flatnonzero((cosines == least) & (cosines < _UNLIKE)) + _SIDE) * SPLICED]] = True
        return mask

    def _hidden(self, frames: Array) -> Array:
        hidden = network_input(frames)
        for layer in "first", "second":
            hidden = np.maximum(self._affine(layer, hidden), 0)
        return hidden

    def _affine(self, layer: str, values: Array) -> Array:
        return np.asarray(values @ self.weights[f"{layer}.matrix"] + self.weights[f"{layer}.bias"])


@cache
def small_embedding() -> SmallEmbedding:
    """The shipped network."""
    return SmallEmbedding({name: array.astype(np.float32) for name, array in unpack(FILE.read_bytes()).items()})
