"""Going back to parts of a recording, once a first pass has found who speaks when."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from earmark.audio import Sound
from earmark.audio.files import seekable
from earmark.audio.frames import unreadable
from earmark.corpus import Recording
from earmark.diarization import Span

_EXCERPT_SECONDS = 6.0  # This much is held, and analysed, at once.


def shortened(spans: Iterable[Span]) -> list[Span]:
    """The same time, in spans that are short enough for `excerpts`."""
    cuts = (np.linspace(start, end, 1 + math.ceil((end - start) / _EXCERPT_SECONDS)) for start, end in spans)
    return [Span(*pair) for times in cuts for pair in pairwise(times.tolist())]


def excerpts(blocks: Iterable[Sound], spans: Sequence[Span]) -> Iterator[Sound]:
    """The sound of each short span, in order of their starts, from one pass that ends with the last of them.

    A span that outlasts the audio is cut short, and those that begin after it give nothing.
    """
    coming, held, position, rate = deque(spans), np.empty(0, np.float32), 0, 0

    def cut(span: Span) -> Sound:
        return Sound(held[round(span.start * rate) - position : round(span.end * rate) - position], rate)

    for block in blocks if coming else ():
        held, rate = np.concatenate([held, block.samples]), block.rate
        while coming and round(coming[0].end * rate) <= position + len(held):
            yield cut(coming.popleft())
        if not coming:
            return
        spent = min(len(held), round(coming[0].start * rate) - position)
        held, position = held[spent:], position + spent
    yield from (cut(span) for span in coming if round(span.start * rate) < position + len(held))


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
