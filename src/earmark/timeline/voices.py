"""Pooling what one voice says across a recording, and naming it."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from earmark.arrays import Array, unit
from earmark.features import FRONT_END, MIN_SPEECH, Clip
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.speech import SpeechStatistics

Name = tuple[str | None, float]
"""The speaker if they pass the threshold, and the best candidate's probability."""

_PIECE = 6.0  # seconds of speech heard at once
_ALIKE = 0.45  # the cosine of two embeddings of one voice in one sitting is seldom lower
_REMEMBERED = 200  # voices; beyond that, the one silent for longest is forgotten


def name(recognizer: Recognizer, heard: SpeechStatistics, false_accept: float) -> Name:
    verdict = recognizer.decide(heard)
    who = verdict.named(false_accept)
    return None if who is None else recognizer.names[who], round(float(verdict.probabilities[verdict.best]), 4)


def hear_alone(recognizer: Recognizer, part: Clip) -> SpeechStatistics:
    """One voice's part of a clip, analysed afresh: its level, noise and bandwidth are not its neighbours'."""
    alone = FRONT_END.clip(part.sound)
    clip = alone if alone.speech_seconds >= max(MIN_SPEECH, part.speech_seconds / 2) else part
    return reduce(add, map(recognizer.extract, clip.split(_PIECE)))


@dataclass(eq=False)
class Voice:
    """`name` is the decision on all that it has said so far."""

    name: Name


class Cast:
    """The voices of one recording. Utterances are pooled by their likeness to each other, never by their scores:
    picking those that favour a speaker would let strangers through. Without the network, each stands alone.
    """

    def __init__(self, recognizer: Recognizer, false_accept: float) -> None:
        self.recognizer, self._false_accept = recognizer, false_accept
        self._pools: dict[Voice, tuple[SpeechStatistics, Array]] = {}

    def name(self, heard: SpeechStatistics) -> Name:
        """The decision on an utterance together with its voice's earlier ones, without adding it."""
        return self._joined(heard)[2]

    def add(self, heard: SpeechStatistics) -> Voice:
        voice, pooled, decision = self._joined(heard)
        voice.name = decision
        self._pools.pop(voice, None)
        if (direction := _direction(pooled)).any():
            self._pools[voice] = pooled, direction
        if len(self._pools) > _REMEMBERED:
            del self._pools[next(iter(self._pools))]
        return voice

    def _joined(self, heard: SpeechStatistics) -> tuple[Voice, SpeechStatistics, Name]:
        own, direction = name(self.recognizer, heard, self._false_accept), _direction(heard)
        likeness = {
            voice: float(theirs @ direction)
            for voice, (_, theirs) in self._pools.items()
            if own[0] is None or voice.name[0] in (None, own[0])
        }
        voice = max(likeness, key=likeness.__getitem__, default=None)
        if voice is None or likeness[voice] < _ALIKE:
            return Voice(own), heard, own
        pooled = self._pools[voice][0] + heard
        return voice, pooled, name(self.recognizer, pooled, self._false_accept)


def _direction(heard: SpeechStatistics) -> Array:
    rows = [each.records for each in heard.bands.values()]
    return unit(np.sum([row["embedding"][0] for row in rows if "embedding" in (row.dtype.names or ())] or [[0]], 0))
