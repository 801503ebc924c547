"""Who spoke when in a recording, without knowing anyone: segment, embed, cluster and reconstruct."""

from earmark.diarization.diarizer import Diarizer, check_speakers
from earmark.diarization.loading import load_diarizer
from earmark.diarization.results import Diarization, Span, SpeakerTurn, Voice
from earmark.diarization.segmentation import SegmentationNetwork
from earmark.diarization.subsegments import Subsegments

__all__ = [
    "Diarization",
    "Diarizer",
    "SegmentationNetwork",
    "Span",
    "SpeakerTurn",
    "Subsegments",
    "Voice",
    "check_speakers",
    "load_diarizer",
]
