"""From any source to mono blocks at 8 or 16 kHz: cut, mix, resample."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from numbers import Real
from typing import BinaryIO

import numpy as np

from earmark.arrays import Array
from earmark.audio import container
from earmark.audio.container import BLOCK_SECONDS, Block
from earmark.audio.limits import MAX_CHANNELS, MAX_HOURS, check_limits
from earmark.audio.resample import Resampler
from earmark.audio.sound import Sound
from earmark.errors import AudioError, NoSpeechError, UsageError

AudioInput = str | os.PathLike[str] | BinaryIO | bytes | tuple[Array, int]

_CANCELLED = 1e-3  # the mix is 30 dB below the channels
_LARGEST = 2.0**32  # beyond any real scale, and safe to square in float32


def decode(
    source: AudioInput, *, channel: int | None = None, start: float | None = None, end: float | None = None
) -> Iterator[Sound]:
    """Stream a recording as mono float32 blocks: 8 kHz if it has no more than that, else 16 kHz.

    `channel` counts from 0, and None mixes all channels. `start` and `end` are in seconds.
    A file object is read from its beginning and left open; a pipe can be read only once.
    Errors do not name the source, and may come after the last block.
    """
    start, end = start or 0.0, math.inf if end is None else end
    if not 0 <= start < end:
        raise UsageError(f"a span needs 0 <= start < end, not {start} to {end}")
    if channel is not None and channel < 0:
        raise UsageError(f"channels count from 0, so there is no channel {channel}")
    first = min(start, MAX_HOURS * 3600)
    blocks = _array_blocks(source) if isinstance(source, tuple) else container.blocks(source, first)
    return _resampled(_mono(_span(blocks, first, min(end, 2 * MAX_HOURS * 3600)), channel))


def read(
    source: AudioInput, *, channel: int | None = None, start: float | None = None, end: float | None = None
) -> Sound:
    """All the blocks of `decode` as one sound."""
    blocks = list(decode(source, channel=channel, start=start, end=end))
    if len(blocks) == 1:
        return blocks[0]
    return Sound(np.concatenate([block.samples for block in blocks]), blocks[0].rate)


def channel_count(source: AudioInput) -> int:
    if isinstance(source, tuple):
        return int(_columns(source).shape[1])
    return container.channel_count(source)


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


def _array_blocks(source: tuple[Array, int]) -> Iterator[Block]:
    samples, rate = _columns(source), int(source[1])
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
    if samples.dtype.kind == "f":
        if not float(np.abs(samples).max()) <= _LARGEST:
            raise AudioError("it holds NaN or infinite samples; export it again from the original")
        return samples.astype(np.float32)
    scaled = samples.astype(np.float32)
    scaled *= 2.0 ** (1 - 8 * samples.itemsize)
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def _mono(blocks: Iterable[Block], channel: int | None) -> Iterator[Sound]:
    mixed = apart = 0.0
    widest = 0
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
    if widest and channel is not None and channel >= widest:
        raise AudioError(f"it has only {widest} channel{'s' * (widest > 1)}; choose another with --channel")
    if mixed < _CANCELLED * apart:
        raise NoSpeechError("no speech, because its channels cancel when mixed; pick one with --channel")


def _resampled(sounds: Iterable[Sound]) -> Iterator[Sound]:
    target, length = 0, 0
    for rate, run in groupby(sounds, lambda sound: sound.rate):
        target = target or (8000 if rate <= 8000 else 16000)
        for samples in _converted(run, rate, target):
            if len(samples):
                length += len(samples)
                yield Sound(samples, target)
    if not length:
        raise AudioError("it holds no samples; check that it is complete, and that any span lies within it")


def _converted(sounds: Iterable[Sound], rate: int, target: int) -> Iterator[Array]:
    resampler = Resampler(rate, target)
    for sound in sounds:
        yield resampler.push(sound.samples)
    yield resampler.flush()
