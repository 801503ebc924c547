"""From any source to mono blocks at 8 or 16 kHz: cut, mix, resample."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from io import BufferedIOBase
from itertools import groupby
from numbers import Real
from typing import BinaryIO

import numpy as np

from earmark.arrays import Array
from earmark.audio import container
from earmark.audio.container import BLOCK_SECONDS, Block, Track
from earmark.audio.limits import MAX_CHANNELS, MAX_HOURS, check_limits
from earmark.audio.resample import Resampler
from earmark.audio.sound import Sound
from earmark.errors import AudioError, NoSpeechError, UsageError

AudioInput = str | os.PathLike[str] | BinaryIO | bytes | tuple[Array, int]

_CANCELLED = 1e-3  # the mix is 30 dB below the channels
_LARGEST = 2.0**32  # beyond any real scale, and safe to square in float32


def decode(
    source: AudioInput,
    *,
    channel: int | None = None,
    start: float | None = None,
    end: float | None = None,
    track: int | None = None,
) -> Iterator[Sound]:
    """Stream a recording as mono float32 blocks: 8 kHz if it has no more than that, else 16 kHz.

    `channel` and `track` count from 0. By default all channels are mixed, and so are the sound tracks that belong
    together, whose channels are numbered in one sequence. `start` and `end` are seconds on a player's clock.
    A file object is read from its beginning and left open; a pipe can be read only once.
    Errors do not name the source, and may come after the last block.
    """
    start, end = start or 0.0, math.inf if end is None else end
    if not 0 <= start < end:
        raise UsageError(f"a span needs 0 <= start < end, not {start} to {end}")
    for kind, number in ("channel", channel), ("track", track):
        if number is not None and number < 0:
            raise UsageError(f"{kind}s count from 0, so there is no {kind} {number}")
    return _decoded(source, track, channel, min(start, MAX_HOURS * 3600), min(end, 2 * MAX_HOURS * 3600))


def read(
    source: AudioInput,
    *,
    channel: int | None = None,
    start: float | None = None,
    end: float | None = None,
    track: int | None = None,
) -> Sound:
    """All the blocks of `decode` as one sound."""
    blocks = list(decode(source, channel=channel, start=start, end=end, track=track))
    if len(blocks) == 1:
        return blocks[0]
    return Sound(np.concatenate([block.samples for block in blocks]), blocks[0].rate)


@contextmanager
def decode_live(
    pipe: BufferedIOBase, *, channel: int | None = None, track: int | None = None
) -> Iterator[Iterator[Sound]]:
    """Like `decode`, for a container that is still arriving: each block comes as soon as it can, for ever."""
    with container.open_live(pipe, track) as opened:
        if channel is not None and channel >= opened.channels:
            raise _no_such_channel(opened.channels)
        yield _resampled(_mono(opened.blocks(0), channel, opened.channels))


def channel_count(source: AudioInput, track: int | None = None) -> int:
    """How many channels `decode` has to choose from."""
    with _tracks(source, track, quiet=True) as tracks:
        return sum(opened.channels for opened in tracks)


def stated_seconds(source: AudioInput, track: int | None = None) -> float:
    """The length that a file's header gives, which may be wrong, or 0 if it gives none. Nothing is decoded."""
    with _tracks(source, track, quiet=True) as tracks:
        return tracks[0].seconds


def track_numbers(source: AudioInput, track: int | None = None) -> list[int]:
    """The sound tracks that `decode` mixes. Nothing is decoded."""
    with _tracks(source, track, quiet=True) as tracks:
        return [opened.number for opened in tracks]


def _tracks(source: AudioInput, track: int | None, *, quiet: bool) -> AbstractContextManager[list[Track]]:
    if not isinstance(source, tuple):
        return container.open_tracks(source, track, quiet=quiet)
    if track:
        raise AudioError("an array has only one sound track; leave out the track, or choose a channel")
    samples, rate = _columns(source), int(source[1])
    return nullcontext([Track(rate, samples.shape[1], lambda _: _array_blocks(samples, rate), len(samples) / rate)])


def _decoded(source: AudioInput, track: int | None, channel: int | None, start: float, end: float) -> Iterator[Sound]:
    with _tracks(source, track, quiet=channel is not None) as tracks:
        if channel is not None and len(tracks) > 1:
            tracks, channel = _holding(tracks, channel)
        monos = [_mono(_span(opened.blocks(start), start, end), channel, opened.channels) for opened in tracks]
        if len(monos) == 1:
            sounds = _resampled(monos[0])
        else:
            rate = _target_rate(max(opened.rate for opened in tracks))
            sounds = _mixed([_resampled(mono, rate) for mono in monos], rate)
        if (first := next(sounds, None)) is None:
            if start:
                raise AudioError(f"it holds no samples from {start:g} s on; choose a start before its end")
            raise AudioError("it holds no samples; check that it is complete")
        yield first
        yield from sounds


def _holding(tracks: list[Track], channel: int) -> tuple[list[Track], int]:
    """The track that holds a channel, and the channel's number within it."""
    before = 0
    for track in tracks:
        if channel < before + track.channels:
            return [track], channel - before
        before += track.channels
    raise _no_such_channel(before)


def _no_such_channel(count: int) -> AudioError:
    return AudioError(f"it has only {count} channel{'s' * (count > 1)}; choose another with --channel")


def _columns(source: tuple[Array, int]) -> Array:
    """A caller's array as [frames, channels]."""
    if len(source) != 2 or not isinstance(source[1], Real) or source[1] % 1:
        raise AudioError("give (samples, rate), with the rate as a whole number of hertz")
    samples, rate = np.asarray(source[0]), source[1]
    if samples.dtype.kind != "f" and samples.dtype.name not in ("uint8", "int16", "int32"):
        raise AudioError(f"samples of type {samples.dtype} have no known scale; use float, int16 or int32")
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.ndim != 2 or not 0 < samples.shape[1] <= MAX_CHANNELS:
        raise AudioError(
            f"the array has shape {samples.shape}; give frames, or frames × channels "
            f"with at most {MAX_CHANNELS} channels (transpose it if channels come first)"
        )
    check_limits(rate, samples.shape[1], len(samples) / (rate or 1))
    return samples


def _array_blocks(samples: Array, rate: int) -> Iterator[Block]:
    step = BLOCK_SECONDS * rate
    for first in range(0, len(samples), step):
        yield Block(samples[first : first + step], rate, first / rate)


def _span(blocks: Iterable[Block], start: float, end: float) -> Iterator[Block]:
    for samples, rate, now in blocks:
        first, last = (max(0, round((time - now) * rate)) for time in (start, end))
        check_limits(rate, samples.shape[1], now + len(samples) / rate - 1e-3)
        if first < min(last, len(samples)):
            yield Block(samples[first:last], rate, now + first / rate)
        if last <= len(samples):
            return


def as_floats(samples: Array) -> Array:
    """Samples of any type as float32, with full scale at 1."""
    if samples.dtype.kind == "f":
        if not float(np.abs(samples).max()) <= _LARGEST:
            raise AudioError("it holds NaN or infinite samples; export it again from the original")
        return samples.astype(np.float32)
    scaled = samples.astype(np.float32)
    scaled *= 2.0 ** (1 - 8 * samples.itemsize)
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def _mono(blocks: Iterable[Block], channel: int | None, widest: int) -> Iterator[Sound]:
    """One channel, or the mean of all. `widest` is how many the track begins with."""
    mixed = apart = 0.0
    for samples, rate, _ in blocks:
        channels = samples.shape[1]
        widest = max(widest, channels)
        if channel is None and channels > 1:
            rows = as_floats(np.ascontiguousarray(samples.T))
            mono = rows.mean(axis=0)
            mixed += float(mono.var()) * len(mono)
            apart += float(rows.var(axis=1).mean()) * len(mono)
        elif (channel or 0) < channels:
            mono = as_floats(samples[:, channel or 0])
        else:
            mono = np.zeros(len(samples), np.float32)  # the layout may change: keep time until it does
        yield Sound(mono, rate)
    if channel is not None and channel >= widest:
        raise _no_such_channel(widest)
    if mixed < _CANCELLED * apart:
        raise NoSpeechError("no speech, because its channels cancel when mixed; pick one with --channel")


def _target_rate(rate: int) -> int:
    return 8000 if rate <= 8000 else 16000


def _resampled(sounds: Iterable[Sound], target: int | None = None) -> Iterator[Sound]:
    for rate, run in groupby(sounds, lambda sound: sound.rate):
        target = target or _target_rate(rate)
        yield from (Sound(samples, target) for samples in _converted(run, rate, target) if len(samples))


def _converted(sounds: Iterable[Sound], rate: int, target: int) -> Iterator[Array]:
    resampler = Resampler(rate, target)
    for sound in sounds:
        yield resampler.push(sound.samples)
    yield resampler.flush()


def _mixed(tracks: list[Iterator[Sound]], rate: int) -> Iterator[Sound]:
    """The mean of tracks that begin together, for as long as the longest lasts."""
    held = [np.empty(0, np.float32)] * len(tracks)
    while True:
        for number, track in enumerate(tracks):
            if not len(held[number]) and (sound := next(track, None)):
                held[number] = sound.samples
        if not (playing := [samples for samples in held if len(samples)]):
            return
        length = min(map(len, playing))
        yield Sound(np.sum([samples[:length] for samples in playing], axis=0) / np.float32(len(tracks)), rate)
        held = [samples[length:] for samples in held]
