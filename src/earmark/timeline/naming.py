"""Naming a recording's voices: one decision for each, on a sample of what it says alone."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from earmark.backend import Decision
from earmark.corpus import Recording
from earmark.diarization import Span
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.voices import voice_statistics

Key = TypeVar("Key", bound=Hashable)


class Name(NamedTuple):
    """The speaker, if they pass the threshold, and the best candidate's probability whether or not they do."""

    speaker: str | None = None
    probability: float = 0.0


def name_of(recognizer: Recognizer, decision: Decision, false_accept: float) -> Name:
    """What a decision says at a false-accept rate."""
    named = decision.named(false_accept)
    return Name(None if named is None else recognizer.names[named], float(decision.probabilities[decision.best]))


def name_voices(
    recognizer: Recognizer, recording: Recording, voices: Mapping[Key, Sequence[Span]], false_accept: float
) -> dict[Key, Name]:
    """The name of each voice that has enough speech in its spans, which count from the recording's own start.

    The spans are chosen without looking at any score, and each voice is judged once. So `false_accept` is the share of
    strangers who get a name, however much they say.
    """
    totals = voice_statistics(recognizer, recording, voices)
    return {key: name_of(recognizer, recognizer.decide(total), false_accept) for key, total in totals.items()}
