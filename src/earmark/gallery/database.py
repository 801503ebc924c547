"""SQLite as a gallery needs it: waits that Ctrl-C ends, and damage that is noticed."""

import logging
import os
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from earmark.errors import AudioError, GalleryError

log = logging.getLogger("earmark")

FOREIGN = "not an earmark gallery; check the path, and that the gallery is named first"
DISK_FULL = "the disk failed or is full, so nothing was changed; free some space"
_TRY = 0.25  # SQLite's own wait for a lock is deaf to signals, so it waits only this many seconds at a time.
_TRIES_IN_SILENCE = 8
_REMEDIES = {
    sqlite3.SQLITE_NOTADB: FOREIGN,
    sqlite3.SQLITE_READONLY: "the gallery or its folder is read-only, so nothing was changed; work on a copy",
    sqlite3.SQLITE_FULL: "the disk is full, so nothing was changed; free some space",
    sqlite3.SQLITE_IOERR: DISK_FULL,
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check the path and its permissions",
}
_PRAGMAS = (
    "trusted_schema = OFF",
    "foreign_keys = ON",
    "secure_delete = ON",
    "synchronous = EXTRA",  # FULL does not sync the journal's deletion, which is the commit.
    "fullfsync = ON",  # On macOS, a plain fsync leaves the data in the drive's own cache.
    "temp_store = MEMORY",
    "cache_spill = 50000",  # Readers go on until a change outgrows this many pages.
)
_TYPES: dict[str, Any] = {
    **dict.fromkeys(["name", "path"], str),
    **dict.fromkeys(["session", "copies", "text", "gender", "added"], str | None),
    **dict.fromkeys(["flac", "data", "digest", "opus", "spans", "loudness"], bytes),
    **dict.fromkeys(["start", "end"], float | None),
    "speech_seconds": float,
}


class DamageError(sqlite3.DatabaseError):
    """Damage to a gallery of a kind that SQLite does not notice."""


class Database(sqlite3.Connection):
    """A connection to a gallery's file. A pool's threads hold `sharing` while they use it."""

    def __init__(self, path: Path) -> None:
        super().__init__(address(path), timeout=_TRY, isolation_level=None, check_same_thread=False, uri=True)
        self.path, self.sharing, self.row_factory = path, threading.Lock(), _typed
        self._cursors = weakref.WeakSet[sqlite3.Cursor]()

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        """Run a statement, and note its cursor for `close`."""
        self._cursors.add(cursor := self.cursor())
        return cursor.execute(sql, parameters)

    def patiently(self, statement: str) -> None:
        """Run a statement that may have to wait for another connection."""
        for tries in count(1):
            try:
                self.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                if code(error) != sqlite3.SQLITE_BUSY:
                    raise
            if tries == _TRIES_IN_SILENCE:
                log.info("Waiting for another program to finish with %s.", self.path.name)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """A transaction, which is committed if the block succeeds, and otherwise rolled back on closing."""
        self.patiently("BEGIN IMMEDIATE" if write else "BEGIN")
        self.patiently("PRAGMA schema_version")  # A reader gets its lock with its first read.
        yield
        self.patiently("COMMIT")

    def value(self, query: str, *parameters: object) -> Any:
        """The first cell of the result, or None."""
        row = self.execute(query, parameters).fetchone()
        return row[0] if row else None

    def rows(self, query: str, *parameters: object) -> list[Any]:
        """All rows of a result that may be long, without the check of their types, which would take most time."""
        cursor = self.execute(query, parameters)
        cursor.row_factory = None
        return cursor.fetchall()

    def insert(self, table: str, **values: object) -> int:
        """Add a row, and return its id."""
        query = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        return self.execute(query, tuple(values.values())).lastrowid or 0

    def close(self) -> None:
        """Close the connection, once no other thread is using it."""
        with self.sharing:
            # SQLite keeps the locks until the last cursor has gone, and an exception's traceback may hold one for long.
            for cursor in list(self._cursors):
                cursor.close()
            self._cursors.clear()
            super().close()


@contextmanager
def connect(path: Path, name: object) -> Iterator[Database]:
    """A connection whose failures become GalleryError, which calls the file `name`."""
    try:
        db = Database(path)
        try:
            for pragma in _PRAGMAS:
                db.patiently(f"PRAGMA {pragma}")
            yield db
        finally:
            db.close()
    # Users' recordings fail one by one, so an AudioError here is from stored audio. And SQLite quotes a damaged
    # schema in its message, which then may not be UTF-8.
    except (sqlite3.DatabaseError, AudioError, UnicodeDecodeError) as error:
        damage = f"the gallery is damaged ({str(error)[:80]!r}); try `earmark train`, or restore a backup"
        raise GalleryError(f"{name}: {_REMEDIES.get(code(error), damage)}") from error


def address(path: PurePath) -> str:
    """The URI at which SQLite opens an absolute path without creating it.

    `Path.as_uri` would put the server of a Windows UNC path in the authority, which SQLite refuses.
    """
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), '/:')}?mode=rw"


def code(error: Exception) -> int:
    """SQLite's primary result code for an error, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def seal(data: bytes) -> bytes:
    """The data with a checksum, since SQLite has none."""
    return data + zlib.crc32(data).to_bytes(4)


def unseal(data: object) -> bytes:
    """The inverse of `seal`. Raises DamageError for anything that `seal` did not make."""
    if not isinstance(data, bytes) or len(data) < 4 or zlib.crc32(body := data[:-4]).to_bytes(4) != data[-4:]:
        raise DamageError("a model is missing or fails its checksum")
    return body


def _typed(cursor: sqlite3.Cursor, row: tuple[Any, ...]) -> tuple[Any, ...]:
    """SQLite keeps a type with each value, so one wrong bit turns a name into bytes or a number."""
    for (column, *_), value in zip(cursor.description, row, strict=True):
        if not isinstance(value, _TYPES.get(column, object)):
            raise DamageError(f"a {column} cannot be read")
    return row
