"""The acoustic features that the GMMs model: each paper's, and our own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array
from earmark.features import Clip, FilterBank, Mfcc
from earmark.features.cepstra import cosine_basis, deltas
from earmark.features.vad import BANK

FeatureSet = Callable[[Clip], Array]
"""A feature extractor, which gives a row for each of the clip's frames, pauses included."""

_SUH_KIM = Mfcc(FilterBank(8000, 23, 4000, milliseconds=20))
_WANG_FAN = Mfcc(FilterBank(16000, 23, 8000, milliseconds=30))

_LOWEST_CUTOFF = int(np.searchsorted(BANK.centres, 2600))
_CUTOFF_STEP = 2.5  # Speech alone does not lose this much mean log power from one bin to the next.
_ROLL_OFF = 0.3  # of log power in each bin


def suh_kim(clip: Clip) -> Array:
    """The features of Suh and Kim (2014, section 4): log energy and 12 MFCCs, at 8 kHz."""
    return _one_a_frame(_SUH_KIM, clip)


def wang_fan(clip: Clip) -> Array:
    """The features of Wang and Fan (2002, section 3.1): 12 MFCCs, their deltas and delta energy, at 16 kHz."""
    static = _one_a_frame(_WANG_FAN, clip)
    return np.hstack([static[:, 1:], deltas(static)])


def _one_a_frame(mfcc: Mfcc, clip: Clip) -> Array:
    # Frames of another length than the clip's can number one more or one fewer.
    frames = mfcc(clip.sound.at(mfcc.bank.rate).samples)
    return np.asarray(frames[np.minimum(np.arange(len(clip.speech)), len(frames) - 1)])


@dataclass(frozen=True)
class PartlyNormalisedMfcc:
    """MFCCs and deltas with partial cepstral mean normalisation, from the clip's own filter bank.

    The bins between `low` and `high` Hz give `cepstra` coefficients, of which the first `moving` also have deltas.
    Each bin gets a floor of `mask` times its mean power, which hides reverberation and noise. The cepstral mean is part
    voice and part microphone, so only the share `centring` of it is removed: half did better than none or all.
    """

    low: float
    high: float
    cepstra: int
    moving: int
    mask: float = 0.003
    centring: float = 0.5

    def __call__(self, clip: Clip) -> Array:
        return self.frames(clip.fbank, clip.speech)

    def frames(self, fbank: Array, speech: Array | slice = slice(None)) -> Array:
        """The features [T, D] of the log mel power `fbank`, with means taken over the frames `speech`."""
        first, last = np.searchsorted(BANK.centres, [self.low, self.high])
        power = np.exp(_extended(fbank[:, :last], speech)[:, first:])
        power += self.mask * power[speech].mean(0)
        static = np.log(power, out=power) @ cosine_basis(int(last - first), self.cepstra)
        return np.hstack([static - self.centring * static[speech].mean(0), deltas(static[:, : self.moving])])


def _extended(fbank: Array, speech: Array | slice) -> Array:
    """The log mel power with the bins above a sharp cutoff filled in from the last bin below it.

    Codecs and telephone lines leave such a step in the spectrum. A GMM would take it for part of the voice, and so
    find everyone alike who shares it.
    """
    levels = fbank[speech].mean(0)
    steps = np.flatnonzero(-np.diff(levels[_LOWEST_CUTOFF:]) > _CUTOFF_STEP)
    if not len(steps):
        return fbank
    edge = _LOWEST_CUTOFF + steps[0]
    filling = fbank[:, [edge]] - _ROLL_OFF * np.arange(fbank.shape[1] - edge, dtype=fbank.dtype)
    return np.hstack([fbank[:, :edge], np.maximum(fbank[:, edge:], filling)])


WIDE = PartlyNormalisedMfcc(40, 7600, 34, 14)
NARROW = PartlyNormalisedMfcc(60, 3800, 30, 18)
