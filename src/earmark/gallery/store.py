"""The gallery's file and its transactions. docs/formats.md describes it."""

import os
import secrets
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from earmark.errors import GalleryError
from earmark.gallery import schema
from earmark.gallery.database import FOREIGN, Database, code, connect, log

APPLICATION_ID = 0x4561726D  # "Earm"


class GalleryFile:
    """A gallery's SQLite file. It is opened afresh for each transaction, so any thread may use it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._file = self.path.absolute()

    @property
    def exists(self) -> bool:
        """Whether there is a file. An empty one does not count, because that is what a killed `create` leaves."""
        if not os.path.exists(self._file):  # noqa: PTH110  # never raises
            return False
        if not self._file.is_file():
            raise GalleryError(f"{self.path}: not a file; a gallery is one file, such as voices.db, and is named first")
        with self._connect() as db, db.transaction(write=False):
            return self._file.stat().st_size > 0

    @property
    def writable(self) -> bool:
        """Whether this user may change the file and make a journal beside it."""
        return os.access(self._file, os.W_OK) and os.access(self._file.resolve().parent, os.W_OK)

    def create(self, method: str, background: bytes | None) -> None:
        """Make an empty gallery with the settings `method`, as JSON, unless another process has just done so."""
        try:
            self._file.touch(0o600)
            self._file.chmod(0o600)
        except OSError as error:
            raise GalleryError(f"{self.path}: cannot create a gallery there ({error.strerror})") from error
        with self._connect() as db, db.transaction(write=True):
            if db.value("SELECT count(*) FROM sqlite_master"):
                return
            schema.create(db)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            set_setting(db, "recipe", method)
            if background:
                set_setting(db, "background", background)
            set_setting(db, "revision", stamp())

    @contextmanager
    def reading(self) -> Iterator[Database]:
        """A transaction that only reads. A commit waits for it, and new readers for that commit, so keep it short."""
        with self._connect() as db, db.transaction(write=False):
            self._check(db)
            schema.view_as_current(db)
            yield db

    @contextmanager
    def writing(self, *, erasing: bool = False) -> Iterator[Database]:
        """A transaction that makes all of the block's changes or none, while other writers wait their turn."""
        with self._connect() as db:
            with db.transaction(write=True):
                self._check(db)
                schema.migrate(db)
                set_setting(db, "revision", stamp())
                if erasing:  # This is noted in the file, so that after a crash the next writer sweeps.
                    set_setting(db, "unswept", stamp())
                unswept = setting(db, "unswept")
                yield db
            if unswept:
                self._sweep(db, unswept)

    def backup(self, target: Path) -> None:
        """Write a consistent copy to a new file, which appears only once it is whole. Readers go on meanwhile."""
        try:
            if target.exists():
                raise GalleryError(f"{target}: exists, and a backup overwrites nothing; name a new file")
            with tempfile.TemporaryDirectory(prefix=f".{target.name[:40]}-", dir=target.parent) as folder:
                copy = Path(folder, "partial").absolute()
                copy.touch(0o600)
                # A write lock keeps commits, and so new readers, from queueing behind this long read.
                with self._connect() as lock, self._connect() as db, lock.transaction(write=self.writable):
                    db.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(copy),))
                with copy.open("r+b") as file:
                    os.fsync(file.fileno())
                copy.rename(target)
        except OSError as error:
            raise GalleryError(f"{target}: cannot write a backup there ({error.strerror}); name another") from error

    def mend(self) -> None:
        """If only the cache's pages are damaged, rewrite the file without it."""
        with self._connect() as db:
            if self._sound(db):
                return
            # The lock now outlasts each transaction, so that no other writer comes between the copy and its return.
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            # DROP TABLE would walk the damaged pages, and could free some that hold audio.
            with closing(sqlite3.connect("")) as copy:
                db.patiently("BEGIN EXCLUSIVE")
                _copy_truth(db, copy)
                db.patiently("COMMIT")
                copy.backup(db)

    def _sound(self, db: Database) -> bool:
        """Whether the whole file is undamaged. Raises if its labels or audio are not."""
        # A write lock keeps commits, and so new readers, from queueing behind this long read.
        with db.transaction(write=True):
            self._check(db)
            if not all(_intact(db, table) for table in schema.truth(db)) or db.value("PRAGMA foreign_key_check"):
                raise GalleryError(
                    f"{self.path}: its labels or audio are damaged; restore a backup, or try `earmark export`"
                )
            return _intact(db)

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
        if (version := schema.version(db)) > schema.VERSION:
            raise GalleryError(f"{self.path}: has format {version}, from a newer earmark; upgrade earmark")


def stamp() -> str:
    """A new revision. It is random, not counted, so that a file replaced by another is never taken for it."""
    return secrets.token_hex(8)


def setting(db: Database, key: str) -> Any:
    """The value of a setting, or None."""
    return db.value("SELECT value FROM settings WHERE key = ?", key)


def set_setting(db: Database, key: str, value: str | bytes | float) -> None:
    """Store a setting."""
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, value))


def _copy_truth(db: Database, copy: sqlite3.Connection) -> None:
    query = f"SELECT sql FROM sqlite_master WHERE sql NOT NULL AND tbl_name IN {schema.truth(db)} ORDER BY type DESC"
    for (statement,) in db.execute(query):
        copy.execute(statement)
    for table in *schema.truth(db), "sqlite_sequence":
        copy.execute(f"DELETE FROM {table}")
        rows = db.execute(f"SELECT * FROM {table}")
        copy.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows)
    for pragma in "application_id", "user_version":
        copy.execute(f"PRAGMA {pragma} = {db.value(f'PRAGMA {pragma}')}")
    copy.commit()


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
