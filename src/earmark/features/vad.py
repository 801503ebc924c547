"""Voice activity detection (VAD), and the level, noise and bandwidth of the speech that is found.

Everything here is judged from the 80-bin mel power of one clip.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from earmark.arrays import Array
from earmark.features.filterbank import PREEMPHASIS, FilterBank
from earmark.features.vad_network import speech_mask

BANK = FilterBank(16000, 80, 8000)

_EDGES = np.array([100, 300, 500, 800, 1200, 1800, 2600, 3500])
_EMPHASIS = np.abs(1 - PREEMPHASIS * np.exp(2j * np.pi * BANK.centres / BANK.rate)) ** 2
_SUBBANDS = (np.digitize(BANK.centres, _EDGES)[:, None] == np.arange(1, len(_EDGES))).astype(np.float32)
# Half of the pre-emphasis is undone, so that neither rumble nor hiss sets the level.
_SUBBANDS /= _EMPHASIS[:, None] ** 0.5
_MIDDLE_AND_HIGH = (np.digitize(BANK.centres, [2000, 3400, 4500, 7000])[:, None] == [1, 3]).astype(np.float32)

_SILENT = 1e-10
_FEWEST = 10  # frames from which anything is measured
_RISE = 2.5  # Steady noise stays under this multiple of its own floor.
_RANGE = 10**-4.0  # Anything this far below the loud frames is a pause.
_LEAKAGE = 0.003  # Rumble leaks into every subband, where it would seem to rise and fall as speech does.
_HANGOVER = 10  # This many frames are kept on either side of speech, because noise hides its weak sounds.
_NEURAL_HANGOVER = 5
_CONTEXT, _NOISY_CONTEXT = 50, 150  # frames on either side of speech; more in noise, which hides whole words
_NOISY = 15  # decibels of SNR
_NARROW = 10**-3.0


class Band(IntEnum):
    """The bandwidth of speech: that of a telephone, or wider. It is judged by the spectrum, not the sample rate."""

    NARROW = 0
    WIDE = 1


@dataclass(frozen=True, eq=False)
class VoiceActivity:
    """What a VAD finds in a clip.

    `detected` marks the frames of speech, and `speech` adds the hangover around them, which gives the frames to use.
    `context` adds the short pauses too, which an embedding network was trained with and does better for hearing.
    `level` is the mean power of the speech, and `snr` its ratio to the noise floor in decibels.
    """

    speech: Array
    detected: Array
    context: Array
    level: float = 1.0
    snr: float = 0.0
    band: Band = Band.NARROW

    def select(self, change: Callable[[Array], Array]) -> "VoiceActivity":
        """The same result with `change` applied to each of its masks."""
        return replace(self, speech=change(self.speech), detected=change(self.detected), context=change(self.context))


Vad = Callable[[Array], VoiceActivity]
"""A speech detector. It takes a clip's mel power [T, 80]."""


def neural_vad(power: Array) -> VoiceActivity:
    """The VAD that asks a small neural network, which tells speech from music and noise."""
    energy = _Energy(power)
    detected = speech_mask(power) & energy.sounding
    if not detected.any():
        return VoiceActivity(detected, detected, detected)
    loud = energy.active & detected
    return energy.activity(detected, _near(detected, _NEURAL_HANGOVER), loud if loud.sum() >= _FEWEST else detected)


def energy_vad(power: Array) -> VoiceActivity:
    """The VAD that takes a frame for speech if it stands clear of the quietest tenth of the clip."""
    energy = _Energy(power)
    if not energy.active.any():
        return VoiceActivity(energy.active, energy.active, energy.active)
    speech = _near(energy.active, _HANGOVER)
    # Taking the hangover off again leaves the active frames and the short gaps between them.
    return energy.activity(_moving_sum(speech, _HANGOVER) > 2 * _HANGOVER, speech, energy.active)


class _Energy:
    """A clip's noise floor, and the frames that are `sounding` at all and `active` above that floor."""

    def __init__(self, power: Array) -> None:
        subbands = power @ _SUBBANDS
        self._power, self._loudness = power, subbands.sum(1)
        self.sounding = self._loudness > _SILENT
        if self.sounding.sum() < _FEWEST:
            self.sounding = self.active = np.zeros(len(power), bool)
            return
        smooth = _moving_sum(subbands, 2) / 5
        # The edges of digital silence are no noise floor, so the frames near them are left out.
        steady = _moving_sum(self.sounding, 4) == 9
        ranked = np.sort(smooth[steady if steady.sum() >= _FEWEST else self.sounding], axis=0)
        floor = ranked[len(ranked) // 10] + _SILENT
        floor += _LEAKAGE * floor.max()
        loud, self._floor = ranked[-1 - len(ranked) // 50].sum(), floor.sum()
        rise = (np.minimum(smooth / floor, 4 * _RISE).mean(1) > _RISE) & self.sounding
        self.active = rise & (self._loudness > _RANGE * loud) & (self._loudness > self._floor)

    def activity(self, detected: Array, speech: Array, loud: Array) -> VoiceActivity:
        """The result for these masks, with the level, SNR and band that the frames `loud` have."""
        sounding, level = self.sounding, float(self._loudness[loud].mean())
        snr = 10 * float(np.log10(level / self._floor))
        context = _near(detected, _NOISY_CONTEXT if snr < _NOISY else _CONTEXT)
        masks = speech & sounding, detected & sounding, context & sounding
        return VoiceActivity(*masks, level, snr, _band(self._power[sounding], loud[sounding]))


def _near(mask: Array, reach: int) -> Array:
    """The frames within `reach` of one in `mask`."""
    return _moving_sum(mask, reach) > 0


def _band(power: Array, active: Array) -> Band:
    """Wide if the voice itself reaches above the telephone band. Steady hiss up there does not count."""
    middle, high = (power @ _MIDDLE_AND_HIGH).T
    hiss = 1.25 * np.sort(_moving_sum(high, 2))[len(high) // 10] / 5
    return Band.WIDE if high[active].mean() - hiss > _NARROW * middle[active].mean() else Band.NARROW


def _moving_sum(values: Array, reach: int) -> Array:
    padded = np.concatenate([values[:1].repeat(reach, 0), values, values[-1:].repeat(reach, 0)], dtype=np.float32)
    if values.ndim == 1:
        return np.convolve(padded, np.ones(2 * reach + 1, np.float32), "valid")
    return np.asarray(sum(padded[shift : shift + len(values)] for shift in range(2 * reach + 1)))
