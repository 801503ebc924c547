"""Taking a person or a recording out of the archive. Each function is part of a transaction."""

from itertools import groupby
from operator import itemgetter

import numpy as np

from earmark.arrays import Array
from earmark.audio.opus import silence_opus
from earmark.gallery import catalogue, editing
from earmark.gallery.archive import linking, people, queries, words
from earmark.gallery.database import Database
from earmark.gallery.models import GalleryModels
from earmark.gallery.spans import Span, without

_SOME_WORDS = 1.0  # A segment in which a person speaks alone for so many seconds holds words of theirs.


def remove(db: Database, models: GalleryModels, name: str, recording: int | None) -> None:
    """Erase a person everywhere, or one of their enrolled recordings with the sample that it may have been made from.

    If that recording was their last, their name goes, and their voices are linked again as if they were new.
    """
    speaker = catalogue.speaker_id(db, name)
    if recording is None:
        _erase_voices(db, speaker)
    elif recording in (stored.id for stored in catalogue.stored(db, name)):
        db.execute("DELETE FROM samples WHERE voice = (SELECT voice FROM recordings WHERE id = ?)", (recording,))
    voices = db.rows("SELECT recording, id FROM voices WHERE speaker = ? ORDER BY recording", speaker)
    editing.remove(db, models, name, recording)
    if speaker not in catalogue.names(db):
        db.executemany("UPDATE voices SET probability = 0, confirmed = NULL WHERE id = ?2", voices)
        for _, group in groupby(voices, itemgetter(0)):
            linking.link(db, [voice for _, voice in group])


def _erase_voices(db: Database, speaker: int) -> None:
    """Erase a speaker's voices with their turns, words, embeddings and samples, and silence them in kept audio."""
    for (recording,) in db.rows("SELECT DISTINCT recording FROM voices WHERE speaker = ?", speaker):
        words.drop_unattributed(db, recording)  # Nobody can tell that they are not this person's.
        turns = "turns JOIN voices ON voice = voices.id"
        query = f"SELECT start, end FROM {turns} WHERE recording = ? AND (speaker IS ?) = ?"
        own, others = (db.rows(query, recording, speaker, theirs) for theirs in (True, False))
        query = f"SELECT words.rowid, words.start, words.end, speaker IS ? FROM {turns} JOIN words ON turn = turns.id"
        segments = db.rows(f"{query} WHERE recording = ?", speaker, recording)
        if segments:  # A segment without times for its words goes whole to whoever says most of it.
            rows, starts, ends, _ = np.array(segments).T
            shared = _seconds_within(without(own, others), starts, ends) >= _SOME_WORDS
            # Where two people speak at once throughout a segment, its words may be those of either.
            shared |= _seconds_within(without(own, []), starts, ends) > (ends - starts) / 2
            db.executemany("DELETE FROM words WHERE rowid = ?", zip(rows[shared].astype(int).tolist()))
        if opus := db.value("SELECT opus FROM uploads WHERE recording = ?", recording):
            said = without([(start, end) for _, start, end, theirs in segments if theirs], others)
            db.execute("UPDATE uploads SET opus = ? WHERE recording = ?", (silence_opus(opus, own + said), recording))
        db.execute("UPDATE archive SET redacted = 1 WHERE id = ?", (recording,))
    db.execute("DELETE FROM voices WHERE speaker = ?", (speaker,))
    _blank_emptied(db)


def _blank_emptied(db: Database) -> None:
    """Erase the path and audio of recordings in which nobody is left, since a path may well name its only speaker.

    Their checksums stay, so that `discover` does not bring the person back from the same files.
    """
    emptied = "(SELECT id FROM archive WHERE redacted AND id NOT IN (SELECT recording FROM voices))"
    db.execute(f"DELETE FROM uploads WHERE recording IN {emptied}")
    db.execute(f"UPDATE duplicates SET file = NULL, stat = NULL WHERE recording IN {emptied}")
    db.execute(f"UPDATE archive SET path = '(erased)', file = NULL, stat = NULL, loudness = x'' WHERE id IN {emptied}")


def drop(db: Database, models: GalleryModels, recording: int) -> list[str]:
    """Erase a recording, and the samples enrolled from it, but for one without which a named person would go too.

    Returns the names of those people.
    """
    queries.require(db, recording)
    query = """SELECT voice FROM recordings AS sample JOIN voices ON voice = voices.id
        JOIN speakers ON sample.speaker = speakers.id WHERE recording = ?1 AND (provisional
        OR EXISTS (SELECT 1 FROM recordings LEFT JOIN voices ON voice = voices.id
            WHERE recordings.speaker = sample.speaker AND recording IS NOT ?1)
        OR EXISTS (SELECT 1 FROM voices JOIN samples ON voice = id
            WHERE speaker = sample.speaker AND recording != ?1 AND samples.seconds >= ?2))"""
    voices = db.rows(query, recording, people.ENOUGH_TO_ENROL)
    erased = [enrolled for (voice,) in voices for enrolled in people.unenrol_sample(db, voice)]
    query = """SELECT DISTINCT name FROM recordings AS sample JOIN voices ON voice = voices.id
        JOIN speakers ON sample.speaker = speakers.id WHERE recording = ? ORDER BY name"""
    kept = [name for (name,) in db.execute(query, (recording,))]
    db.execute("DELETE FROM archive WHERE id = ?", (recording,))
    people.settle(db, models, erased)
    return kept


def _seconds_within(spans: list[Span], starts: Array, ends: Array) -> Array:
    """How much of the ordered `spans` lies between each start and its end."""
    edges = np.ravel(spans or [(0.0, 0.0)])
    totals = np.cumsum(np.diff(edges, prepend=edges[0]) * (np.arange(len(edges)) % 2))
    return np.asarray(np.interp(ends, edges, totals) - np.interp(starts, edges, totals))
