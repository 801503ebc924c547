"""Who spoke when: in a long recording, in another tool's segments, or live."""

from earmark.timeline.naming import NamedSegment, name_segments
from earmark.timeline.segments import Segment, read_segments
from earmark.timeline.stream import Stream, Update
from earmark.timeline.turns import Turn, timeline

__all__ = ["NamedSegment", "Segment", "Stream", "Turn", "Update", "name_segments", "read_segments", "timeline"]
