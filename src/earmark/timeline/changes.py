"""Where the speaker changes within a clip."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from earmark.arrays import Array
from earmark.features import FRAME_RATE, Clip
from earmark.features.cepstra import cosine_basis
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.speech import SpeechStatistics

LONG_PAUSE = 1.0  # seconds; no turn or window spans one

# In frames of speech.
_WINDOW, _HOP = 100, 50
_SHORTEST = 20
_SIDE = 300  # compared on each side of a change
_REACH = 25  # how far the windows may misplace it

# In log likelihood.
_FLOOR = -15.0  # for a second of speech, so that one odd window cannot force a change
_FAINT = 2.0  # a stranger seldom keeps up more support than this
_SWITCH = 0.7
_PAUSE = 0.4  # for each frame of pause at a change, up to `_SHORTEST`
_GAIN = 0.05  # neighbouring frames are far from independent

_SHARE = 0.25  # of a speaker's best support in a phrase, which the rest of their speech there must reach
_CEPSTRA, _RIDGE = 40, 0.1


def phrases(clip: Clip) -> Iterator[Array]:
    """The numbers of the speech frames, split at long pauses. Clicks are left out."""
    frames = np.flatnonzero(clip.speech)
    for phrase in np.split(frames, np.flatnonzero(np.diff(frames) > LONG_PAUSE * FRAME_RATE) + 1):
        if len(phrase) >= _SHORTEST:
            yield phrase


def covering(clip: Clip, frames: Array) -> Clip:
    return clip.part(int(frames[0]), int(frames[-1]) + 1)


def support(recognizer: Recognizer, heard: SpeechStatistics) -> Array:
    """Each speaker's log likelihood ratio against a stranger, whatever the gallery's size."""
    return np.asarray(np.maximum(recognizer.decide(heard).log_odds + np.log(len(recognizer.names)), _FLOOR))


def runs(recognizer: Recognizer, clip: Clip, phrase: Array) -> Iterator[tuple[Clip, int | None]]:
    """A phrase split where one voice gives way to another, and the speaker that each part seems to be."""
    from earmark.hmm.viterbi import Graph, viterbi  # live audio needs no Numba

    leaders, emissions = _emissions(recognizer, clip, phrase)
    _, path = viterbi(Graph.loop(len(leaders), _SWITCH), emissions / FRAME_RATE)
    cuts, changes = [0], (np.flatnonzero(np.diff(path)) + 1).tolist()
    for change, following in pairwise([*changes, len(phrase)]):
        if change <= cuts[-1]:
            continue
        cut = _exact(clip, phrase, cuts[-1], change, following)
        if cuts[-1] + _SHORTEST <= cut <= len(phrase) - _SHORTEST:
            cuts.append(cut)
    for first, last in pairwise([*cuts, len(phrase)]):
        yield covering(clip, phrase[first:last]), leaders[path[(first + last) // 2]]


def _emissions(recognizer: Recognizer, clip: Clip, phrase: Array) -> tuple[list[int | None], Array]:
    """A stranger and the few speakers who lead in some window, and their support at each frame."""
    spare = max(0, len(phrase) - _WINDOW)
    starts = np.linspace(0, spare, -(-spare // _HOP) + 1).astype(int)
    windows = (covering(clip, phrase[start : start + _WINDOW]) for start in starts)
    scores = np.array([support(recognizer, recognizer.extract(window)) for window in windows])
    leaders = np.unique(scores.argmax(1)).tolist()
    # Else a speaker who is clear elsewhere would carry a stranger who is faintly like them past the threshold.
    scores -= np.clip(_SHARE * scores.max(0), 0, _FAINT)
    # Interpolation places a change more finely than the windows' hop.
    steps, centres = np.arange(len(phrase)), starts + _WINDOW / 2
    columns = [np.interp(steps, centres, scores[:, leader]) for leader in leaders]
    return [None, *leaders], np.column_stack([np.zeros(len(phrase)), *columns])


def _exact(clip: Clip, phrase: Array, before: int, change: int, after: int) -> int:
    """The frame near `change` that best parts the spectra on its two sides, with a liking for pauses."""
    first, last = max(before, change - _SIDE), min(after, change + _SIDE)
    frames = phrase[first:last]
    cepstra = clip.fbank[frames] @ cosine_basis(clip.fbank.shape[1], _CEPSTRA)
    cepstra -= cepstra.mean(0)
    covariance = cepstra.T @ cepstra / len(frames) + _RIDGE * np.eye(_CEPSTRA)
    sums, cuts = np.cumsum(cepstra, 0)[:-1], np.arange(1, len(frames))
    # Twice the log likelihood gained by giving each side its own mean.
    explained = (np.linalg.solve(covariance, sums.T).T * sums).sum(1) / (cuts * cuts[::-1])
    gain = -len(frames) * np.log1p(-explained)
    gain = (
        gain * _GAIN + _PAUSE * np.minimum(np.diff(frames) - 1, _SHORTEST) - np.square((first + cuts - change) / _REACH)
    )
    return first + 1 + int(gain.argmax())
