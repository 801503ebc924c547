"""Who spoke when, with names: in a long recording, in another tool's segments, or live."""

from earmark.timeline.segments import NamedSegment, name_segments
from earmark.timeline.stream import Stream, Update
from earmark.timeline.turns import AnonymousTurn, Turn, anonymous_timeline, timeline
from earmark.transcripts import Segment, read_segments

__all__ = [
    "AnonymousTurn",
    "NamedSegment",
    "Segment",
    "Stream",
    "Turn",
    "Update",
    "anonymous_timeline",
    "name_segments",
    "read_segments",
    "timeline",
]
