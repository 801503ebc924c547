"""Between diarisation and recognition: the diariser that goes with a method, and the statistics of its voices."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache

from earmark.diarization import Diarizer, SegmentationNetwork, Voice
from earmark.errors import ModelError
from earmark.features import MIN_SPEECH, Clip
from earmark.neural import SEGMENTATION_MODEL, Network
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.speech import SpeechStatistics

_RETRY_SECONDS = 600  # After a download has failed, a process waits this long before it tries again.


class _SegmentationLoader:
    """Opens the segmentation model once for all threads, and does not repeat a failed download for each recording."""

    def __init__(self) -> None:
        self._lock, self._next_try = threading.Lock(), 0.0
        self._open = lru_cache(1)(SegmentationNetwork)

    def __call__(self, download: bool) -> SegmentationNetwork | None:
        with self._lock:
            path = SEGMENTATION_MODEL.find()
            if not path and download and time.monotonic() >= self._next_try:
                try:
                    path = SEGMENTATION_MODEL.require()
                except ModelError as error:
                    logging.getLogger("earmark").warning("Voices are told apart less well, as %s.", error)
                    self._next_try = time.monotonic() + _RETRY_SECONDS
            return self._open(path) if path else None


_segmentation = _SegmentationLoader()


def diarizer_for(network: Network | None, *, download: bool = True) -> Diarizer:
    """The diariser for a method's `network`, with the segmentation model if that is on disk or can be downloaded."""
    return Diarizer(_segmentation(download), network)


def voice_statistics(
    recognizer: Recognizer, clips: Iterable[Clip], voices: Sequence[Voice]
) -> dict[Voice, SpeechStatistics]:
    """The statistics of what each voice says alone in a recording's clips. One that says too little is left out."""
    totals: dict[Voice, SpeechStatistics] = {}
    for clip in clips:
        for voice in voices:
            if (own := voice.within(clip)).speech_seconds >= MIN_SPEECH:
                for window in recognizer.windows([own]):
                    totals[voice] = totals[voice] + window.statistics if voice in totals else window.statistics
    return totals
