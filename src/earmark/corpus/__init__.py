"""Labelled recordings, from files, folders, CSV lists and Kaldi data directories."""

from earmark.corpus.recording import Recording, speaker_name
from earmark.corpus.sources import recordings

__all__ = ["Recording", "recordings", "speaker_name"]
