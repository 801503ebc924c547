"""The table in which a gallery's file keeps its models, and the holding back of changes until they are committed."""

import copy
import threading
from collections.abc import Iterator, MutableMapping
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

from earmark.errors import GalleryError
from earmark.gallery.database import DISK_FULL, Database, seal, unseal

K = TypeVar("K")

_IN_MEMORY = 1 << 24  # bytes


class Spool(MutableMapping[K, bytes], Generic[K]):
    """A dict of bytes that threads may share, and that moves to a nameless temporary file when it grows large."""

    def __init__(self) -> None:
        self._file, self._lock = SpooledTemporaryFile(_IN_MEMORY), threading.Lock()  # noqa: SIM115
        self._places: dict[K, tuple[int, int]] = {}

    def __getitem__(self, key: K) -> bytes:
        offset, size = self._places[key]
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def __setitem__(self, key: K, value: bytes) -> None:
        try:
            with self._lock:
                self._places[key] = self._file.seek(0, 2), self._file.write(value)
                self._file.flush()
        except OSError as error:
            raise GalleryError(f"the folder for temporary files: {DISK_FULL}") from error

    def __delitem__(self, key: K) -> None:
        del self._places[key]

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[K]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __del__(self) -> None:
        self._file.close()


class Cache(MutableMapping[str, bytes]):
    """The table `cache` as a mapping. A value that is missing or fails its checksum raises DamageError.

    Changes wait in a spool until `flush`. SQLite would lock readers out as soon as a change outgrew its memory, and
    keep them out for as long as the training took.
    """

    def __init__(self, db: Database) -> None:
        self._db, self._written = db, Spool[str]()
        self._deleted: set[str] = set()
        self._cleared = not db.value("SELECT 1 FROM sqlite_master WHERE name = 'cache'")

    def __getitem__(self, key: str) -> bytes:
        return self._written[key] if key in self._written else unseal(self._stored("data", key))

    def __contains__(self, key: object) -> bool:
        return key in self._written or bool(self._stored("1", key))

    def get(self, key: str, default: bytes | None = None) -> bytes | None:  # type: ignore[override]
        """The value at `key`, or `default` if there is none."""
        return self[key] if key in self else default

    def __setitem__(self, key: str, value: bytes) -> None:
        self._written[key] = value

    def __delitem__(self, key: str) -> None:
        self._deleted.add(key)
        self._written.pop(key, None)

    def __iter__(self) -> Iterator[str]:
        stored = [] if self._cleared else [key for (key,) in self._db.execute("SELECT key FROM cache")]
        return iter({*stored} - self._deleted | {*self._written})

    def __len__(self) -> int:
        return len(list(iter(self)))

    def clear(self) -> None:
        """Drop everything, without reading it."""
        self._cleared, self._written = True, Spool()

    def on(self, db: Database) -> "Cache":
        """The same changes, over the table as a later transaction reads it."""
        later = copy.copy(self)
        later._db = db
        return later

    def flush(self) -> None:
        """Write the changes to the table, in the transaction that is open."""
        if self._cleared:
            self._db.execute("DELETE FROM cache")
        self._db.executemany("DELETE FROM cache WHERE key = ?", zip(self._deleted))
        rows = ((key, seal(value)) for key, value in self._written.items())
        self._db.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?)", rows)

    def _stored(self, column: str, key: object) -> object:
        if self._cleared or key in self._deleted:
            return None
        return self._db.value(f"SELECT {column} FROM cache WHERE key = ?", key)
