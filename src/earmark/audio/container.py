"""The sound tracks of an audio or video file, as blocks of samples on the player's clock."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from io import BufferedIOBase
from itertools import chain, pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from earmark.arrays import Array
from earmark.audio import ogg
from earmark.audio.clock import Clock
from earmark.audio.files import Encoded, FileView, seekable
from earmark.audio.frames import decoded_frames, frame_samples, unreadable
from earmark.audio.limits import check_limits
from earmark.audio.tracks import choose_tracks, is_decodable
from earmark.errors import AudioError

log = logging.getLogger("earmark")

BLOCK_SECONDS = 10
_SPAN_BLOCK_SECONDS = 2  # short blocks waste less decoding past the end of a span
_BLOCK_VALUES = 1 << 21  # caps a block of many channels at a high rate
_RUN_IN_SECONDS = 0.5  # lossy decoders need some audio to settle after a seek
_SILENCE_RATE = 16000  # silence at a higher rate would only be more to resample

# Self-contained formats only: playlists, concat scripts and the like would open other files or addresses.
_FORMATS = (
    "aac,ac3,aiff,alaw,amr,ape,asf,au,avi,caf,dss,dts,eac3,flac,flv,g722,g729,gsm,ircam,loas,matroska,mov,mp3,"
    "mpc,mpc8,mpeg,mpegts,mulaw,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sln,sox,tak,tta,voc,w64,wav,wv"
)
# FFmpeg searches the first packets of a WAV for hidden DTS, at a cost far above that of decoding them.
_OPTIONS = {"format_whitelist": _FORMATS, "max_probe_packets": "1", "max_size": "4096"}
_NOT_AUDIO = (
    "not audio that can be read (damaged, a playlist, or another kind of file); "
    "give an audio or video file such as WAV, FLAC, MP3 or MP4"
)


class NotAudioError(AudioError):
    """The bytes are in no format that can be decoded."""


class Block(NamedTuple):
    """Consecutive samples of one track."""

    samples: Array  # [frames, channels], in the source's own type
    rate: int
    start: float  # seconds from the beginning of the recording


class Track(NamedTuple):
    """A sound track of an open file. `blocks(start)` reads it once, from `start` seconds or a little before."""

    rate: int
    channels: int
    blocks: Callable[[float], Iterator[Block]]
    seconds: float = 0.0  # the length that the file states, if it states one
    number: int = 0


@contextmanager
def open_tracks(source: Encoded, track: int | None, *, quiet: bool = False) -> Iterator[list[Track]]:
    """The track with that number, or by default all that belong to the recording. `quiet` logs no note on them."""
    with ExitStack() as stack:
        try:
            file = _File(source, stack)
        except FileNotFoundError:
            raise AudioError("no such file; check the path") from None
        except OSError as error:
            raise unreadable(error) from None
        except ValueError:
            raise NotAudioError(_NOT_AUDIO) from None
        numbers = choose_tracks(file.first, track)
        if track is None and not quiet:
            _note_tracks(file.name, numbers, len(file.first.streams.audio))
        streams = [_stream(file.first, number) for number in numbers]
        seconds = (file.first.duration or 0) / av.time_base
        yield [
            Track(stream.rate, stream.layout.nb_channels, partial(file.blocks, number), seconds, number)
            for number, stream in zip(numbers, streams, strict=True)
        ]


@contextmanager
def open_live(pipe: BufferedIOBase, track: int | None) -> Iterator[Track]:
    """One track of a container that is still arriving, with a block for each frame as soon as it is decoded."""
    reader = SimpleNamespace(read=pipe.read1)  # `read` would wait for a full buffer
    with _open(reader, None, 4096, probesize="2048", ignore_length="1") as container:
        number = choose_tracks(container, track)[0]
        if track is None:
            _note_tracks("the stream", [number], len(container.streams.audio))
        stream, clock = _stream(container, number), Clock()
        clock.follow(container, stream)
        frames = decoded_frames(container, stream, None, lambda: None)
        yield Track(stream.rate, stream.layout.nb_channels, lambda _: _blocks(frames, clock, 0))


class _File:
    """An encoded recording that can be opened any number of times: once for each track, and each link of an Ogg."""

    def __init__(self, source: Encoded, stack: ExitStack) -> None:
        self._file = seekable(source, stack)
        size = self._file.seek(0, os.SEEK_END) or self._file.tell()
        if not size:
            raise AudioError("it is empty; record or copy it again")
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        self.name = "a recording" if path is None else repr(path)
        self._file.seek(0)
        head = self._file.read(12)
        # Asking every demuxer whether it knows the file would be a large part of reading a short WAV.
        self._format = "wav" if (head[:4], head[8:]) == (b"RIFF", b"WAVE") else None
        starts = ogg.link_starts(self._file) if head[:4] == b"OggS" else [0]
        self._links = list(pairwise([*starts, size]))
        # FFmpeg reads a file faster by itself, and needs the extension for formats that have no header.
        self._path = path if len(starts) == 1 and getattr(self._file, "name", None) == path else None
        self.first = stack.enter_context(self._open(self._links[0]))
        self._unread = [self.first]

    def _open(self, link: tuple[int, int]) -> InputContainer:
        if self._path is not None:
            # The prefix keeps "10:30 call.wav" from naming a protocol.
            return _open(f"file:{self._path}", self._format)
        return _open(FileView(self._file, *link), self._format)

    def blocks(self, number: int, start: float) -> Iterator[Block]:
        """Consecutive blocks of a track, the first of which begins at or before `start`."""
        clock, seconds = Clock(), _SPAN_BLOCK_SECONDS if start else BLOCK_SECONDS
        for link in self._links:
            with ExitStack() as stack:
                try:
                    container = self._unread.pop() if self._unread else stack.enter_context(self._open(link))
                except AudioError:
                    if link[0] and link == self._links[-1] and link[1] - link[0] <= ogg.LARGEST_PAGE:
                        return  # the file was cut short within this link's headers
                    raise
                frames = self._frames(container, number, link, clock)
                if start > _RUN_IN_SECONDS and len(self._links) == 1 and not clock.may_be_spliced:
                    found = _seek(container, frames, clock, start)
                    frames = found or self._frames(stack.enter_context(self._open(link)), number, link, clock)
                yield from _blocks(frames, clock, seconds)

    def _frames(
        self, container: InputContainer, number: int, link: tuple[int, int], clock: Clock
    ) -> Iterator[av.AudioFrame]:
        stream = _stream(container, choose_tracks(container, number)[0])
        clock.follow(container, stream)
        noted = clock.has_timestamps

        def on_damage() -> None:
            nonlocal noted
            if not noted:
                message = "note: %s is damaged near %.0f s and has no timestamps, so later times may be early"
                log.warning(message, self.name, clock.now)
            noted = True

        return decoded_frames(container, stream, FileView(self._file, *link), on_damage)


def _open(target: Any, form: str | None, buffer_size: int = 32768, **options: str) -> InputContainer:
    options |= _OPTIONS | {"protocol_whitelist": "file" if isinstance(target, str) else "none"}
    try:
        opened: InputContainer = av.open(
            target, "r", form, container_options=options, metadata_errors="replace", buffer_size=buffer_size
        )
    except (av.FFmpegError, ValueError):
        raise NotAudioError(_NOT_AUDIO) from None
    except OSError as error:
        raise unreadable(error) from None
    return opened


def _stream(container: InputContainer, number: int) -> av.AudioStream:
    stream = container.streams.audio[number]
    if not is_decodable(stream):
        raise NotAudioError(_NOT_AUDIO)
    if not stream.codec_context.is_open:
        stream.codec_context.thread_count = 1
    check_limits(stream.rate, stream.layout.nb_channels, (container.duration or 0) / av.time_base)
    return stream


def _note_tracks(name: str, numbers: list[int], count: int) -> None:
    if count > 1:
        read = f"tracks {', '.join(map(str, numbers))} are read" if numbers[1:] else f"track {numbers[0]} is read"
        log.warning("note: %s has %d sound tracks, and %s; --track N picks one", name, count, read)


def _seek(
    container: InputContainer, frames: Iterator[av.AudioFrame], clock: Clock, start: float
) -> Iterator[av.AudioFrame] | None:
    """The frames from a little before `start`, or None if the seek overshot or lost track of time."""
    with suppress(av.FFmpegError, OverflowError):
        container.seek(int((clock.origin + start - _RUN_IN_SECONDS) * av.time_base))
        first = next(frames, None)
        if first is not None and first.time is not None and first.time - clock.origin <= start:
            clock.land(first.time)
            return chain([first], frames)
    return None


def _blocks(frames: Iterable[av.AudioFrame], clock: Clock, seconds: int) -> Iterator[Block]:
    """Runs of frames of one format, each about `seconds` long, with silence in the gaps between them."""
    run: list[av.AudioFrame] = []
    kind, room, start = None, 0, clock.now

    def flush() -> Iterator[Block]:
        nonlocal start
        if run:
            block = Block(frame_samples(run), run[0].sample_rate, start)
            start += len(block.samples) / block.rate
            run.clear()
            yield block

    for frame in frames:
        found = rate, channels, _ = frame.sample_rate, frame.layout.nb_channels, frame.format.name
        if found != kind:
            check_limits(rate, channels, 0)
            yield from flush()
            kind = found
        if gap := clock.advance(frame):
            yield from flush()
            yield from _silence(start, gap, min(rate, _SILENCE_RATE))
            start += gap
        if not run:
            room = min(rate * seconds, _BLOCK_VALUES // channels)
        run.append(frame)
        room -= frame.samples
        if room <= 0:
            yield from flush()
    yield from flush()


def _silence(start: float, seconds: float, rate: int) -> Iterator[Block]:
    length, step = round(seconds * rate), BLOCK_SECONDS * rate
    for first in range(0, length, step):
        yield Block(np.zeros((min(step, length - first), 1), np.float32), rate, start + first / rate)
