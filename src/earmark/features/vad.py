"""Voice activity detection (VAD) by energy, and the level, noise and bandwidth of the speech that it finds.

Everything here is judged from the 80-bin mel power of one clip.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from earmark.arrays import Array
from earmark.features.filterbank import PREEMPHASIS, FilterBank

BANK = FilterBank(16000, 80, 8000)

_EDGES = np.array([100, 300, 500, 800, 1200, 1800, 2600, 3500])
_EMPHASIS = np.abs(1 - PREEMPHASIS * np.exp(2j * np.pi * BANK.centres / BANK.rate)) ** 2
_SUBBANDS = (np.digitize(BANK.centres, _EDGES)[:, None] == np.arange(1, len(_EDGES))).astype(np.float32)
# Half of the pre-emphasis is undone, so that neither rumble nor hiss sets the level.
_SUBBANDS /= _EMPHASIS[:, None] ** 0.5
_MIDDLE_AND_HIGH = (np.digitize(BANK.centres, [2000, 3400, 4500, 7000])[:, None] == [1, 3]).astype(np.float32)

_SILENT = 1e-10
_RISE = 2.5  # Steady noise stays under this multiple of its own floor.
_RANGE = 10**-4.0  # Anything this far below the loud frames is a pause.
_LEAKAGE = 0.003  # Rumble leaks into every subband, where it would seem to rise and fall as speech does.
_HANGOVER = 10  # This many frames are kept on either side of speech, because noise hides its weak sounds.
_NARROW = 10**-3.0


class Band(IntEnum):
    """The bandwidth of speech: that of a telephone, or wider. It is judged by the spectrum, not the sample rate."""

    NARROW = 0
    WIDE = 1


@dataclass(frozen=True, eq=False)
class VoiceActivity:
    """What a VAD finds in a clip.

    `detected` marks the frames of speech, and `speech` adds the hangover around them, which gives the frames to use.
    `level` is the mean power of the speech, and `snr` its ratio to the noise floor in decibels.
    """

    speech: Array
    detected: Array
    level: float = 1.0
    snr: float = 0.0
    band: Band = Band.NARROW


Vad = Callable[[Array], VoiceActivity]
"""A speech detector. It takes a clip's mel power [T, 80]."""


def energy_vad(power: Array) -> VoiceActivity:
    """The VAD that takes a frame for speech if it stands clear of the quietest tenth of the clip."""
    subbands = power @ _SUBBANDS
    loudness = subbands.sum(1)
    sounding = loudness > _SILENT
    if sounding.sum() < 10:
        return VoiceActivity(np.zeros(len(power), bool), np.zeros(len(power), bool))
    smooth = _moving_sum(subbands, 2) / 5
    # The edges of digital silence are no noise floor, so the frames near them are left out.
    steady = _moving_sum(sounding, 4) == 9
    ranked = np.sort(smooth[steady if steady.sum() >= 10 else sounding], axis=0)
    floor = ranked[len(ranked) // 10] + _SILENT
    floor += _LEAKAGE * floor.max()
    loud = ranked[-1 - len(ranked) // 50].sum()
    rise = (np.minimum(smooth / floor, 4 * _RISE).mean(1) > _RISE) & sounding
    active = rise & (loudness > _RANGE * loud) & (loudness > floor.sum())
    if not active.any():
        return VoiceActivity(active, active)
    near = _moving_sum(active, _HANGOVER) > 0
    # Taking the hangover off again leaves the active frames and the short gaps between them.
    detected = _moving_sum(near, _HANGOVER) > 2 * _HANGOVER
    level = float(loudness[active].mean())
    snr = 10 * float(np.log10(level / floor.sum()))
    return VoiceActivity(near & sounding, detected & sounding, level, snr, _band(power[sounding], active[sounding]))


def _band(power: Array, active: Array) -> Band:
    """Wide if the voice itself reaches above the telephone band. Steady hiss up there does not count."""
    middle, high = (power @ _MIDDLE_AND_HIGH).T
    hiss = 1.25 * np.sort(_moving_sum(high, 2))[len(high) // 10] / 5
    return Band.WIDE if high[active].mean() - hiss > _NARROW * middle[active].mean() else Band.NARROW


def _moving_sum(values: Array, reach: int) -> Array:
    padded = np.concatenate([values[:1]] * reach + [values] + [values[-1:]] * reach, dtype=np.float32)
    if values.ndim == 1:
        return np.convolve(padded, np.ones(2 * reach + 1, np.float32), "valid")
    return np.asarray(sum(padded[shift : shift + len(values)] for shift in range(2 * reach + 1)))
