"""Who spoke when: in a long recording, in another tool's segments, or live."""

from earmark.timeline.naming import NamedSegment, name_segments
from earmark.timeline.stream import Stream, Update
from earmark.timeline.turns import Turn, timeline
from earmark.transcripts import Segment, read_segments

__all__ = ["NamedSegment", "Segment", "Stream", "Turn", "Update", "name_segments", "read_segments", "timeline"]
