"""A recording as turns: diarisation, and then a name for each voice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from earmark.backend import FALSE_ACCEPT
from earmark.corpus import Recording
from earmark.diarization import Diarization, Diarizer
from earmark.parallel import Pool
from earmark.recognition.excerpts import rereadable
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Result
from earmark.recognition.voices import diarizer_for
from earmark.timeline.diarizing import diarization_by_track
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


class Anonymous:
    """A mixin for what was found without a gallery, whose `probability` is that of a voice and not of a name."""

    def as_json(self) -> dict[str, Any]:
        """The fields by name, without `probability`."""
        fields = super().as_json()  # type: ignore[misc]
        return {key: value for key, value in fields.items() if key != "probability"}


@dataclass(frozen=True)
class AnonymousTurn(Anonymous, Turn):
    """A turn that was found without a gallery."""


def anonymous_timeline(
    diarizer: Diarizer, recording: Recording, *, speakers: int | None = None, pool: Pool | None = None
) -> list[Turn]:
    """Who spoke when, as numbered voices. `speakers` is how many there are, if that is known."""
    turns: list[Turn] = []
    with rereadable(recording) as recording:
        for track, found in diarization_by_track(diarizer, recording, speakers, None, pool):
            names = {voice.number: Name(None, 1.0) for voice in found.voices}
            turns = [*turns, *_turns(AnonymousTurn, track, found, names, turns)]
    return _renumbered(turns, by_name=False)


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
    turns: list[Turn] = []
    with rereadable(recording) as recording:
        for track, found in diarization_by_track(diarizer, recording, speakers, recognizer.embeddings, pool):
            names = name_voices(recognizer, track, {voice.number: voice.alone for voice in found.voices}, false_accept)
            turns = [*turns, *_turns(Turn, track, found, names, turns)]
    turns = [turn if turn.speaker else replace(turn, note=recognizer.note) for turn in turns]
    return _renumbered(turns, by_name=not speakers)


def _turns(
    kind: type[Turn], track: Recording, found: Diarization, names: Mapping[int, Name], earlier: list[Turn]
) -> Iterator[Turn]:
    """One track's turns on the file's clock, with voices numbered after those of the `earlier` tracks' turns."""
    taken = max((turn.voice or 0 for turn in earlier), default=0)
    for turn in found.turns:
        speaker, probability = names.get(turn.voice, Name())
        start, end = (round((track.start or 0) + time, 2) for time in (turn.start, turn.end))
        probability = round(probability * turn.confidence, 4)
        yield kind(track.name, start, end, speaker, probability, voice=taken + turn.voice, channel=track.channel)


def _renumbered(turns: list[Turn], *, by_name: bool) -> list[Turn]:
    """The turns in order of time, with voices numbered in order of first appearance.

    `by_name` joins the voices that have one name, as when someone changes microphone, and their turns where those meet.
    """
    numbers: dict[str | int | None, int] = {}
    latest: dict[int, int] = {}
    joined: list[Turn] = []
    for turn in sorted(turns, key=lambda turn: turn.start):
        voice = numbers.setdefault((by_name and turn.speaker) or turn.voice, len(numbers) + 1)
        if voice in latest and turn.start <= (before := joined[latest[voice]]).end:
            lengths = [each.end - each.start for each in (before, turn)]
            probability = round(float(np.average([before.probability, turn.probability], weights=lengths)), 4)
            joined[latest[voice]] = replace(before, end=max(before.end, turn.end), probability=probability)
        else:
            latest[voice] = len(joined)
            joined.append(replace(turn, voice=voice))
    return joined
