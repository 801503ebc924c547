"""Enrolled voices in one file."""

from earmark.gallery.catalogue import Speaker, Stored
from earmark.gallery.checks import Finding
from earmark.gallery.enrolling import Enrolled
from earmark.gallery.gallery import Gallery

__all__ = ["Enrolled", "Finding", "Gallery", "Speaker", "Stored"]
