"""From what a caller gives a gallery to recordings: whole sources, a passage, or those that a transcript names."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

from earmark.audio import AudioInput, drained
from earmark.corpus import Recording, means_stranger, speaker_name
from earmark.corpus.sources import given_recordings, one_recording
from earmark.errors import AudioError, ListError, UsageError
from earmark.gallery.enrolling import Enrolled
from earmark.gallery.spans import Span, longest, without
from earmark.parallel import one_blas_thread
from earmark.recognition.results import Failure, attempt
from earmark.transcripts import Transcript, TranscriptSource, parse_time

R = TypeVar("R")
FilePath = str | os.PathLike[str]
Source = AudioInput | Recording
Sources = Source | Iterable[Source]
Channel = int | Literal["each"] | None
Time = float | str | None
"""Seconds, or text such as ``1:15.5``."""

_ENOUGH, _MOST_PASSAGES = 60.0, 12  # the seconds and the passages of one recording that are enrolled for one person


def answer_one(work: Callable[[Recording], R], source: Source, channel: int | None, track: int | None) -> R:
    """The result of `work` on a source that is one recording. An AudioError is raised with the recording's name."""
    recording = one_recording(source, channel=channel, track=track)
    with one_blas_thread():
        result = attempt(work, recording)
    if isinstance(result, Failure):
        raise result.exception()
    return result


def to_enrol(
    sources: Sources,
    speaker: str | None,
    channel: Channel,
    track: int | None,
    start: Time = None,
    end: Time = None,
    segments: FilePath | Transcript | None = None,
) -> list[Recording]:
    """The labelled recordings that the arguments of an enrolment name."""
    if segments is None:
        return _passage(
            given_recordings(sources, speaker=speaker, channel=channel, track=track, labelled=True), start, end
        )
    if (start, end) != (None, None):
        raise UsageError("a transcript says when each person speaks, so give no start or end with it")
    found, wanted = given_recordings(sources, channel=channel, track=track), speaker and speaker_name(speaker)
    if channel == "each":
        raise UsageError("a transcript does not say who is on which channel; choose one channel, or none")
    transcripts = segments if isinstance(segments, Transcript) else TranscriptSource(Path(segments), found)
    passages = []
    for recording in found:
        try:
            transcript = transcripts if isinstance(transcripts, Transcript) else transcripts.of(recording)
        except AudioError as error:
            raise ListError(str(error)) from None
        passages += [p for p in _named_passages(recording, transcript) if wanted in (None, p.speaker)]
    if not passages:
        raise ListError(
            f"the transcript has no passage in which {wanted or 'a named person'} speaks alone; "
            "give one that labels its speakers, or use `earmark discover`"
        )
    return passages


def _passage(found: list[Recording], start: Time, end: Time) -> list[Recording]:
    if (start, end) == (None, None):
        return found
    first, last = (parse_time(time) if isinstance(time, str) else time for time in (start, end))
    if not 0 <= (first or 0) < (math.inf if last is None else last):
        raise UsageError(f"a passage needs a start from 0 and a later end, not {start or 0} to {end}")
    if len({recording.name for recording in found}) > 1 or any(r.start or r.end for r in found):
        raise UsageError("a start and an end fit one recording; for several, give a list with those columns")
    return [replace(recording, start=float(first or 0), end=last and float(last)) for recording in found]


def _named_passages(recording: Recording, transcript: Transcript) -> list[Recording]:
    """For each person whom the transcript names, the longest passages in which nobody else speaks."""
    spans: dict[str | None, list[Span]] = defaultdict(list)
    for segment in transcript.segments:
        named = segment.label and segment.label.strip() and not means_stranger(segment.label)
        spans[speaker_name(str(segment.label)) if named else None].append((segment.start, segment.end))
    # The passages are read side by side, which one open file or pipe would not allow.
    recording = replace(recording, source=drained(recording.source), title=recording.name, text=None)
    passages = []
    for name in filter(None, spans):
        others = [span for other, own in spans.items() if other != name for span in own]
        chosen = sorted(longest(without(spans[name], others), _ENOUGH), key=lambda span: span[0] - span[1])
        for start, end in sorted(chosen[:_MOST_PASSAGES]):
            passages.append(replace(recording, speaker=name, start=round(start, 3), end=round(end, 3)))
    return passages


def without_spare_failures(enrolled: Enrolled, passages: list[Recording]) -> Enrolled:
    """The outcome for a transcript's passages. One that cannot be used is no failure unless a person is left out."""
    missing = sorted({str(passage.speaker) for passage in passages} - {each.speaker for each in enrolled.speakers})
    if not missing or not enrolled.failures:
        return replace(enrolled, failures=[])
    first = enrolled.failures[0]
    error = f"no passage of {', '.join(missing)} could be used; the first that failed says: {first.error}"
    return replace(enrolled, failures=[replace(first, error=error)])
