"""The answers of `identify` and `verify` for a whole recording, in which several people may speak.

Each voice is one more chance for a stranger to be named. The false-accept rate is therefore divided among the voices
(Bonferroni's correction), and so holds for the recording as a whole.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from earmark.backend import FALSE_ACCEPT, Decision
from earmark.corpus import Recording
from earmark.diarization import Voice
from earmark.errors import NoSpeechError
from earmark.features import ENERGY_FRONT_END, Clip
from earmark.recognition.excerpts import rereadable
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Candidate, Match, Verification
from earmark.recognition.screening import Screening
from earmark.recognition.speech import SpeechStatistics
from earmark.recognition.voices import voice_statistics

LIKELY = 0.5  # From this probability on, a candidate who gets no name is still the best guess.

_LARGE_SHARE = 1 / 3  # Someone enrolled who has this share of the speech is named ahead of a stranger who has more.


@dataclass(frozen=True, eq=False)
class Part:
    """One person's part in a recording. `voice` is None where the recording holds nobody else."""

    voice: Voice | None
    seconds: float
    statistics: SpeechStatistics


def identify(
    recognizer: Recognizer,
    recording: Recording,
    top: int = 3,
    false_accept: float = FALSE_ACCEPT,
    closed_set: bool = False,
) -> Match:
    """Who speaks in a recording."""
    with rereadable(recording) as recording:
        return match(recognizer, recording, top, false_accept, closed_set)[0]


def match(
    recognizer: Recognizer,
    recording: Recording,
    top: int = 3,
    false_accept: float = FALSE_ACCEPT,
    closed_set: bool = False,
) -> tuple[Match, Voice | None]:
    """The answer of `identify` for a `rereadable` recording and, if several people speak, the voice that it is for."""
    try:
        seconds, parts = _parts(recognizer, recording)
    except NoSpeechError:
        if not closed_set:
            raise
        # The caller knows that somebody speaks, so the VAD has missed them under loud noise.
        seconds, parts = _parts(recognizer.using(ENERGY_FRONT_END), recording)
    decisions = [recognizer.decide(part.statistics) for part in parts]
    named = [each.best if closed_set else each.named(false_accept / len(parts)) for each in decisions]
    large = _LARGE_SHARE * sum(part.seconds for part in parts)
    main = next((n for n, part in enumerate(parts) if named[n] is not None and part.seconds >= large), 0)
    candidates = _candidates(recognizer.names, decisions[main], top)
    order = [main, *(n for n in range(len(parts)) if n != main)]
    people = _people([named[n] for n in order], [decisions[n] for n in order])
    speaker, *others = (None if person is None else recognizer.names[person] for person in people)
    answer = speaker, candidates[0].probability, seconds, candidates, others
    note = None if speaker else recognizer.note
    return Match(recording.name, *answer, channel=recording.channel, note=note), parts[main].voice


def verify(
    recognizer: Recognizer, claim: int, recording: Recording, false_accept: float = FALSE_ACCEPT
) -> Verification:
    """Whether the speaker numbered `claim` speaks in a recording, alone or among others."""
    with rereadable(recording) as recording:
        _, parts = _parts(recognizer, recording)
    rate = false_accept / len(parts)
    accepted, probability = max(recognizer.decide(part.statistics, claim).verified(claim, rate) for part in parts)
    answer = recognizer.names[claim], accepted, round(probability, 4)
    return Verification(recording.name, *answer, channel=recording.channel, note=None if accepted else recognizer.note)


def _parts(recognizer: Recognizer, recording: Recording) -> tuple[float, list[Part]]:
    """The recording's seconds of speech, and the part of each person who clearly speaks, the largest first."""
    screening = Screening(recognizer.method, recording)
    clips = screening.clips()
    clips = chain([next(clips)], clips)
    # A conversation usually shows itself in its first clip, and the statistics of its whole would then go unused.
    total = None if screening.suspect else _statistics(recognizer, clips)
    deque(clips, maxlen=0)
    parts = []
    if voices := screening.voices():
        found = voice_statistics(recognizer, recording, {voice: voice.alone for voice in voices})
        parts = [Part(voice, voice.seconds, found[voice]) for voice in voices if voice in found]
    if not parts:
        total = total or _statistics(recognizer, recognizer.front_end.clips(recording.blocks()))
        parts = [Part(None, total.seconds, total)]
    return round(screening.seconds, 2), parts


def _statistics(recognizer: Recognizer, clips: Iterable[Clip]) -> SpeechStatistics:
    return reduce(add, (window.statistics for window in recognizer.windows(clips)))


def _people(named: Sequence[int | None], decisions: Sequence[Decision]) -> list[int | None]:
    """The distinct people behind some voices, beginning with the first voice's. Each stranger is a None.

    Diarisation may cut one person's speech in two, and the smaller part may be too short to be named.
    """
    people = [named[0]]
    for person, decision in zip(named[1:], decisions[1:], strict=True):
        if person is None:
            repeated = decision.best in named and decision.probabilities[decision.best] >= LIKELY
        else:
            repeated = person in people
        if not repeated:
            people.append(person)
    return people


def _candidates(names: Sequence[str], decision: Decision, top: int) -> list[Candidate]:
    order = np.argsort(-decision.scores, kind="stable")[:top]
    order = order[np.isfinite(decision.scores[order])]
    probabilities = np.minimum.accumulate(decision.probabilities[order])
    return [
        Candidate(names[n], round(float(decision.scores[n]), 4), round(float(probability), 4))
        for n, probability in zip(order, probabilities, strict=True)
    ]
