"""The one loop that reads and decodes packets with PyAV, for files and for live audio."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import av
import numpy as np
from av.audio.frame import format_dtypes
from av.container import InputContainer

from earmark.arrays import Array
from earmark.audio.files import FileView
from earmark.audio.ogg import LARGEST_PAGE
from earmark.errors import AudioError

_RETRIES = 2000  # an Ogg demuxer searches 64 kB for the next page at each try
_TAIL = 4096  # bytes, beyond an unfinished packet, that may be left unread in a file that is merely cut short


def unreadable(error: OSError) -> AudioError:
    """The error for a fault of the disk, the network or the file's permissions."""
    return AudioError(f"cannot be read ({error.strerror or error}); give a readable file")


def decoded_frames(
    container: InputContainer, stream: av.AudioStream, file: FileView | None, on_damage: Callable[[], None]
) -> Iterator[av.AudioFrame]:
    """Every frame of a track that can be decoded. `file` holds the container's bytes, and is None for a pipe.

    Damage is skipped, and `on_damage` is called when there is sound on both sides of it. Where the rest of a file
    cannot be reached this raises `AudioError`, since a part must not pass for the whole.
    """
    decode, packets = stream.codec_context.decode, _packets(container, stream, file)
    if file and container.format.name == "wav" and stream.codec_context.name.startswith("pcm_"):
        packets = _joined(packets)
    begun = damaged = False
    for packet in packets:
        try:
            frames = decode(packet)
        except av.FFmpegError:
            damaged = begun
            continue
        if frames:
            if damaged:
                on_damage()
            begun, damaged = True, False
            yield from frames


def _packets(container: InputContainer, stream: av.AudioStream, file: FileView | None) -> Iterator["av.Packet[Any]"]:
    """The track's packets. Many demuxers find their place again after damage, if they are asked again."""
    last, index = None, stream.index
    errors: list[Exception] = []  # those since the last packet
    while len(errors) < _RETRIES:
        try:
            for packet in container.demux():  # the packets of a video also show how far the file has been read
                if packet.size:
                    last, errors = packet, []
                if packet.stream_index == index:
                    yield packet
            break
        except IndexError:  # PyAV trips at the very end of a file in which a new stream has appeared
            break
        except (av.FFmpegError, ValueError) as error:
            errors.append(error)
            if isinstance(error, OSError) and len(errors) > 1:  # each try at a failing disk may take seconds
                break
        except OSError as error:
            raise unreadable(error) from None
    if not errors:
        return
    tail = LARGEST_PAGE if container.format.name == "ogg" else _TAIL
    if file and (last is None or file.is_blank_from((last.pos or 0) + 2 * last.size + tail)):
        return  # the file is only cut short
    if isinstance(errors[-1], OSError):
        raise unreadable(errors[-1])
    raise AudioError("it is damaged or changes its format midway, and the rest cannot be read; export it again")


def _joined(packets: Iterator["av.Packet[Any]"]) -> Iterator["av.Packet[Any]"]:
    """PCM in larger packets, because decoding one costs the same whatever its size."""
    while run := [packet for packet in islice(packets, 64) if packet.size]:
        joined = av.Packet(b"".join(run))
        joined.pts, joined.time_base = run[0].pts, run[0].time_base
        yield joined


def frame_samples(frames: list[av.AudioFrame]) -> Array:
    """Frames of one format as one array [samples, channels]; much quicker than calling ``to_ndarray`` on each."""
    form, channels = frames[0].format, frames[0].layout.nb_channels
    planes, width = (channels, form.bytes) if form.is_planar else (1, form.bytes * channels)
    data = b"".join([memoryview(frame.planes[i])[: frame.samples * width] for i in range(planes) for frame in frames])
    values = np.frombuffer(data, format_dtypes[form.name])
    return values.reshape(channels, -1).T if form.is_planar else values.reshape(-1, channels)
