"""A recording as turns: diarisation, and then a name for each voice."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from earmark.audio import stated_seconds
from earmark.backend import FALSE_ACCEPT
from earmark.corpus import Recording
from earmark.diarization import Diarization, Diarizer, SpeakerTurn, check_speakers
from earmark.diarization.diarizer import Seeds
from earmark.errors import NoSpeechError
from earmark.features import FRONT_END
from earmark.features.front_end import with_speech
from earmark.parallel import Pool
from earmark.recognition.excerpts import rereadable
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Result
from earmark.recognition.voices import diarizer_for
from earmark.timeline.naming import Name, name_voices


@dataclass(frozen=True)
class Turn(Result):
    """A span in which one voice speaks, in seconds from the start of the file. Turns may overlap.

    `voice` numbers the recording's distinct voices from 1, and `speaker` is None for a stranger. `probability` is that
    this very turn is the best candidate's, so it is low for a stranger, and for a turn that may be another voice's.
    """

    start: float
    end: float
    speaker: str | None
    probability: float
    voice: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class AnonymousTurn(Turn):
    """A turn that was found without a gallery. Its `probability` is that of its voice, and is not among its keys."""

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in super().as_json().items() if key != "probability"}


def anonymous_timeline(
    diarizer: Diarizer, recording: Recording, *, speakers: int | None = None, pool: Pool | None = None
) -> list[Turn]:
    """Who spoke when, as numbered voices. `speakers` is how many there are, if that is known."""
    with rereadable(recording) as recording:
        found = diarization(diarizer, recording, speakers, None, pool)
    return [_placed(AnonymousTurn, recording, turn, Name(None, 1.0)) for turn in found.turns]


def timeline(
    recognizer: Recognizer,
    recording: Recording,
    *,
    false_accept: float = FALSE_ACCEPT,
    speakers: int | None = None,
    diarizer: Diarizer | None = None,
    pool: Pool | None = None,
) -> list[Turn]:
    """Who spoke when, with names. `false_accept` is the share of strangers who may get one."""
    diarizer = diarizer or diarizer_for(recognizer.method)
    with rereadable(recording) as recording:
        found = diarization(diarizer, recording, speakers, recognizer.embeddings, pool)
        names = name_voices(recognizer, recording, {voice.number: voice.alone for voice in found.voices}, false_accept)
    turns = [_placed(Turn, recording, turn, names.get(turn.voice, Name())) for turn in found.turns]
    turns = [turn if turn.speaker else replace(turn, note=recognizer.note) for turn in turns]
    return turns if speakers else _one_voice_a_name(turns)


def diarization(
    diarizer: Diarizer, recording: Recording, speakers: int | None, seeds: Seeds | None, pool: Pool | None
) -> Diarization:
    """A `rereadable` recording's diarisation. Raises NoSpeechError if nobody speaks."""
    check_speakers(speakers)
    seconds = 0.0
    if pool and pool.progress:
        end = min(stated_seconds(recording.source, recording.track), recording.end or np.inf)
        seconds = end - (recording.start or 0)
    analysed = diarizer.analyse(with_speech(FRONT_END.all_clips(recording.blocks())), pool, seconds)
    found = diarizer.resolve(analysed, speakers, seeds)
    if not found.turns:
        raise NoSpeechError("no speech found, only other sounds; check the microphone or --channel")
    return found


def _placed(kind: type[Turn], recording: Recording, turn: SpeakerTurn, name: Name) -> Turn:
    start, end = (round((recording.start or 0) + time, 2) for time in (turn.start, turn.end))
    probability = round(name.probability * turn.confidence, 4)
    return kind(recording.name, start, end, name.speaker, probability, voice=turn.voice, channel=recording.channel)


def _one_voice_a_name(turns: list[Turn]) -> list[Turn]:
    """Joins the voices that have one name, as when someone changes microphone, and their turns where those meet."""
    numbers: dict[str | int | None, int] = {}
    latest: dict[int, int] = {}
    joined: list[Turn] = []
    for turn in turns:
        voice = numbers.setdefault(turn.speaker or turn.voice, len(numbers) + 1)
        if voice in latest and turn.start <= (before := joined[latest[voice]]).end:
            lengths = [each.end - each.start for each in (before, turn)]
            probability = round(float(np.average([before.probability, turn.probability], weights=lengths)), 4)
            joined[latest[voice]] = replace(before, end=max(before.end, turn.end), probability=probability)
        else:
            latest[voice] = len(joined)
            joined.append(replace(turn, voice=voice))
    return joined
