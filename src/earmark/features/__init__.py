"""From samples to frames: the filter bank, cepstra and speech detection."""

from earmark.features.cepstra import Mfcc
from earmark.features.clip import MIN_SPEECH, Clip, clips, stretches
from earmark.features.filterbank import FRAME_RATE, FilterBank

__all__ = ["FRAME_RATE", "MIN_SPEECH", "Clip", "FilterBank", "Mfcc", "clips", "stretches"]
