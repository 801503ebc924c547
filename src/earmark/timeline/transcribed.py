"""Speakers for a recording's transcript: its segments are named as they are, or turns are laid over it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from earmark.corpus import Recording
from earmark.recognition.recognizer import Recognizer
from earmark.timeline.segments import NamedSegment, name_segments
from earmark.timeline.turns import Anonymous, Turn, timeline
from earmark.transcripts import AssignedSegment, Segment, Transcript, assign_speakers


@dataclass(frozen=True)
class AnonymousSegment(Anonymous, AssignedSegment):
    """A segment with the voice of a turn that was found without a gallery."""


def segments_to_name(transcript: Transcript | None) -> list[Segment] | None:
    """The segments that are to be named as they are. Those of Whisper's JSON are not, as they often hold two people."""
    return transcript.segments if transcript and transcript.document is None else None


def name_speakers(
    recognizer: Recognizer, recording: Recording, segments: Sequence[Segment] | None = None, **options: Any
) -> Sequence[Turn]:
    """The named `segments`, or without any the recording's own turns. The `options` are those of `timeline`."""
    if segments is None:
        return timeline(recognizer, recording, **options)
    return name_segments(recognizer, recording, segments, **options)


def are_segments(turns: Sequence[Turn]) -> bool:
    """Whether these are a transcript's own segments, which need not be laid over it."""
    return bool(turns) and isinstance(turns[0], NamedSegment)


def laid_over(transcript: Transcript, turns: Sequence[Turn], path: str, channel: int | None) -> list[AssignedSegment]:
    """The transcript of the recording at `path`, with the speakers of its `turns`."""
    kind = AnonymousSegment if turns and isinstance(turns[0], Anonymous) else AssignedSegment
    return [replace(kind(**vars(part)), path=path, channel=channel) for part in assign_speakers(transcript, turns)]
