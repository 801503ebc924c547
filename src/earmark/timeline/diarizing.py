"""Diarisation of a `Recording`, which may keep its speakers on several sound tracks."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from operator import methodcaller

import numpy as np

from earmark.audio import Sound, stated_seconds, track_numbers
from earmark.corpus import Recording
from earmark.diarization import Diarization, Diarizer, check_speakers
from earmark.diarization.diarizer import Seeds
from earmark.errors import NoSpeechError
from earmark.features import FRONT_END
from earmark.features.front_end import with_speech
from earmark.parallel import Pool

Reader = Callable[[Recording], Iterable[Sound]]
"""Gives a recording's blocks. A caller who has another use for them passes one that watches them go by."""

_BLOCKS: Reader = methodcaller("blocks")


def diarization(
    diarizer: Diarizer,
    recording: Recording,
    speakers: int | None,
    seeds: Seeds | None,
    pool: Pool | None,
    read: Reader = _BLOCKS,
) -> Diarization:
    """A `rereadable` recording's diarisation. Raises NoSpeechError if nobody speaks."""
    check_speakers(speakers)
    seconds = 0.0
    if pool and pool.progress:
        end = min(stated_seconds(recording.source, recording.track), recording.end or np.inf)
        seconds = end - (recording.start or 0)
    analysed = diarizer.analyse(with_speech(FRONT_END.all_clips(read(recording))), pool, seconds)
    found = diarizer.resolve(analysed, speakers, seeds)
    if not found.turns:
        raise NoSpeechError("no speech found, only other sounds; check the microphone or --channel")
    return found


def diarization_by_track(
    diarizer: Diarizer,
    recording: Recording,
    speakers: int | None,
    seeds: Seeds | None,
    pool: Pool | None,
    read: Reader = _BLOCKS,
) -> list[tuple[Recording, Diarization]]:
    """Each sound track with its own diarisation, if each has its own people, and otherwise their mix with one.

    People who talk at once are lost in a mix, and are clear on their own tracks. But microphones in one room hear
    everyone, and would give each turn several times.
    """
    check_speakers(speakers)
    tracks = track_numbers(recording.source, recording.track) if recording.channel is None else []
    parts: list[tuple[Recording, Diarization]] = []
    for track in tracks if len(tracks) > 1 else ():
        own = replace(recording, track=track)
        with suppress(NoSpeechError):
            found = diarization(diarizer, own, None, seeds, pool, read)
            if any(diarizer.share_a_voice(found, other) for _, other in parts):
                parts = []
                break
            parts.append((own, found))
    if parts and speakers in (None, sum(len(found.voices) for _, found in parts)):
        return parts
    return [(recording, diarization(diarizer, recording, speakers, seeds, pool, read))]
