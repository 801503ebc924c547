"""The folder that keeps downloaded models and what is derived from them."""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path


def cache_folder() -> Path:
    """`earmark` in the user's cache folder. It need not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "earmark")


def sha256(path: Path) -> str:
    """A file's checksum, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_sha256(path: Path) -> str:
    """A file's checksum, which is kept in the cache until the file changes, so that a start need not read the file."""
    status = path.stat()
    identity = repr((path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    note = cache_folder() / f"checksum-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    with suppress(OSError):
        return note.read_bytes().hex()
    checksum = sha256(path)
    with suppress(OSError):
        write_whole(note, bytes.fromhex(checksum))
    return checksum


def discard_unless(path: Path, checksum: str) -> bool:
    """Delete a downloaded file unless it has this checksum, and say whether it was deleted."""
    if sha256(path) == checksum:
        return False
    path.resolve().unlink(missing_ok=True)  # In the hub client's cache, the file is a link to its content.
    path.unlink(missing_ok=True)
    return True


def write_whole(path: Path, content: bytes) -> None:
    """Write a file so that other processes, and this machine after a power cut, see all of it or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.incomplete")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
