"""Transcripts in the archive: finding a recording's, and keeping its words with the turns in which they were said."""

import hashlib
import math
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from earmark.errors import ListError
from earmark.gallery.database import Database, log
from earmark.gallery.spans import without
from earmark.transcripts import Transcript, assign_speakers, read_transcript

REDACTED = "gets no new words, because someone was removed from it; drop it and add it again to have them all"

_BESIDE = ".json", ".transcript.vtt", ".vtt", ".srt"  # JSON is first because it may have times for words.
_ELSEWHERE = 0  # the voice of the time in which nobody speaks in this channel or span


class _Turn(NamedTuple):
    """A stored turn, in the shape that `assign_speakers` reads."""

    start: float
    end: float
    voice: int
    id: int = 0
    speaker: None = None
    probability: float = 0.0


def transcript_beside(file: Path) -> Transcript | None:
    """The transcript that lies beside a recording under its name, such as call.json or call.wav.json for call.wav."""
    for path in (file.with_name(name + ending) for ending in _BESIDE for name in (file.stem, file.name)):
        try:
            if path.is_file():
                return read_transcript(path)
        except (ListError, OSError) as error:
            log.warning("note: not used as a transcript: %s", error)
    return None


def fingerprint(transcript: Transcript) -> bytes:
    """A checksum by which a transcript is known when it is given again."""
    return hashlib.sha256(ascii(transcript.segments).encode()).digest()


def tidied(text: str) -> str:
    """Text as it is stored and searched for: in Unicode NFC, with single spaces."""
    # Half a character, which whisper.cpp's tokens may hold, cannot be stored as text.
    return unicodedata.normalize("NFC", " ".join(text.split())).encode(errors="replace").decode()


def attach(db: Database, recording: int, transcript: Transcript) -> None:
    """Replace a recording's words. The transcript's own labels for speakers are not kept."""
    drop_unattributed(db, recording)
    own = "FROM turns JOIN voices ON voice = voices.id WHERE recording = ?"
    db.execute(f"DELETE FROM words WHERE turn IN (SELECT turns.id {own})", (recording,))
    turns = [_Turn(*row) for row in db.rows(f"SELECT start, end, voice, turns.id {own} ORDER BY start", recording)]
    by_voice: dict[int, list[_Turn]] = defaultdict(list)
    for turn in turns:
        by_voice[turn.voice].append(turn)
    # A transcript covers the whole file, so one channel or span must leave alone the words of the others.
    if db.value("SELECT coalesce(channel, start, end) NOT NULL FROM archive WHERE id = ?", recording):
        turns += [_Turn(*span, _ELSEWHERE) for span in without([(0, math.inf)], [turn[:2] for turn in turns])]
    unattributed = None
    for part in assign_speakers(transcript, turns):
        if part.voice == _ELSEWHERE or not (text := tidied(part.text)):
            continue
        if part.voice is None:
            unattributed = unattributed or db.insert("voices", recording=recording, seconds=0.0)
            turn_id = db.insert("turns", voice=unattributed, start=part.start, end=part.end, confidence=0.0)
        else:
            turn_id = _most_overlapping(by_voice[part.voice], part.start, part.end).id
        db.insert("words", turn=turn_id, start=part.start, end=part.end, text=text)
    db.execute("UPDATE archive SET transcript = ? WHERE id = ?", (fingerprint(transcript), recording))


def drop_unattributed(db: Database, recording: int) -> None:
    """Erase the words of a recording in which no voice was heard."""
    db.execute("DELETE FROM voices WHERE recording = ? AND number IS NULL", (recording,))


def _most_overlapping(turns: list[_Turn], start: float, end: float) -> _Turn:
    """Of one voice's turns in order, the one that shares most time with a span, or else is nearest to it."""
    first, last = (bisect_left(turns, time, key=lambda turn: turn.start) for time in (start, end))
    return max(turns[max(first - 1, 0) : last + 1], key=lambda turn: min(turn.end, end) - max(turn.start, start))
