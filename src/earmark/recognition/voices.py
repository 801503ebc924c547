"""Between diarisation and recognition: the diariser that goes with a method, and the statistics of its voices."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from earmark.corpus import Recording
from earmark.diarization import Diarizer, Span, load_diarizer
from earmark.features import MIN_SPEECH
from earmark.neural.model_file import ModelPath
from earmark.recognition.excerpts import excerpts, shortened
from earmark.recognition.method import Method
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.speech import SpeechStatistics, Window

Key = TypeVar("Key", bound=Hashable)

_SAMPLE_SECONDS = 30.0  # More speech than this hardly changes a decision.


def diarizer_for(method: Method, model: ModelPath = None, *, unasked: bool = False) -> Diarizer:
    """The diariser that goes with a method. One that needs no embedding model uses it only if it is on disk.

    Where the user has not asked who spoke when, such a method also downloads nothing and warns of nothing.
    """
    return load_diarizer(method.network, model, download=False, offline=unasked and not method.network)


def voice_statistics(
    recognizer: Recognizer, recording: Recording, voices: Mapping[Key, Sequence[Span]]
) -> dict[Key, SpeechStatistics]:
    """The statistics of each voice that has enough speech in its spans, which count from the recording's own start."""
    totals: dict[Key, SpeechStatistics] = {}
    for key, window in voice_windows(recognizer, recording, voices):
        totals[key] = totals[key] + window.statistics if key in totals else window.statistics
    return totals


def voice_windows(
    recognizer: Recognizer, recording: Recording, voices: Mapping[Key, Sequence[Span]]
) -> Iterator[tuple[Key, Window]]:
    """A sample of each voice's speech, in order of time. It is chosen without looking at any score."""
    wanted = sorted(((span, key) for key, spans in voices.items() for span in _sample(spans)), key=lambda pair: pair[0])
    for (span, key), sound in zip(wanted, excerpts(recording.blocks(), [span for span, _ in wanted]), strict=False):
        # Analysed afresh, an excerpt has its own level, noise and bandwidth, and not those of the voices around it.
        clip = recognizer.front_end.clip(sound, span.start)
        if clip.speech_seconds >= MIN_SPEECH:
            yield key, Window(clip, recognizer.extract(clip))


def _sample(spans: Iterable[Span]) -> list[Span]:
    """The longest excerpts of some spans, which are the least likely to hold anyone else, up to `_SAMPLE_SECONDS`."""
    chosen, seconds = [], 0.0
    for start, end in sorted(shortened(spans), key=lambda span: span[0] - span[1]):
        if seconds >= _SAMPLE_SECONDS or end - start < MIN_SPEECH:
            break
        chosen.append(Span(start, end))
        seconds += end - start
    return chosen
