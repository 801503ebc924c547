"""Names on another tool's segments."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from earmark.backend import FALSE_ACCEPT
from earmark.corpus import Recording
from earmark.errors import AudioError
from earmark.features import FRAME_RATE, FRONT_END, MIN_SPEECH, Clip
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.speech import SpeechStatistics
from earmark.timeline.turns import Turn
from earmark.timeline.voices import Cast, Name, Voice, hear_alone, name
from earmark.transcripts import Segment

_SHORTEST = 0.1  # seconds of speech worth hearing


@dataclass(frozen=True)
class NamedSegment(Turn):
    """`label` and `text` are the other tool's."""

    label: str | None
    text: str


def name_segments(
    recognizer: Recognizer, recording: Recording, segments: Sequence[Segment], *, false_accept: float = FALSE_ACCEPT
) -> list[NamedSegment]:
    """One result a segment, in their order. Those with one label are judged together, and get one name."""
    cast = Cast(recognizer, false_accept)
    voices: dict[int, Voice] = {}
    pools: dict[str, SpeechStatistics] = {}
    for number, heard in _hear(recognizer, recording, segments):
        if label := segments[number].label:
            pools[label] = pools[label] + heard if label in pools else heard
        elif heard.seconds >= MIN_SPEECH:
            voices[number] = cast.add(heard)
    if not voices and not pools:
        raise AudioError("none of the segments holds speech; check that they were made from this recording")
    names: dict[str | int, Name] = {number: voice.name for number, voice in voices.items()}
    names |= {
        label: name(recognizer, pool, false_accept) for label, pool in pools.items() if pool.seconds >= MIN_SPEECH
    }
    return [
        NamedSegment(
            recording.name,
            s.start,
            s.end,
            *names.get(s.label or n, (None, 0.0)),
            s.label,
            s.text,
            channel=recording.channel,
        )
        for n, s in enumerate(segments)
    ]


def _hear(
    recognizer: Recognizer, recording: Recording, segments: Sequence[Segment]
) -> Iterator[tuple[int, SpeechStatistics]]:
    """The number and evidence of each segment with speech, in one pass over the audio."""
    coming = deque(sorted(range(len(segments)), key=lambda number: segments[number].start))
    begun: dict[int, SpeechStatistics | None] = {}
    offset = recording.start or 0
    for clip in FRONT_END.clips(recording.blocks()):
        end = offset + clip.start + clip.sound.seconds
        while coming and segments[coming[0]].start < end:
            begun[coming.popleft()] = None
        for number, heard in list(begun.items()):
            part = _between(clip, segments[number].start - offset, segments[number].end - offset)
            if part.speech_seconds >= _SHORTEST:
                more = hear_alone(recognizer, part)
                heard = begun[number] = heard + more if heard else more
            if segments[number].end <= end:
                del begun[number]
                if heard:
                    yield number, heard
    yield from ((number, heard) for number, heard in begun.items() if heard)


def _between(clip: Clip, start: float, end: float) -> Clip:
    return clip.part(*(max(0, round((time - clip.start) * FRAME_RATE)) for time in (start, end)))
