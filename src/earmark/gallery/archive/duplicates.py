"""Knowing a recording again in another file, such as the sound that Zoom saves beside a meeting's video.

The files' bytes differ, so they are compared by their loudness in each second, which coding hardly changes.
"""

from collections.abc import Iterable

import numpy as np

from earmark.audio import Sound
from earmark.corpus import Recording
from earmark.gallery.database import Database

_STEPS = 2  # Loudness is stored in half decibels below full scale, in one byte a second.
_RANGE = 35.0  # Seconds that are so many decibels below the loudest may hold a codec's own noise, and count as silent.
_LEAST_SECONDS = 15  # With less sound than this, two recordings could agree by chance.
_SLACK = 1.0  # Containers pad the end differently, by up to so many seconds.
_TOLERANCE, _AGREEING = 1.0, 0.9  # In one sound, the levels agree within so many decibels in this share of seconds.
_CORRELATION = 0.95  # Any two steady sounds agree so, and therefore the levels must also rise and fall together.


def loudness(seconds: Iterable[Sound]) -> bytes:
    """The level of each of a recording's seconds."""
    powers = np.array([second.samples.var() for second in seconds], float)
    return bytes(np.rint(-10 * _STEPS * np.log10(np.maximum(powers, 1e-12))).clip(0, 255).astype("u1"))


def original(db: Database, recording: Recording, seconds: float, levels: bytes) -> int | None:
    """The id of an archived recording that has the same sound as this one, in the same channel, track and span."""
    query = """SELECT id, loudness FROM archive WHERE abs(seconds - ?) <= ?
        AND channel IS ? AND track IS ? AND start IS ? AND end IS ?"""
    part = recording.channel, recording.track, recording.start, recording.end
    return next((n for n, stored in db.execute(query, (seconds, _SLACK, *part)) if alike(levels, stored)), None)


def alike(first: bytes, second: bytes) -> bool:
    """Whether two results of `loudness` are of one sound, at any gain."""
    if (count := min(len(first), len(second))) < _LEAST_SECONDS:
        return False
    levels = np.stack([np.frombuffer(each, "u1", count) for each in (first, second)]) / _STEPS
    levels = np.minimum(levels - levels.min(1, keepdims=True), _RANGE)
    levels = levels[:, levels.min(0) < _RANGE]
    if levels.shape[1] < _LEAST_SECONDS or not levels.std(1).all():
        return False
    difference = levels[0] - levels[1]
    agreeing = np.mean(np.abs(difference - np.median(difference)) <= _TOLERANCE)
    return bool(agreeing >= _AGREEING and np.corrcoef(levels)[0, 1] >= _CORRELATION)
