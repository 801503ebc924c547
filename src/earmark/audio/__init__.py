"""Any audio or video in, mono samples out."""

from earmark.audio.decode import AudioInput, channel_count, decode, decode_live, read, stated_seconds, track_numbers
from earmark.audio.files import drained
from earmark.audio.flac import encode_flac
from earmark.audio.resample import Resampler
from earmark.audio.sound import Sound

__all__ = [
    "AudioInput",
    "Resampler",
    "Sound",
    "channel_count",
    "decode",
    "decode_live",
    "drained",
    "encode_flac",
    "read",
    "stated_seconds",
    "track_numbers",
]
