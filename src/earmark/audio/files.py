"""Paths, bytes, open files and pipes, as something that can be read more than once."""

import io
import os
import shutil
import stat
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO

from earmark.errors import AudioError

Encoded = str | os.PathLike[str] | BinaryIO | bytes

_IN_MEMORY = 1 << 24  # bytes of a pipe that are held before it goes to a temporary file


def seekable(source: Encoded, stack: ExitStack) -> IO[bytes]:
    """The source as an open file at its beginning. What this opens, `stack` closes.

    A pipe is drained into a temporary file, because an M4A keeps its index at the end.
    """
    file: IO[bytes]
    if isinstance(source, str | os.PathLike):
        file = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    elif isinstance(source, bytes):
        file = io.BytesIO(source)
    elif isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise AudioError("give a path, a file opened with 'rb', bytes, or (samples, rate)")
    else:
        file = source
    if not (hasattr(file, "seekable") and file.seekable()):
        pipe, file = file, stack.enter_context(SpooledTemporaryFile(_IN_MEMORY))  # noqa: SIM115
        shutil.copyfileobj(pipe, file)
    file.seek(0)
    return file


def drained(source: Any) -> Any:
    """The bytes of an open file or a pipe, which can be shared and sent elsewhere.

    Any other source is returned as it is, and so is one that cannot be read, which then fails when it is decoded.
    """
    try:
        named_pipe = isinstance(source, str | os.PathLike) and stat.S_ISFIFO(Path(source).stat().st_mode)
        if named_pipe or hasattr(source, "read"):
            with ExitStack() as stack:
                return seekable(source, stack).read()
    except (AudioError, OSError, ValueError):
        pass
    return source


class FileView(io.RawIOBase):
    """A range of a file's bytes with a position of its own, so that several demuxers can share one open file."""

    def __init__(self, file: IO[bytes], first: int, last: int) -> None:
        self._file, self._first, self._size, self._position = file, first, last - first, 0
        self.name = str(getattr(file, "name", ""))  # FFmpeg tells some formats by their extension

    def readable(self) -> bool:
        """Always true, which FFmpeg asks before it reads."""
        return True

    def seekable(self) -> bool:
        """Always true, as the range is part of a file that can seek."""
        return True

    def read(self, size: int = -1) -> bytes:
        """Up to `size` bytes from this view's position."""
        left = self._size - self._position
        if left <= 0:
            return b""
        self._file.seek(self._first + self._position)
        data = self._file.read(left if size < 0 else min(size, left))
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move this view's position, which counts from the start of the range."""
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def is_blank_from(self, position: int) -> bool:
        """Whether nothing follows `position`, or only the zeros that an unfinished download leaves."""
        self.seek(position)
        try:
            return not any(chunk.strip(b"\0") for chunk in iter(lambda: self.read(1 << 20), b""))
        except OSError:
            return False
