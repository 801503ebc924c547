"""Timelines of many recordings."""

from collections.abc import Iterator, Sequence
from functools import partial

from earmark.backend import FALSE_ACCEPT, require_rate
from earmark.corpus import Recording
from earmark.parallel import Pool
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Failure, attempt
from earmark.timeline.naming import name_segments
from earmark.timeline.turns import Turn, timeline
from earmark.transcripts import Transcript, TranscriptSource


def timelines(
    recognizer: Recognizer,
    recordings: Sequence[Recording],
    pool: Pool,
    segments: TranscriptSource | None = None,
    false_accept: float = FALSE_ACCEPT,
) -> Iterator[list[Turn] | Failure]:
    """In order; one that fails does not stop the rest. `segments` holds another tool's segments to name."""
    require_rate(false_accept)
    if segments is None:
        work = partial(attempt, partial(timeline, recognizer, false_accept=false_accept))
        return pool.map(work, recordings, "Following speakers")
    items = [(recording, attempt(segments.of, recording)) for recording in recordings]
    return pool.map(partial(_named, recognizer, false_accept), items, "Naming segments")


def _named(
    recognizer: Recognizer, false_accept: float, item: tuple[Recording, Transcript | Failure]
) -> list[Turn] | Failure:
    recording, transcript = item
    if isinstance(transcript, Failure):
        return transcript
    segments = transcript.segments
    named = attempt(partial(name_segments, recognizer, segments=segments, false_accept=false_accept), recording)
    return named if isinstance(named, Failure) else list(named)
