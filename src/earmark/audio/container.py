"""Samples out of an audio or video file, through PyAV."""

import io
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.audio.frame import format_dtypes
from av.container import InputContainer

from earmark.arrays import Array
from earmark.audio.limits import check_limits
from earmark.errors import AudioError

Encoded = str | os.PathLike[str] | BinaryIO | bytes

BLOCK_SECONDS = 10
_BLOCK_VALUES = 1 << 21  # caps a block of many channels at a high rate
_RUN_IN_SECONDS = 0.5  # lossy decoders need some audio to settle after a seek

# Self-contained formats only: playlists, concat scripts and the like would open other files or addresses.
_FORMATS = (
    "aac,ac3,aiff,alaw,amr,ape,asf,au,avi,caf,dss,dts,eac3,flac,flv,g722,g729,gsm,ircam,loas,matroska,mov,mp3,"
    "mpc,mpc8,mpeg,mpegts,mulaw,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sln,sox,tak,tta,voc,w64,wav,wv"
)
# FFmpeg searches the first packets of a WAV for hidden DTS, at a cost far above that of decoding them.
OPTIONS = {"format_whitelist": _FORMATS, "max_probe_packets": "1", "max_size": "4096"}
_NOT_AUDIO = (
    "not audio that can be read (damaged, a playlist, or another kind of file); "
    "give an audio or video file such as WAV, FLAC, MP3 or MP4"
)


class Block(NamedTuple):
    samples: Array  # [frames, channels], in the source's own type
    rate: int
    start: float  # seconds from the beginning of the recording


def channel_count(source: Encoded) -> int:
    with _opened(source) as (_, stream):
        return stream.layout.nb_channels


def blocks(source: Encoded, start: float) -> Iterator[Block]:
    """Consecutive blocks, the first of which begins at or before `start`."""
    with _opened(source) as (container, stream):
        seek = start > _RUN_IN_SECONDS
        origin = float((stream.start_time or 0) * (stream.time_base or 0))
        if seek:
            try:
                container.seek(int((origin + start - _RUN_IN_SECONDS) * av.time_base))
            except (av.FFmpegError, OverflowError):
                seek = False
        now = 0.0
        for frames in _batches(_frames(container, stream), short=start > 0):
            if seek:
                landed = frames[0].time
                if landed is None or landed - origin > start:
                    break
                now, seek = landed - origin, False
            block = Block(frame_samples(frames), frames[0].sample_rate, now)
            yield block
            now += len(block.samples) / block.rate
        if not seek:
            return
    # The seek overshot, or lost track of time.
    yield from blocks(source, 0.0)


@contextmanager
def _opened(source: Encoded) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    with ExitStack() as stack:
        try:
            target = _seekable(source, stack)
            options = OPTIONS | {"protocol_whitelist": "file" if isinstance(target, str) else "none"}
            container = av.open(target, "r", container_options=options, metadata_errors="replace")
        except FileNotFoundError:
            raise AudioError("no such file; check the path") from None
        except (av.FFmpegError, ValueError):
            raise AudioError(_NOT_AUDIO) from None
        except OSError as error:
            raise AudioError(f"cannot be read ({error.strerror or error}); give a readable file") from None
        stack.enter_context(container)
        if not container.streams.audio:
            raise AudioError("it has no sound track; give a recording with sound")
        stream = container.streams.audio[0]
        if stream.codec_context is None or not stream.layout.nb_channels:
            raise AudioError(_NOT_AUDIO)
        stream.codec_context.thread_count = 1
        check_limits(stream.rate, stream.layout.nb_channels, (container.duration or 0) / av.time_base)
        yield container, stream


def _seekable(source: Encoded, stack: ExitStack) -> str | IO[bytes]:
    """What to hand FFmpeg. Pipes are spooled, because an M4A keeps its index at the end."""
    file: IO[bytes]
    if isinstance(source, str | os.PathLike):
        status = Path(source).stat()
        if stat.S_ISREG(status.st_mode) and status.st_size and os.access(source, os.R_OK):
            return f"file:{os.fspath(source)}"  # the prefix keeps "10:30 call.wav" from naming a protocol
        file = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    elif isinstance(source, bytes):
        file = io.BytesIO(source)
    elif isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise AudioError("give a path, a file opened with 'rb', bytes, or (samples, rate)")
    else:
        file = source
    if not (hasattr(file, "seekable") and file.seekable()):
        pipe, file = file, stack.enter_context(SpooledTemporaryFile(1 << 24))  # noqa: SIM115
        shutil.copyfileobj(pipe, file)
    file.seek(0, os.SEEK_END)
    if not file.tell():
        raise AudioError("it is empty; record or copy it again")
    file.seek(0)
    return file


def _frames(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    """Whatever can be decoded: a bad packet is skipped, and a broken container ends the recording."""
    decode, packets = stream.codec_context.decode, container.demux(stream)
    plain = container.format.name == "wav" and stream.codec_context.name.startswith("pcm_")
    try:
        for packet in _joined(packets) if plain else packets:
            try:
                yield from decode(packet)
            except av.FFmpegError:
                continue
    except (av.FFmpegError, OSError, ValueError, IndexError):
        return


def _joined(packets: Iterator["av.Packet[Any]"]) -> Iterator["av.Packet[Any]"]:
    """PCM in larger packets: decoding one costs the same whatever its size."""
    while run := [packet for packet in islice(packets, 64) if packet.size]:
        joined = av.Packet(b"".join(run))
        joined.pts, joined.time_base = run[0].pts, run[0].time_base
        yield joined


def _batches(frames: Iterator[av.AudioFrame], *, short: bool) -> Iterator[list[av.AudioFrame]]:
    """Runs of frames of one format. Short runs waste less decoding past the end of a span."""
    batch: list[av.AudioFrame] = []
    kind, room = None, 0
    for frame in frames:
        found = frame.sample_rate, frame.layout.nb_channels, frame.format.name
        if found != kind or room <= 0:
            if batch:
                yield batch
            batch, kind = [], found
            check_limits(found[0], found[1], 0)
            room = min(found[0] * (2 if short else BLOCK_SECONDS), _BLOCK_VALUES // found[1])
        batch.append(frame)
        room -= frame.samples
    if batch:
        yield batch


def frame_samples(frames: list[av.AudioFrame]) -> Array:
    """The frames joined; much quicker than calling ``to_ndarray`` on each."""
    form, channels = frames[0].format, frames[0].layout.nb_channels
    planes, width = (channels, form.bytes) if form.is_planar else (1, form.bytes * channels)
    data = b"".join([memoryview(frame.planes[i])[: frame.samples * width] for i in range(planes) for frame in frames])
    values = np.frombuffer(data, format_dtypes[form.name])
    return values.reshape(channels, -1).T if form.is_planar else values.reshape(-1, channels)
