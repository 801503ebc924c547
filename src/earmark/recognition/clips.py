"""A recording's clips, for work that goes through them more than once."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from earmark.audio.files import seekable
from earmark.audio.frames import unreadable
from earmark.corpus import Recording
from earmark.features import Clip, FrontEnd

_KEPT = 8  # A recording of up to this many clips, which is about four minutes, stays in memory.


class RecordingClips:
    """All the clips of a recording, with or without speech, for any number of passes in bounded memory.

    A short recording is decoded once, and a long one for each pass. A pipe must first be made `rereadable`.
    """

    def __init__(self, front_end: FrontEnd, recording: Recording) -> None:
        self._front_end, self._recording = front_end, recording
        self._kept: list[Clip] = []

    def __iter__(self) -> Iterator[Clip]:
        return iter(self._kept) if self._kept else self._decode()

    def _decode(self) -> Iterator[Clip]:
        kept: list[Clip] = []
        for count, clip in enumerate(self._front_end.all_clips(self._recording.blocks()), 1):
            kept = [*kept, clip] if count <= _KEPT else []
            yield clip
        self._kept = kept


@contextmanager
def rereadable(recording: Recording) -> Iterator[Recording]:
    """The recording itself or, if it comes through a pipe, a temporary copy under the same name."""
    source = recording.source
    with ExitStack() as stack:
        named_pipe = isinstance(source, str | os.PathLike) and os.path.exists(source) and Path(source).is_fifo()  # noqa: PTH110
        if named_pipe or _is_open_pipe(source):
            try:
                recording = replace(recording, source=seekable(source, stack), title=recording.name)  # type: ignore[arg-type]
            except OSError as error:
                raise unreadable(error) from None
        yield recording


def _is_open_pipe(source: object) -> bool:
    is_open = hasattr(source, "read") and not getattr(source, "closed", False)
    return is_open and not (hasattr(source, "seekable") and source.seekable())
