"""Sources of live audio. Each gives its sample rate, and mono chunks as soon as they arrive."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from itertools import chain
from types import SimpleNamespace
from typing import Any

import av
import numpy as np

from earmark.arrays import Array
from earmark.audio.container import OPTIONS, frame_samples
from earmark.audio.decode import as_floats
from earmark.errors import AudioError

Live = tuple[int, Iterator[Array]]

_CHUNK = 1 << 14  # bytes, at most
_BUFFER = 1.0  # seconds that the microphone may run ahead of us


def raw(pipe: BufferedIOBase, rate: int) -> Live:
    """Mono 16-bit little-endian PCM."""

    def chunks() -> Iterator[Array]:
        data = b""
        while fresh := pipe.read1(_CHUNK):
            data = data[len(data) // 2 * 2 :] + fresh
            yield np.frombuffer(data, "<i2", len(data) // 2)

    return rate, chunks()


@contextmanager
def encoded(pipe: BufferedIOBase, channel: int | None = None) -> Iterator[Live]:
    """Any container that can be read from front to back."""
    options = OPTIONS | {"protocol_whitelist": "none", "probesize": "2048", "ignore_length": "1"}
    reader: Any = SimpleNamespace(read=pipe.read1)  # `read` would wait for a full buffer
    refusal = AudioError("standard input: not a stream of audio; send WAV, Ogg, WebM or MP3, or raw PCM with --rate")
    try:
        container = av.open(reader, "r", container_options=options, metadata_errors="replace", buffer_size=4096)
    except (av.FFmpegError, ValueError):
        raise refusal from None
    with container:
        frames = _frames(container)
        if (first := next(frames, None)) is None:
            raise refusal
        yield first.sample_rate, _mono(chain([first], frames), first.sample_rate, channel)


@contextmanager
def microphone(device: str | None = None, rate: int | None = None, channel: int | None = None) -> Iterator[Live]:
    """`device` is a number or part of a name. By default the system's own, at its own rate."""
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


def _frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    """A bad packet is skipped, and a broken container ends the stream."""
    if container.streams.audio and container.streams.audio[0].codec_context:
        stream = container.streams.audio[0]
        with suppress(av.FFmpegError):
            for packet in container.demux(stream):
                with suppress(av.FFmpegError):
                    yield from stream.decode(packet)


def _mono(frames: Iterator[av.AudioFrame], rate: int, channel: int | None) -> Iterator[Array]:
    for frame in frames:
        if frame.sample_rate != rate:
            raise AudioError("standard input: the sample rate changed; resample the stream to one rate")
        channels = as_floats(frame_samples([frame]))
        if channel is not None and channel >= channels.shape[1]:
            raise AudioError(f"standard input: it has no channel {channel}; choose another with --channel")
        yield channels.mean(1) if channel is None else channels[:, channel]
