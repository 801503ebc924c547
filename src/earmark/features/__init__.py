"""From samples to frames: the filter bank, cepstra, speech detection, and the front end that runs them."""

from earmark.features.cepstra import Mfcc
from earmark.features.clip import Clip
from earmark.features.filterbank import FRAME_RATE, FilterBank
from earmark.features.front_end import ENERGY_FRONT_END, FRONT_END, MIN_SPEECH, FrontEnd
from earmark.features.vad import Band

__all__ = [
    "ENERGY_FRONT_END",
    "FRAME_RATE",
    "FRONT_END",
    "MIN_SPEECH",
    "Band",
    "Clip",
    "FilterBank",
    "FrontEnd",
    "Mfcc",
]
