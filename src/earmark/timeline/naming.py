"""Names on another tool's segments."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from earmark.corpus import Recording
from earmark.decision import FALSE_ACCEPT
from earmark.errors import AudioError, ListError, UsageError
from earmark.features import FRAME_RATE, FRONT_END, MIN_SPEECH, Clip
from earmark.recognition.recognizer import Heard, Recognizer
from earmark.timeline.segments import SUFFIXES, Segment, read_segments
from earmark.timeline.turns import Turn
from earmark.timeline.voices import Cast, Name, Voice, hear_alone, name

_SHORTEST = 0.1  # seconds of speech worth hearing


@dataclass(frozen=True)
class NamedSegment(Turn):
    """`label` and `text` are the other tool's."""

    label: str | None
    text: str


def file_id(path: str) -> str:
    """A recording's name in RTTM."""
    return "_".join(PurePath(path).stem.split()) or "_"


def require_distinct(paths: Iterable[str], remedy: str) -> None:
    first: dict[str, str] = {}
    for path in paths:
        if (other := first.setdefault(file_id(path), path)) != path:
            raise UsageError(f"{other} and {path} would both be called {file_id(path)!r}; {remedy}")


class SegmentSource:
    """Finds each recording's segments: in one file, or in the file of a folder that has the recording's name."""

    def __init__(self, path: Path, *, many: bool) -> None:
        self._path, self._many = path, many
        self._files: dict[str | None, list[Segment]] = defaultdict(list)
        self._folder: dict[str, Path] | None = None
        if path.is_dir():
            found = sorted(path.iterdir(), reverse=True)
            self._folder = {file_id(file.name): file for file in found if file.suffix.lower() in SUFFIXES}
            return
        for segment in read_segments(path):
            self._files[segment.file].append(segment)
        if many and None in self._files:
            raise ListError(f"{path}: subtitles fit one recording; give a folder with a file named after each")

    def of(self, recording: Recording) -> list[Segment]:
        """Raises AudioError, so that a batch goes on."""
        wanted = file_id(recording.name)
        if self._folder and wanted in self._folder:
            try:
                return SegmentSource(self._folder[wanted], many=False).of(recording)
            except ListError as error:
                raise AudioError(str(error)) from None
        if len(self._files) == 1 and not self._many:
            return next(iter(self._files.values()))
        if wanted not in self._files:
            raise AudioError(f"{self._path} has no segments for {wanted!r}; name them after the recording")
        return self._files[wanted]


def name_segments(
    recognizer: Recognizer, recording: Recording, segments: Sequence[Segment], *, false_accept: float = FALSE_ACCEPT
) -> list[NamedSegment]:
    """One result a segment, in their order. Those with one label are judged together, and get one name."""
    cast = Cast(recognizer, false_accept)
    voices: dict[int, Voice] = {}
    pools: dict[str, Heard] = {}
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


def _hear(recognizer: Recognizer, recording: Recording, segments: Sequence[Segment]) -> Iterator[tuple[int, Heard]]:
    """The number and evidence of each segment with speech, in one pass over the audio."""
    coming = deque(sorted(range(len(segments)), key=lambda number: segments[number].start))
    begun: dict[int, Heard | None] = {}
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
