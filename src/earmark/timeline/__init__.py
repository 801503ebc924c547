"""Who spoke when: in a long recording, in another tool's segments, or live."""

from earmark.timeline.stream import Stream, Update
from earmark.timeline.turns import Turn, timeline

__all__ = ["Stream", "Turn", "Update", "timeline"]
