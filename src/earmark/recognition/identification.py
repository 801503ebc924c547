"""The answers of `identify` and `verify` for a whole recording."""

from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np

from earmark.backend import FALSE_ACCEPT
from earmark.corpus import Recording
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Candidate, Match, Verification
from earmark.recognition.speech import Window
from earmark.recognition.voting import vote


def identify(
    recognizer: Recognizer,
    recording: Recording,
    top: int = 3,
    false_accept: float = FALSE_ACCEPT,
    closed_set: bool = False,
) -> Match:
    """Who speaks in a recording."""
    windows = recognizer.windows(recognizer.front_end.clips(recording.blocks()))
    return match(recognizer, recording, windows, top, false_accept, closed_set)


def match(
    recognizer: Recognizer,
    recording: Recording,
    windows: Iterable[Window],
    top: int = 3,
    false_accept: float = FALSE_ACCEPT,
    closed_set: bool = False,
) -> Match:
    """The answer of `identify`, from the recording's `windows`."""
    decision, seconds, present, _ = vote(recognizer.decide, windows, false_accept)
    order = np.argsort(-decision.scores, kind="stable")[:top]
    order = order[np.isfinite(decision.scores[order])]
    probabilities = np.minimum.accumulate(decision.probabilities[order])
    candidates = [
        Candidate(recognizer.names[n], round(float(decision.scores[n]), 4), round(float(probability), 4))
        for n, probability in zip(order, probabilities, strict=True)
    ]
    speaker = candidates[0].speaker if closed_set or decision.named(false_accept) is not None else None
    others = [name for n in present if (name := None if n is None else recognizer.names[n]) != speaker]
    answer = speaker, candidates[0].probability, seconds, candidates, others
    return Match(recording.name, *answer, channel=recording.channel, note=None if speaker else recognizer.note)


def verify(
    recognizer: Recognizer, claim: int, recording: Recording, false_accept: float = FALSE_ACCEPT
) -> Verification:
    """Whether the speaker numbered `claim` speaks in a recording."""
    windows = recognizer.windows(recognizer.front_end.clips(recording.blocks()))
    decision = recognizer.decide(reduce(add, (window.statistics for window in windows)), claim)
    accepted, probability = decision.verified(claim, false_accept)
    answer = recognizer.names[claim], accepted, round(probability, 4)
    return Verification(recording.name, *answer, channel=recording.channel, note=None if accepted else recognizer.note)
