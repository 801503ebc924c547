"""Timelines of many recordings."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from earmark.corpus import Recording
from earmark.decision import FALSE_ACCEPT, require_rate
from earmark.parallel import Pool
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Failure, attempt
from earmark.timeline.naming import SegmentSource, name_segments, require_distinct
from earmark.timeline.segments import Segment
from earmark.timeline.turns import Turn, timeline


def timelines(
    recognizer: Recognizer,
    recordings: Sequence[Recording],
    pool: Pool,
    segments: Path | None = None,
    false_accept: float = FALSE_ACCEPT,
) -> Iterator[list[Turn] | Failure]:
    """In order; one that fails does not stop the rest. `segments` is another tool's file, or a folder of them."""
    require_rate(false_accept)
    if segments is None:
        work = partial(attempt, partial(timeline, recognizer, false_accept=false_accept))
        return pool.map(work, recordings, "Following speakers")
    names = [recording.name for recording in recordings]
    require_distinct(names, "segments are found by that name, so run them apart")
    source = SegmentSource(segments, many=len(set(names)) > 1)
    items = [(recording, attempt(source.of, recording)) for recording in recordings]
    return pool.map(partial(_named, recognizer, false_accept), items, "Naming segments")


def _named(
    recognizer: Recognizer, false_accept: float, item: tuple[Recording, list[Segment] | Failure]
) -> list[Turn] | Failure:
    recording, segments = item
    if isinstance(segments, Failure):
        return segments
    named = attempt(partial(name_segments, recognizer, segments=segments, false_accept=false_accept), recording)
    return named if isinstance(named, Failure) else list(named)
