"""Timelines of many recordings."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from earmark.corpus import Recording
from earmark.parallel import Pool
from earmark.recognition.results import Failure, attempt
from earmark.timeline.turns import Turn
from earmark.transcripts import Transcript, TranscriptSource

Work = Callable[..., Sequence[Turn]]
"""`timeline`, `anonymous_timeline` or `name_segments`, with all arguments given but the recording and its segments."""


def timelines(
    work: Work, recordings: Sequence[Recording], pool: Pool, segments: TranscriptSource | None = None, *, local: bool
) -> Iterator[list[Turn] | Failure]:
    """Each recording's turns in order, or its Failure. `segments` holds another tool's segments to name.

    Each recording takes one of the pool's jobs. If the pool is `local` and that would leave cores idle, the recordings
    instead take turns on all of them.
    """
    items = [(recording, attempt(segments.of, recording) if segments else None) for recording in recordings]
    if local and len(items) < 2 * pool.jobs:
        return map(partial(_turns, partial(work, pool=pool)), items)
    return pool.map(partial(_turns, work), items, "Following speakers")


def _turns(work: Work, item: tuple[Recording, Transcript | Failure | None]) -> list[Turn] | Failure:
    recording, transcript = item
    if isinstance(transcript, Failure):
        return transcript
    turns = attempt(work if transcript is None else partial(work, segments=transcript.segments), recording)
    return turns if isinstance(turns, Failure) else list(turns)
