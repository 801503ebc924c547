"""The values that transcripts are made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol


@dataclass(frozen=True)
class Word:
    """A word of a segment, spelt as the transcriber spelt it. Its times are None if it could not be aligned."""

    start: float | None
    end: float | None
    text: str


@dataclass(frozen=True)
class Segment:
    """A span of a recording as another tool gave it, in seconds.

    `label` is that tool's name for the speaker, and `file` an RTTM's name for the recording.
    """

    start: float
    end: float
    label: str | None = None
    text: str = ""
    file: str | None = None
    words: tuple[Word, ...] = ()


@dataclass(frozen=True)
class Transcript:
    """The segments of a file, in its order. `document` is a JSON file's whole content, kept to be written again."""

    segments: list[Segment]
    document: Any = None


class SpeakerTurn(Protocol):
    """A span in which one person speaks. It may also have a `voice`: a number that tells strangers apart."""

    @property
    def start(self) -> float:
        """Seconds from the start of the recording."""

    @property
    def end(self) -> float:
        """Seconds from the start of the recording."""

    @property
    def speaker(self) -> str | None:
        """The name, or None for a stranger."""

    @property
    def probability(self) -> float:
        """How likely the best candidate is to be the speaker."""


def voice_of(turn: SpeakerTurn) -> int | None:
    """The number of a turn's voice, if it has one."""
    return getattr(turn, "voice", None)


def divide_text(text: str, words: Sequence[Word], firsts: Sequence[int]) -> list[str]:
    """A segment's text in parts that begin at the words numbered `firsts`, of which the first is 0.

    The parts add up to the text, with its own spacing. Only if the words are not found in it are they joined instead.
    """
    if len(firsts) == 1:
        return [text]
    offsets, position = [], 0
    for word in words:
        spelling = word.text.strip()
        if (found := text.find(spelling, position)) < 0:
            separator = "" if any(word.text[:1].isspace() for word in words) else " "
            return [separator.join(word.text for word in words[a:b]) for a, b in pairwise([*firsts, len(words)])]
        offsets.append(position + len(text[position:found].rstrip()))
        position = found + len(spelling)
    return [text[a:b] for a, b in pairwise([0, *(offsets[first] for first in firsts[1:]), len(text)])]
