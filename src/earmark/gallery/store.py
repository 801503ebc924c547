"""The gallery's file and its transactions. docs/formats.md describes it."""

import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from earmark.errors import GalleryError
from earmark.gallery.database import FOREIGN, Database, code, connect, log

APPLICATION_ID = 0x4561726D  # "Earm"
VERSION = 1

TRUTH = {
    "settings": "(key TEXT PRIMARY KEY, value NOT NULL)",
    "speakers": "(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE)",
    "recordings": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT, speaker INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE,
        digest BLOB NOT NULL UNIQUE, path TEXT NOT NULL, session TEXT, copies TEXT, text TEXT, gender TEXT,
        speech_seconds REAL NOT NULL)""",
    "audio": "(recording INTEGER PRIMARY KEY REFERENCES recordings ON DELETE CASCADE, flac BLOB NOT NULL)",
}
CACHE = {
    "evidence": "(recording INTEGER, kind TEXT, data BLOB NOT NULL, PRIMARY KEY (recording, kind))",
    "profiles": "(speaker INTEGER PRIMARY KEY, stamp TEXT NOT NULL, data BLOB NOT NULL)",
    "pooled": "(key TEXT PRIMARY KEY, value NOT NULL)",
}


class Store:
    """Opens the file afresh for each transaction, so any thread may use it and nothing stays open."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._file = self.path.absolute()

    @property
    def exists(self) -> bool:
        """An empty file does not count: that is what a killed `create` leaves, once SQLite has rolled it back."""
        if not os.path.exists(self._file):  # noqa: PTH110  # never raises
            return False
        if not self._file.is_file():
            raise GalleryError(f"{self.path}: not a file; a gallery is one file, such as voices.db, and is named first")
        with self._connect() as db, db.transaction(write=False):
            return self._file.stat().st_size > 0

    @property
    def writable(self) -> bool:
        return os.access(self._file, os.W_OK) and os.access(self._file.resolve().parent, os.W_OK)

    def create(self, recipe: str, background: bytes | None) -> None:
        try:
            self._file.touch(0o600)
            self._file.chmod(0o600)
        except OSError as error:
            raise GalleryError(f"{self.path}: cannot create a gallery there ({error.strerror})") from error
        with self._connect() as db, db.transaction(write=True):
            if db.value("SELECT count(*) FROM sqlite_master"):
                return  # another process was first
            _create(db, TRUTH)
            db.execute("CREATE INDEX recordings_by_speaker ON recordings (speaker)")
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {VERSION}")
            put(db, "settings", "recipe", recipe)
            if background:
                put(db, "settings", "background", background)
            put(db, "settings", "revision", stamp())

    @contextmanager
    def reading(self) -> Iterator[Database]:
        with self._connect() as db, db.transaction(write=False):
            self._check(db)
            yield db

    @contextmanager
    def writing(self, *, erasing: bool = False) -> Iterator[Database]:
        """All of the block's changes or none, with other writers waiting their turn."""
        with self._connect() as db:
            with db.transaction(write=True):
                self._check(db)
                _create(db, CACHE)
                put(db, "settings", "revision", stamp())
                if erasing:  # noted in the file, so that after a crash the next writer sweeps
                    put(db, "settings", "unswept", stamp())
                unswept = get(db, "settings", "unswept")
                yield db
            if unswept:
                self._sweep(db, unswept)

    @contextmanager
    def rebuilding(self) -> Iterator[Database]:
        """For changes to the cache alone, which go to memory if the file is read-only."""
        writable = self.writable
        with self.writing() if writable else self.reading() as db:
            if not writable:
                _create(db, CACHE, "temp")  # a temporary table hides the file's of the same name
            yield db

    def mend(self) -> None:
        """If only the cache's pages are damaged, rewrite the file without it."""
        with self._connect() as db:
            with db.transaction(write=True):
                self._check(db)
                if not all(_intact(db, table) for table in TRUTH) or db.value("PRAGMA foreign_key_check"):
                    raise GalleryError(
                        f"{self.path}: its labels or audio are damaged; restore a backup, or try `earmark export`"
                    )
                if _intact(db):
                    return
                # DROP TABLE would walk the damaged pages, and could free some that hold audio.
                db.execute("PRAGMA writable_schema = ON")
                db.execute(f"DELETE FROM sqlite_master WHERE tbl_name IN {tuple(CACHE)}")
                db.execute(f"PRAGMA schema_version = {db.value('PRAGMA schema_version') + 1}")
            db.execute("PRAGMA writable_schema = RESET")
            _vacuum(db)

    def _sweep(self, db: Database, unswept: str) -> None:
        """`secure_delete` zeroes a row, but not the old copies left wherever SQLite has moved it from."""
        try:
            _vacuum(db)
            with db.transaction(write=True):
                db.execute("DELETE FROM settings WHERE key = 'unswept' AND value = ?", (unswept,))
        except sqlite3.DatabaseError as error:
            log.warning("%s: traces of what was removed may remain until the next change (%s).", self.path, error)

    def _connect(self) -> AbstractContextManager[Database]:
        return connect(self._file, self.path)

    def _check(self, db: Database) -> None:
        if db.value("PRAGMA application_id") != APPLICATION_ID:
            raise GalleryError(f"{self.path}: {FOREIGN}")
        if (version := db.value("PRAGMA user_version")) > VERSION:
            raise GalleryError(f"{self.path}: has format {version}, from a newer earmark; upgrade earmark")


def stamp() -> str:
    """Random rather than counted, so that a file replaced by another is never taken for it."""
    return secrets.token_hex(8)


def get(db: Database, table: str, key: str) -> Any:
    return db.value(f"SELECT value FROM {table} WHERE key = ?", key)


def put(db: Database, table: str, key: str, value: str | bytes | float) -> None:
    db.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", (key, value))


def _create(db: Database, tables: dict[str, str], schema: str = "main") -> None:
    for name, columns in tables.items():
        db.execute(f"CREATE TABLE IF NOT EXISTS {schema}.{name} {columns}")


def _vacuum(db: Database) -> None:
    db.execute("PRAGMA temp_store = FILE")  # the copy is as large as the gallery
    db.patiently("VACUUM")


def _intact(db: Database, table: str | None = None) -> bool:
    try:
        return bool(db.value(f"PRAGMA integrity_check({table or 1})") == "ok")
    except sqlite3.DatabaseError as error:
        if code(error) != sqlite3.SQLITE_CORRUPT:
            raise
        return False
