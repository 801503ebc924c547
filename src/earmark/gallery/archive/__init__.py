"""The gallery's archive: who spoke when in past recordings, and what they said. docs/archive.md describes it."""

from earmark.gallery.archive.archive import Archive
from earmark.gallery.archive.results import ArchivedRecording, ArchivedTurn, Discovered, Person, TalkTime

__all__ = ["Archive", "ArchivedRecording", "ArchivedTurn", "Discovered", "Person", "TalkTime"]
