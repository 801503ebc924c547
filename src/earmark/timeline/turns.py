"""A recording as named turns."""

from collections.abc import Iterator
from dataclasses import dataclass

from earmark.backend import FALSE_ACCEPT
from earmark.corpus import Recording
from earmark.features import FRAME_RATE, FRONT_END
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Result
from earmark.recognition.speech import SpeechStatistics
from earmark.timeline.changes import LONG_PAUSE, phrases, runs
from earmark.timeline.voices import Cast, hear_alone


@dataclass(frozen=True)
class Turn(Result):
    """Seconds from the start of the file. `speaker` is None for a stranger; `probability` is the best candidate's."""

    start: float
    end: float
    speaker: str | None
    probability: float


def timeline(recognizer: Recognizer, recording: Recording, *, false_accept: float = FALSE_ACCEPT) -> list[Turn]:
    """Who spoke when. `false_accept` is the share of strangers' turns that may get a name."""
    cast = Cast(recognizer, false_accept)
    spans = [(start, end, cast.add(heard)) for start, end, heard in _utterances(recognizer, recording)]
    turns: list[Turn] = []
    for start, end, voice in spans:
        speaker, probability = voice.name
        if turns and turns[-1].speaker == speaker and start - turns[-1].end < LONG_PAUSE:
            before = turns.pop()
            start, probability = before.start, max(before.probability, probability)
        turns.append(Turn(recording.name, start, end, speaker, probability, channel=recording.channel))
    return turns


def _utterances(recognizer: Recognizer, recording: Recording) -> Iterator[tuple[float, float, SpeechStatistics]]:
    """The start, end and evidence of each run of one voice. Runs that were cut between two clips are mended."""
    held: tuple[float, float, SpeechStatistics] | None = None
    before = None
    for clip in FRONT_END.clips(recording.blocks()):
        for part, leader in (run for phrase in phrases(clip) for run in runs(recognizer, clip, phrase)):
            start = round((recording.start or 0) + part.start, 2)
            end, heard = round(start + len(part.speech) / FRAME_RATE, 2), hear_alone(recognizer, part)
            if held and leader is not None and leader == before and start - held[1] < LONG_PAUSE:
                start, heard = held[0], held[2] + heard
            elif held:
                yield held
            held, before = (start, end, heard), leader
    if held:
        yield held
