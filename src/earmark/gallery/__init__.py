"""Enrolled voices in one file."""

from earmark.gallery.archive import Archive, ArchivedRecording, ArchivedTurn, Discovered, Person, TalkTime
from earmark.gallery.catalogue import Speaker, Stored
from earmark.gallery.checks import Finding
from earmark.gallery.enrolling import Enrolled
from earmark.gallery.gallery import Gallery

__all__ = [
    "Archive",
    "ArchivedRecording",
    "ArchivedTurn",
    "Discovered",
    "Enrolled",
    "Finding",
    "Gallery",
    "Person",
    "Speaker",
    "Stored",
    "TalkTime",
]
