"""Which frames hold speech, and how noisy and how wide it is, judged from the 80-bin mel power."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array
from earmark.features.filterbank import PREEMPHASIS, FilterBank

BANK = FilterBank(16000, 80, 8000)

_EDGES = np.array([100, 300, 500, 800, 1200, 1800, 2600, 3500])
_EMPHASIS = np.abs(1 - PREEMPHASIS * np.exp(2j * np.pi * BANK.centres / BANK.rate)) ** 2
_BANDS = (np.digitize(BANK.centres, _EDGES)[:, None] == np.arange(1, len(_EDGES))).astype(np.float32)
_BANDS /= _EMPHASIS[:, None] ** 0.5  # half undone: neither rumble nor hiss should set the level
_MIDDLE_AND_HIGH = (np.digitize(BANK.centres, [2000, 3400, 4500, 7000])[:, None] == [1, 3]).astype(np.float32)

_SILENT = 1e-10
_RISE = 2.5  # steady noise stays under this multiple of its own floor
_RANGE = 10**-4.0  # anything this far below the loud frames is a pause
_LEAKAGE = 0.003  # rumble leaks into every band, where it would seem to rise and fall as speech does
_HANGOVER = 10  # frames kept on either side of speech, whose weak sounds noise hides
_NARROW = 10**-3.0


@dataclass(frozen=True, eq=False)
class Activity:
    """`speech` marks the frames to use: the `voiced` ones and their edges. `level` is theirs, in power."""

    speech: Array
    voiced: Array
    level: float = 1.0
    snr: float = 0.0
    wide: bool = False


def detect(power: Array) -> Activity:
    """Speech rises and falls, so a frame is voiced if it stands clear of the quietest tenth of the audio."""
    bands = power @ _BANDS
    loudness = bands.sum(1)
    sounding = loudness > _SILENT
    if sounding.sum() < 10:
        return Activity(np.zeros(len(power), bool), np.zeros(len(power), bool))
    smooth = _moving_sum(bands, 2) / 5
    steady = _moving_sum(sounding, 4) == 9  # away from digital silence, whose edges are no noise floor
    ranked = np.sort(smooth[steady if steady.sum() >= 10 else sounding], axis=0)
    floor = ranked[len(ranked) // 10] + _SILENT
    floor += _LEAKAGE * floor.max()
    loud = ranked[-1 - len(ranked) // 50].sum()
    rise = (np.minimum(smooth / floor, 4 * _RISE).mean(1) > _RISE) & sounding
    voiced = rise & (loudness > _RANGE * loud) & (loudness > floor.sum())
    if not voiced.any():
        return Activity(voiced, voiced)
    near = _moving_sum(voiced, _HANGOVER) > 0
    # Less the outer edges of what is near, that leaves the voiced frames and the short gaps between them.
    spoken = _moving_sum(near, _HANGOVER) > 2 * _HANGOVER
    level = float(loudness[voiced].mean())
    snr = 10 * float(np.log10(level / floor.sum()))
    return Activity(near & sounding, spoken & sounding, level, snr, _is_wide(power[sounding], voiced[sounding]))


def _is_wide(power: Array, voiced: Array) -> bool:
    """Whether the voice itself reaches above the telephone band; steady hiss up there does not count."""
    middle, high = (power @ _MIDDLE_AND_HIGH).T
    hiss = 1.25 * np.sort(_moving_sum(high, 2))[len(high) // 10] / 5
    return bool(high[voiced].mean() - hiss > _NARROW * middle[voiced].mean())


def _moving_sum(values: Array, reach: int) -> Array:
    padded = np.concatenate([values[:1]] * reach + [values] + [values[-1:]] * reach, dtype=np.float32)
    if values.ndim == 1:
        return np.convolve(padded, np.ones(2 * reach + 1, np.float32), "valid")
    return np.asarray(sum(padded[shift : shift + len(values)] for shift in range(2 * reach + 1)))
