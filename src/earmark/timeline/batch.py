"""Timelines of many recordings."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from earmark.corpus import Recording
from earmark.parallel import Pool
from earmark.recognition.results import Failure, attempt
from earmark.timeline.transcribed import segments_to_name
from earmark.timeline.turns import Turn
from earmark.transcripts import Segment, TranscriptSource

Work = Callable[..., Sequence[Turn]]
"""`name_speakers` or `anonymous_timeline`, with all arguments given but the recording and its segments."""


def timelines(
    work: Work, recordings: Sequence[Recording], pool: Pool, transcripts: TranscriptSource | None = None, *, local: bool
) -> Iterator[list[Turn] | Failure]:
    """Each recording's turns in order, or its Failure. `transcripts` may hold segments to name.

    Each recording takes one of the pool's jobs. If the pool is `local` and that would leave cores idle, the recordings
    instead take turns on all of them.
    """
    items = [(recording, attempt(partial(_segments, transcripts), recording)) for recording in recordings]
    if local and len(items) < 2 * pool.jobs:
        return map(partial(_turns, partial(work, pool=pool)), items)
    return pool.map(partial(_turns, work), items, "Following speakers")


def _segments(transcripts: TranscriptSource | None, recording: Recording) -> list[Segment] | None:
    return segments_to_name(transcripts.of(recording)) if transcripts else None


def _turns(work: Work, item: tuple[Recording, list[Segment] | Failure | None]) -> list[Turn] | Failure:
    recording, segments = item
    if isinstance(segments, Failure):
        return segments
    turns = attempt(work if segments is None else partial(work, segments=segments), recording)
    return turns if isinstance(turns, Failure) else list(turns)
