"""Enrolled voices in one file."""

from earmark.gallery.checks import Finding
from earmark.gallery.gallery import Enrolled, Gallery, Speaker, Stored

__all__ = ["Enrolled", "Finding", "Gallery", "Speaker", "Stored"]
