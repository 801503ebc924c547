"""Other tools' transcripts and segments: reading them, putting speakers on their words, and writing them again.

This package knows nothing of recognisers or audio. It takes turns from wherever they were found.
"""

from earmark.transcripts.assignment import AssignedSegment, assign_speakers
from earmark.transcripts.reading import SUFFIXES, parse_transcript, read_segments, read_transcript
from earmark.transcripts.sources import TranscriptSource, file_id, require_distinct
from earmark.transcripts.times import format_time, parse_time
from earmark.transcripts.transcript import Segment, SpeakerTurn, Transcript, Word
from earmark.transcripts.writing import display_name, to_json, to_text

__all__ = [
    "SUFFIXES",
    "AssignedSegment",
    "Segment",
    "SpeakerTurn",
    "Transcript",
    "TranscriptSource",
    "Word",
    "assign_speakers",
    "display_name",
    "file_id",
    "format_time",
    "parse_time",
    "parse_transcript",
    "read_segments",
    "read_transcript",
    "require_distinct",
    "to_json",
    "to_text",
]
