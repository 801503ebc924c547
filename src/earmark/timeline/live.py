"""Sources of live audio. Each gives its sample rate, and mono chunks as soon as they arrive."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import chain
from typing import Any

import numpy as np

from earmark.arrays import Array
from earmark.audio import decode_live
from earmark.audio.container import NotAudioError
from earmark.errors import AudioError

Live = tuple[int, Iterator[Array]]

_CHUNK = 1 << 14  # bytes, at most
_BUFFER = 1.0  # seconds that the microphone may run ahead of us


def raw(pipe: BufferedIOBase, rate: int) -> Live:
    """Audio as headerless mono 16-bit little-endian PCM."""

    def chunks() -> Iterator[Array]:
        data = b""
        while fresh := pipe.read1(_CHUNK):
            data = data[len(data) // 2 * 2 :] + fresh
            yield np.frombuffer(data, "<i2", len(data) // 2)

    return rate, chunks()


@contextmanager
def encoded(pipe: BufferedIOBase, channel: int | None = None, track: int | None = None) -> Iterator[Live]:
    """Audio in any container that can be read from front to back."""
    try:
        with decode_live(pipe, channel=channel, track=track) as sounds:
            if (first := next(sounds, None)) is None:
                raise NotAudioError
            yield first.rate, (sound.samples for sound in chain([first], sounds))
    except NotAudioError:
        raise AudioError(
            "standard input: not a stream of audio; send WAV, Ogg, WebM or MP3, or raw PCM with --rate"
        ) from None
    except AudioError as error:
        raise type(error)(f"standard input: {error}") from None


@contextmanager
def microphone(device: str | None = None, rate: int | None = None, channel: int | None = None) -> Iterator[Live]:
    """Audio from a microphone. `device` is a number or part of a name; the default is the system's, at its rate."""
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise AudioError(
            f"no microphone support ({error}); install earmark[mic] and PortAudio, or pipe audio in with -"
        ) from None
    chosen = int(device) if device and device.isdecimal() else device
    channels = (channel or 0) + 1

    def chunks(stream: Any, frames: int) -> Iterator[Array]:
        while True:
            yield stream.read(frames)[0][:, -1]

    try:
        rate = rate or int(sounddevice.query_devices(chosen, "input")["default_samplerate"])
        settings = {"samplerate": rate, "channels": channels, "dtype": "float32", "latency": _BUFFER}
        with sounddevice.InputStream(device=chosen, **settings) as stream:
            yield rate, chunks(stream, rate // 20)
    except (sounddevice.PortAudioError, ValueError) as error:
        raise AudioError(
            f"the microphone cannot be used ({error}); choose a --device from `python -m sounddevice`"
        ) from None
