"""Who and what is enrolled."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from earmark.audio import Sound, decode, read
from earmark.corpus import Recording, speaker_name
from earmark.errors import AudioError, NotEnrolledError
from earmark.gallery.database import DamageError, Database

THIN, PLENTY = 10, 30  # seconds of speech


@dataclass(frozen=True)
class Speaker:
    speaker: str
    recordings: int
    speech_seconds: float

    @property
    def advice(self) -> str:
        """Whether more speech would help."""
        return advice(self.speech_seconds)


@dataclass(frozen=True)
class Stored:
    """One enrolled recording."""

    id: int
    speaker: str
    path: str
    speech_seconds: float


@dataclass(frozen=True)
class StoredRecording(Recording):
    """Its audio stays in the file until it is read."""

    id: int = field(kw_only=True)
    digest: bytes = field(kw_only=True)
    flac: Callable[[], bytes] = field(kw_only=True)

    def blocks(self) -> Iterator[Sound]:
        return decode(self.flac())

    def read(self) -> Sound:
        return read(self.flac())

    def __reduce__(self) -> tuple[Any, ...]:
        labels = [getattr(self, label.name) for label in fields(Recording)[1:] if not label.kw_only]
        return partial(Recording, title=self.title), (self.flac(), *labels)


def advice(seconds: float) -> str:
    if seconds < THIN:
        return f"too little to be reliable: add speech, up to about {PLENTY} s"
    return "more would help, best from another day" if seconds < PLENTY else "enough"


def names(db: Database) -> dict[int, str]:
    return dict(db.execute("SELECT id, name FROM speakers ORDER BY id"))


def speaker_id(db: Database, name: str) -> int:
    if (found := db.value("SELECT id FROM speakers WHERE name = ?", speaker_name(name))) is None:
        raise nobody(name)
    return int(found)


def nobody(name: str) -> NotEnrolledError:
    return NotEnrolledError(f"{name} is not enrolled; `earmark list` shows who is")


def speakers(db: Database, only: int | None = None) -> list[Speaker]:
    query = f"""SELECT name, count(*), round(sum(speech_seconds), 2) AS speech_seconds FROM speakers JOIN recordings
        ON speaker = speakers.id {"WHERE speaker = :only" if only else ""} GROUP BY speaker ORDER BY name"""
    return [Speaker(*row) for row in db.execute(query, {"only": only})]


def stored(db: Database, name: str) -> list[Stored]:
    query = "SELECT id, ?, path, round(speech_seconds, 2) AS speech_seconds FROM recordings WHERE speaker = ?"
    return [Stored(*row) for row in db.execute(f"{query} ORDER BY id", (speaker_name(name), speaker_id(db, name)))]


def recordings(db: Database, speaker: int) -> list[StoredRecording]:
    query = "SELECT id, digest, path, session, copies, text, gender FROM recordings WHERE speaker = ? ORDER BY id"
    return [
        StoredRecording(
            b"", None, session, group, None, text, gender, title=path, id=n, digest=digest, flac=partial(_flac, db, n)
        )
        for n, digest, path, session, group, text, gender in db.execute(query, (speaker,)).fetchall()
    ]


def audio_digest(recording: Recording) -> bytes:
    """Of the samples and not of their coding, which another FLAC encoder would change."""
    digest = hashlib.sha256()
    for block in recording.blocks():
        digest.update(block.samples.tobytes())
    return digest.digest()


def intact(recording: StoredRecording) -> bool:
    try:
        return audio_digest(recording) == recording.digest
    except (AudioError, DamageError):
        return False


def _flac(db: Database, recording: int) -> bytes:
    with db.sharing:
        return bytes(db.value("SELECT flac FROM audio WHERE recording = ?", recording) or b"")
