"""The gallery's SQLite file. docs/formats.md describes it."""

import os
import secrets
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from earmark.arrays import Array
from earmark.errors import GalleryError

APPLICATION_ID = 0x4561726D  # "Earm"
VERSION = 1
_WAIT = 3600  # seconds; another process may be enrolling a large corpus

_TRUTH = (
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value NOT NULL)",
    "CREATE TABLE speakers (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE)",
    """CREATE TABLE recordings (
        id INTEGER PRIMARY KEY AUTOINCREMENT, speaker INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE,
        digest BLOB NOT NULL UNIQUE, path TEXT NOT NULL, session TEXT, copies TEXT, text TEXT, gender TEXT,
        speech_seconds REAL NOT NULL)""",
    "CREATE INDEX recordings_by_speaker ON recordings (speaker)",
    "CREATE TABLE audio (recording INTEGER PRIMARY KEY REFERENCES recordings ON DELETE CASCADE, flac BLOB NOT NULL)",
)
CACHE = {
    "evidence": "(recording INTEGER, kind TEXT, data BLOB NOT NULL, PRIMARY KEY (recording, kind))",
    "profiles": "(speaker INTEGER PRIMARY KEY, stamp TEXT NOT NULL, data BLOB NOT NULL)",
    "pooled": "(key TEXT PRIMARY KEY, value NOT NULL)",
}
_REMEDIES = {
    sqlite3.SQLITE_NOTADB: "not an earmark gallery; check the path",
    sqlite3.SQLITE_READONLY: "the gallery or its folder is read-only, so nothing was changed",
    sqlite3.SQLITE_FULL: "the disk is full, so nothing was changed; free some space",
    sqlite3.SQLITE_IOERR: "the disk failed or is full, so nothing was changed",
    sqlite3.SQLITE_BUSY: "another program has kept the gallery locked; try again when it ends",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check the path and its permissions",
}


class Store:
    """Opens the file afresh for each transaction, so any thread may use it and nothing stays open."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._uri = f"{self.path.absolute().as_uri()}?mode=rw"

    @property
    def exists(self) -> bool:
        return os.path.exists(self.path) and self.path.stat().st_size > 0  # noqa: PTH110  # never raises

    @property
    def writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(self.path.resolve().parent, os.W_OK)

    def create(self, recipe: str, background: bytes | None) -> None:
        try:
            self.path.touch(0o600)
            self.path.chmod(0o600)
        except OSError as error:
            raise GalleryError(f"{self.path}: cannot create a gallery there ({error.strerror})") from error
        with self._transaction("IMMEDIATE") as db:
            if db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                return  # another process was first
            for statement in (
                *_TRUTH,
                *(f"CREATE TABLE {name} {columns}" for name, columns in CACHE.items()),
            ):
                db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {VERSION}")
            put(db, "settings", "recipe", recipe)
            if background:
                put(db, "settings", "background", background)
            put(db, "settings", "revision", stamp())

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("DEFERRED") as db:
            self._check(db)
            yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All of the block's changes or none, with other writers waiting their turn."""
        with self._transaction("IMMEDIATE") as db:
            self._check(db)
            put(db, "settings", "revision", stamp())
            yield db

    @contextmanager
    def rebuilding(self) -> Iterator[sqlite3.Connection]:
        """For changes to the cache alone, which go to memory if the file is read-only."""
        with self.writing() if self.writable else self.reading() as db:
            if not self.writable:
                for name, columns in CACHE.items():  # a temporary table hides the file's of the same name
                    db.execute(f"CREATE TEMP TABLE {name} {columns}")
            yield db

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(self._connect()) as db:
                db.executescript(
                    "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF;"
                    "PRAGMA synchronous = EXTRA; PRAGMA temp_store = MEMORY;"
                    "PRAGMA cache_spill = 50000;"  # readers go on until a change outgrows this many pages
                )
                db.execute(f"BEGIN {kind}")
                yield db
                db.execute("COMMIT")
        except (sqlite3.DatabaseError, zipfile.BadZipFile) as error:
            remedy = _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
            raise GalleryError(f"{self.path}: {remedy or damage(error)}") from error

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._uri, _WAIT, isolation_level=None, check_same_thread=False, uri=True)

    def _check(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise GalleryError(f"{self.path}: {_REMEDIES[sqlite3.SQLITE_NOTADB]}")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise GalleryError(f"{self.path}: has format {version}, from a newer earmark; upgrade earmark")


def damage(cause: object) -> str:
    return f"the gallery is damaged ({cause}); try `earmark train`, or restore a backup"


def stamp() -> str:
    """Random rather than counted, so that a file replaced by another is never taken for it."""
    return secrets.token_hex(8)


def get(db: sqlite3.Connection, table: str, key: str) -> Any:
    row = db.execute(f"SELECT value FROM {table} WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def put(db: sqlite3.Connection, table: str, key: str, value: str | bytes | float) -> None:
    db.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", (key, value))


def seal(array: Array) -> bytes:
    """With a checksum, since SQLite does not notice damage inside a blob."""
    data = array.tobytes()
    return data + zlib.crc32(data).to_bytes(4)


def unseal(data: bytes, dtype: DTypeLike) -> Array:
    body = memoryview(data)[:-4]
    if zlib.crc32(body).to_bytes(4) != data[-4:]:
        raise sqlite3.DatabaseError("a model's checksum is wrong")
    return np.frombuffer(body, dtype)
