"""Reading the archive. Each function is part of a transaction."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from earmark.corpus import Recording
from earmark.errors import NotEnrolledError
from earmark.gallery.archive.results import ArchivedRecording, ArchivedTurn, Person, TalkTime
from earmark.gallery.archive.words import tidied
from earmark.gallery.database import Database

_AMONG = "IN (SELECT value FROM json_each(?))"
_VOICES = f"""SELECT voices.id, recording, path, channel, name AS speaker, probability, number
    FROM voices JOIN archive ON recording = archive.id LEFT JOIN speakers ON voices.speaker = speakers.id
    WHERE voices.id {_AMONG}"""
_TURNS = f"""SELECT voice, start, end, confidence, (SELECT group_concat(text, ' ') FROM words WHERE turn = turns.id), id
    FROM turns WHERE voice {_AMONG}"""
_SAID = f"""SELECT voice, group_concat(text, ' ') FROM turns JOIN words ON turn = turns.id WHERE voice {_AMONG}
    GROUP BY voice"""
_SEGMENTS = f"""SELECT voice, coalesce(words.start, turns.start), coalesce(words.end, turns.end), confidence, text,
    turns.id FROM turns JOIN voices ON voice = voices.id JOIN archive ON recording = archive.id
    LEFT JOIN words ON turn = turns.id WHERE voice {_AMONG} AND (text NOT NULL OR transcript IS NULL)"""


def require(db: Database, recording: int) -> None:
    """Raise unless the archive has a recording with this id."""
    if not db.value(f"SELECT 1 FROM archive WHERE id {_AMONG}", json.dumps([recording])):
        raise NotEnrolledError(f"the archive has no recording {recording}; `earmark archive` lists them")


def people(db: Database, recordings: Sequence[int] | None = None) -> list[Person]:
    """Everyone in the archive, or those heard in `recordings`, with whoever speaks most first."""
    heard = "" if recordings is None else f"WHERE speaker IN (SELECT speaker FROM voices WHERE recording {_AMONG})"
    query = f"""SELECT name, provisional, count(DISTINCT recording), round(total(seconds), 2) AS speech_seconds
        FROM voices JOIN speakers ON speaker = speakers.id {heard} GROUP BY speaker ORDER BY 4 DESC, name"""
    rows = db.execute(query, [] if recordings is None else [json.dumps(recordings)])
    return [Person(name, bool(provisional), count, seconds) for name, provisional, count, seconds in rows]


def talk_time(db: Database, speaker: int | None = None, recording: int | None = None) -> list[TalkTime]:
    """Each person's speech in each recording, or only that of one `speaker` or in one `recording`."""
    query = """SELECT path, channel, recording, name, round(spoken, 2), round(spoken / everyone, 4) FROM (
            SELECT recording, speaker, total(seconds) AS spoken,
            total(total(seconds)) OVER (PARTITION BY recording) AS everyone
            FROM voices WHERE number NOT NULL AND (?2 IS NULL OR recording = ?2) GROUP BY recording, speaker)
        JOIN archive ON recording = archive.id LEFT JOIN speakers ON speaker = speakers.id
        WHERE ?1 IS NULL OR speaker = ?1 ORDER BY recording, spoken DESC"""
    return [TalkTime(path, *rest, channel=channel) for path, channel, *rest in db.rows(query, speaker, recording)]


def recordings(db: Database) -> list[ArchivedRecording]:
    """All recordings, in the order in which they were added."""
    names: dict[int, list[str]] = defaultdict(list)
    for row in talk_time(db):
        names[row.recording] += [row.speaker] if row.speaker else []
    query = """SELECT path, channel, id, seconds, added, transcript NOT NULL, id IN (SELECT recording FROM uploads)
        FROM archive ORDER BY id"""
    return [
        ArchivedRecording(path, number, seconds, added, names[number], bool(words), bool(kept), channel=channel)
        for path, channel, number, seconds, added, words, kept in db.execute(query)
    ]


def voices(db: Database, speaker: int | None, recording: int | None) -> list[list[int]]:
    """The ids of each recording's voices in turn: all, or only those of one `speaker` or in one `recording`."""
    query = """SELECT json_group_array(id) FROM voices
        WHERE (?1 IS NULL OR speaker = ?1) AND (?2 IS NULL OR recording = ?2) GROUP BY recording ORDER BY recording"""
    return [json.loads(ids) for (ids,) in db.rows(query, speaker, recording)]


def turns(
    db: Database, voices: Sequence[int], words: str | None = None, *, segments: bool = False
) -> list[ArchivedTurn]:
    """The turns of some voices, in no order, or only those that hold `words` in any case.

    With `segments`, a recording that has a transcript gives a row for each segment, with the id of its turn.
    """
    if wanted := tidied(words or "").casefold():
        # Most voices never say the words, and one text for each is much quicker to search than one for each turn.
        voices = [voice for voice, text in db.rows(_SAID, json.dumps(voices)) if wanted in text.casefold()]
    among = json.dumps(voices)
    owners = {voice: rest for voice, *rest in db.execute(_VOICES, (among,))}
    found = []
    for voice, start, end, confidence, text, turn in db.rows(_SEGMENTS if segments else _TURNS, among):
        if not wanted or wanted in (text or "").casefold():
            recording, path, channel, name, probability, number = owners[voice]
            named = name, round(probability * confidence, 4), number
            found.append(ArchivedTurn(path, start, end, *named, text or "", turn, recording, channel=channel))
    return found


def audio(db: Database, recording: int) -> bytes | Path | None:
    """The gallery's copy of a recording, or else its file if that is still in its place and of the same size."""
    require(db, recording)
    if opus := db.value("SELECT opus FROM uploads WHERE recording = ?", recording):
        return bytes(opus)
    ((file, stat),) = db.rows("SELECT file, stat FROM archive WHERE id = ?", recording)
    try:
        path = Path(os.fsdecode(file or b""))
        return path if file and path.is_file() and stat.startswith(f"{path.stat().st_size} ") else None
    except OSError:
        return None


def source(db: Database, recording: int) -> Recording | None:
    """What `audio` finds, with the channel and the track that were analysed, and on the clock of the turns."""
    if not isinstance(found := audio(db, recording), Path):
        return Recording(found) if found else None
    ((channel, track),) = db.rows("SELECT channel, track FROM archive WHERE id = ?", recording)
    return Recording(found, channel=channel, track=track)
