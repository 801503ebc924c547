"""Where the speaker changes within a clip."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from earmark.arrays import Array
from earmark.features import FRAME_RATE, Clip
from earmark.recognition.recognizer import Recognizer

LONG_PAUSE = 1.0  # seconds; no turn or window spans one

# In frames of speech.
_WINDOW, _HOP = 100, 50
_SHORTEST = 20
_SNAP = 30  # how far a change may move to fall in a pause
_PAUSE = 10

# In log odds, for each second of speech or each change.
_STRANGER = -4.0  # low, as a stranger who gets a name here loses it when the whole turn is judged
_FLOOR = -20.0
_SWITCH = 3.0


def phrases(clip: Clip) -> Iterator[Array]:
    """The numbers of the speech frames, split at long pauses. Clicks are left out."""
    frames = np.flatnonzero(clip.speech)
    for phrase in np.split(frames, np.flatnonzero(np.diff(frames) > LONG_PAUSE * FRAME_RATE) + 1):
        if len(phrase) >= _SHORTEST:
            yield phrase


def covering(clip: Clip, frames: Array) -> Clip:
    return clip.part(int(frames[0]), int(frames[-1]) + 1)


def voices(recognizer: Recognizer, clip: Clip, phrase: Array) -> Iterator[Array]:
    """A phrase's frames, split where one voice gives way to another."""
    from earmark.hmm.viterbi import Graph, viterbi  # live audio needs no Numba

    if len(phrase) <= _WINDOW:
        yield phrase
        return
    emissions = _emissions(recognizer, clip, phrase)
    _, path = viterbi(Graph.loop(emissions.shape[1], _SWITCH), emissions / FRAME_RATE)
    cuts = [0]
    for change in np.flatnonzero(np.diff(path)) + 1:
        cut = _nearest_pause(phrase, int(change))
        if cuts[-1] + _SHORTEST <= cut <= len(phrase) - _SHORTEST:
            cuts.append(cut)
    for first, last in pairwise([*cuts, len(phrase)]):
        yield phrase[first:last]


def _emissions(recognizer: Recognizer, clip: Clip, phrase: Array) -> Array:
    """Log odds [frames, K] of a stranger, and of the few speakers who lead in some window."""
    spare = len(phrase) - _WINDOW
    starts = np.linspace(0, spare, -(-spare // _HOP) + 1).astype(int)
    windows = (covering(clip, phrase[start : start + _WINDOW]) for start in starts)
    odds = np.maximum([recognizer.judge(recognizer.hear(window)).log_odds for window in windows], _FLOOR)
    # Interpolation places a change more finely than the windows' hop.
    steps, centres = np.arange(len(phrase)), starts + _WINDOW / 2
    columns = [np.interp(steps, centres, odds[:, leader]) for leader in np.unique(odds.argmax(1))]
    return np.column_stack([np.full(len(phrase), _STRANGER), *columns])


def _nearest_pause(phrase: Array, change: int) -> int:
    near = np.arange(max(1, change - _SNAP), min(len(phrase), change + _SNAP + 1))
    gaps = phrase[near] - phrase[near - 1]
    return int(near[gaps.argmax()]) if gaps.max() > _PAUSE else change
