"""A recording as named turns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

from earmark.corpus import Recording
from earmark.decision import FALSE_ACCEPT
from earmark.features import FRAME_RATE, MIN_SPEECH, Clip, clips
from earmark.recognition.recognizer import Heard, Recognizer
from earmark.recognition.results import Result
from earmark.timeline.changes import LONG_PAUSE, covering, phrases, voices

_PIECE = 6.0  # seconds of speech heard at once


@dataclass(frozen=True)
class Turn(Result):
    """Seconds from the start of the file. `speaker` is None for a stranger; `probability` is the best candidate's."""

    start: float
    end: float
    speaker: str | None
    probability: float


def timeline(recognizer: Recognizer, recording: Recording, *, false_accept: float = FALSE_ACCEPT) -> list[Turn]:
    """Who spoke when. `false_accept` is the share of strangers' turns that may get a name."""
    turns: list[Turn] = []
    pooled: Heard | None = None
    for start, end, heard in _utterances(recognizer, recording):
        turn = Turn(recording.name, start, end, *name(recognizer, heard, false_accept), channel=recording.channel)
        if pooled and turns[-1].speaker == turn.speaker and start - turns[-1].end < LONG_PAUSE:
            speaker, probability = name(recognizer, pooled + heard, false_accept)
            if speaker == turn.speaker:
                turns[-1], pooled = replace(turns[-1], end=end, probability=probability), pooled + heard
                continue
        turns.append(turn)
        pooled = heard
    return turns


def name(recognizer: Recognizer, heard: Heard, false_accept: float) -> tuple[str | None, float]:
    """The speaker if they pass the threshold, and the best candidate's probability."""
    verdict = recognizer.judge(heard)
    who = verdict.named(false_accept)
    return None if who is None else recognizer.names[who], round(float(verdict.probabilities[verdict.best]), 4)


def hear_alone(recognizer: Recognizer, part: Clip) -> Heard:
    """One voice's part of a clip, analysed afresh: its level, noise and bandwidth are not its neighbours'."""
    alone = Clip.of(part.sound)
    clip = alone if alone.speech_seconds >= max(MIN_SPEECH, part.speech_seconds / 2) else part
    return reduce(add, map(recognizer.hear, clip.pieces(_PIECE)))


def _utterances(recognizer: Recognizer, recording: Recording) -> Iterator[tuple[float, float, Heard]]:
    for clip in clips(recording.blocks()):
        for phrase in phrases(clip):
            for frames in voices(recognizer, clip, phrase):
                part = covering(clip, frames)
                start = (recording.start or 0) + part.start
                yield round(start, 2), round(start + len(part.speech) / FRAME_RATE, 2), hear_alone(recognizer, part)
