"""Labelled recordings, from files, folders, CSV lists and Kaldi data directories."""

from earmark.corpus.recording import Recording, means_stranger, speaker_name
from earmark.corpus.sources import recordings

__all__ = ["Recording", "means_stranger", "recordings", "speaker_name"]
