"""Who and what is enrolled."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from earmark.audio import Sound, decode, read
from earmark.corpus import Recording, speaker_name
from earmark.errors import AudioError, NotEnrolledError
from earmark.gallery.database import DamageError, Database

THIN, PLENTY = 10, 30  # seconds of speech


@dataclass(frozen=True)
class Speaker:
    """An enrolled speaker, with their number of recordings and their total of speech."""

    speaker: str
    recordings: int
    speech_seconds: float

    @property
    def advice(self) -> str:
        """Whether more speech would help."""
        return advice(self.speech_seconds)


@dataclass(frozen=True)
class Stored:
    """One enrolled recording. `start` and `end` are its span of the file at `path`, in seconds, where one was chosen.

    `added` is when it was enrolled, in ISO 8601, or None if a gallery of format 1 did not note that.
    """

    id: int
    speaker: str
    path: str
    speech_seconds: float
    start: float | None = None
    end: float | None = None
    added: str | None = None


@dataclass(frozen=True)
class StoredRecording(Recording):
    """An enrolled recording, whose audio stays in the gallery's file until it is read."""

    id: int = field(kw_only=True)
    digest: bytes = field(kw_only=True)
    flac: Callable[[], bytes] = field(kw_only=True)

    def blocks(self) -> Iterator[Sound]:
        """The stored audio, decoded in blocks."""
        return decode(self.flac())

    def read(self) -> Sound:
        """The stored audio, decoded whole."""
        return read(self.flac())

    def __reduce__(self) -> tuple[Any, ...]:
        labels = [getattr(self, label.name) for label in fields(Recording)[1:] if not label.kw_only]
        return partial(Recording, title=self.title), (self.flac(), *labels)


class Recordings(Mapping[int, Mapping[int, Recording]]):
    """A gallery's recordings by speaker's id and then their own id, read when asked for.

    `new_audio` holds the FLAC of those that are not in the table `audio` yet. Speakers whose models are stale are
    listed only `with_stale`, so that other changes need not wait for those models to be made.
    """

    def __init__(self, db: Database, new_audio: Mapping[int, bytes], *, with_stale: bool) -> None:
        self._db, self._new_audio = db, new_audio
        self._listed = "FROM speakers WHERE " + ("true" if with_stale else "stale IS NULL")

    def __getitem__(self, speaker: int) -> Mapping[int, Recording]:
        if not (found := recordings(self._db, speaker)):
            raise DamageError("a speaker has no recordings")
        new = self._new_audio
        return {r.id: replace(r, flac=partial(new.__getitem__, r.id)) if r.id in new else r for r in found}

    def __contains__(self, speaker: object) -> bool:
        return bool(self._db.value(f"SELECT 1 {self._listed} AND id = ?", speaker))

    def __iter__(self) -> Iterator[int]:
        return (speaker for (speaker,) in self._db.rows(f"SELECT id {self._listed} ORDER BY id"))

    def __len__(self) -> int:
        return int(self._db.value(f"SELECT count(*) {self._listed}"))


def advice(seconds: float) -> str:
    """Whether a speaker with this much speech needs more."""
    if seconds < THIN:
        return f"too little to be reliable: add speech, up to about {PLENTY} s"
    return "more would help, best from another day" if seconds < PLENTY else "enough"


def names(db: Database) -> dict[int, str]:
    """The speakers' names by id, in the order of enrolment."""
    return dict(db.execute("SELECT id, name FROM speakers ORDER BY id"))


def stale(db: Database) -> list[int]:
    """The speakers whose recordings the archive has changed since their models were made."""
    return [speaker for (speaker,) in db.rows("SELECT id FROM speakers WHERE stale ORDER BY id")]


def now() -> str:
    """The date and time, as a gallery stores them."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def speaker_id(db: Database, name: str) -> int:
    """The id of the speaker with this name, who must be enrolled."""
    if (found := db.value("SELECT id FROM speakers WHERE name = ?", speaker_name(name))) is None:
        raise nobody(name, names(db).values())
    return int(found)


def nobody(name: str, enrolled: Iterable[str]) -> NotEnrolledError:
    """The error for a name that is not among those `enrolled`."""
    folded = speaker_name(name).casefold()
    if other := next((other for other in enrolled if other.casefold() == folded), None):
        return NotEnrolledError(f"{name} is not enrolled, but {other} is; write the name with the same capitals")
    return NotEnrolledError(f"{name} is not enrolled; `earmark list` shows who is")


def speakers(db: Database, only: int | None = None) -> list[Speaker]:
    """Everyone by name, or `only` the speaker with that id."""
    query = f"""SELECT name, count(*), round(sum(speech_seconds), 2) AS speech_seconds FROM speakers JOIN recordings
        ON speaker = speakers.id {"WHERE speaker = :only" if only else ""} GROUP BY speaker ORDER BY name"""
    return [Speaker(*row) for row in db.execute(query, {"only": only})]


def stored(db: Database, name: str) -> list[Stored]:
    """A speaker's recordings, as `earmark list` shows them."""
    query = """SELECT id, ?, path, round(speech_seconds, 2) AS speech_seconds, start, end, added FROM recordings
        WHERE speaker = ? ORDER BY id"""
    return [Stored(*row) for row in db.execute(query, (speaker_name(name), speaker_id(db, name)))]


def recordings(db: Database, speaker: int) -> list[StoredRecording]:
    """A speaker's recordings, ready to be read."""
    query = "SELECT id, digest, path, session, copies, text, gender FROM recordings WHERE speaker = ? ORDER BY id"
    return [
        StoredRecording(
            b"", None, session, group, None, text, gender, title=path, id=n, digest=digest, flac=partial(flac, db, n)
        )
        for n, digest, path, session, group, text, gender in db.execute(query, (speaker,)).fetchall()
    ]


def owner(db: Database, digest: bytes) -> str | None:
    """The name under which the audio with this digest is enrolled, whole or trimmed, if it is."""
    query = "SELECT name FROM recordings JOIN speakers ON speaker = speakers.id WHERE digest = ?1 OR source_digest = ?1"
    name = db.value(query, digest)
    return None if name is None else str(name)


def insert(
    db: Database, recording: Recording, digest: bytes, speech_seconds: float, source_digest: bytes | None = None
) -> tuple[int, int]:
    """Add a recording's labels, and its speaker if they are new. Returns the ids of the speaker and the recording.

    `source_digest` is that of all the audio, where only a part of it is stored.
    """
    db.execute("INSERT OR IGNORE INTO speakers (name) VALUES (?)", (recording.speaker,))
    speaker = db.value("SELECT id FROM speakers WHERE name = ?", recording.speaker)
    labels = recording.name, recording.session, recording.group, recording.text, recording.gender
    values = speaker, digest, *labels, speech_seconds, recording.start, recording.end, now(), source_digest
    db.execute("INSERT INTO recordings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)", values)
    return speaker, db.value("SELECT last_insert_rowid()")


def audio_digest(recording: Recording) -> bytes:
    """The SHA-256 of the samples, and not of their coding, which another FLAC encoder would change."""
    digest = hashlib.sha256()
    for block in recording.blocks():
        digest.update(block.samples.tobytes())
    return digest.digest()


def intact(recording: StoredRecording) -> bool:
    """Whether the stored audio is still what was enrolled."""
    try:
        return audio_digest(recording) == recording.digest
    except (AudioError, DamageError):
        return False


def flac(db: Database, recording: int) -> bytes:
    """A recording's stored audio, which is empty if there is none."""
    with db.sharing:
        return bytes(db.value("SELECT flac FROM audio WHERE recording = ?", recording) or b"")
