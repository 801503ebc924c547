"""Speakers for a transcript's words and segments, by their overlap in time with turns."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from earmark.transcripts.transcript import Segment, SpeakerTurn, Transcript, divide_text, voice_of

REACH = 1.0  # seconds from a turn within which a word in a pause still belongs to it
_TIE = 0.001  # overlaps that differ by fewer seconds than this are equal
_MOST_TURNS = 200  # a span is judged by this many turns, which bounds the work if every segment spans the whole file

Person = str | int | None  # a name, a stranger's voice, or any stranger


@dataclass(frozen=True)
class AssignedSegment:
    """A segment, or the part of one that one person speaks, with the speaker, voice and probability of their turn.

    `index` is the segment's place in the transcript, and `words` numbers the segment's words that are in this part.
    `path` and `channel` name the recording.
    """

    start: float
    end: float
    speaker: str | None
    voice: int | None
    probability: float
    label: str | None
    text: str
    index: int
    words: range
    path: str = ""
    channel: int | None = None

    def as_json(self) -> dict[str, Any]:
        """The keys of a turn, with `label` and `text`."""
        keys = "path", "channel", "start", "end", "speaker", "probability", "voice", "label", "text"
        return {key: getattr(self, key) for key in keys if key != "channel" or self.channel is not None}


def assign_speakers(transcript: Transcript, turns: Iterable[SpeakerTurn]) -> list[AssignedSegment]:
    """The transcript's segments in order, each split where the speaker of its words changes.

    A word, or a segment without timed words, goes to whoever speaks for most of it, or else to the nearest turn within
    `REACH`. Where two people speak at once, the speaker of the word before keeps it. A word without times, or far from
    any turn, stays with the word before. Turns may overlap and be in any order. The time taken is O(n log n).
    """
    spans: list[tuple[float, float]] = []
    for segment in transcript.segments:
        spans.append((segment.start, segment.end))
        spans += [(word.start, word.end) for word in segment.words if word.start is not None and word.end is not None]
    claims = iter(_claims(spans, sorted(turns, key=lambda turn: turn.start)))
    assigned: list[AssignedSegment] = []
    for index, segment in enumerate(transcript.segments):
        whole = _winner(next(claims), None)
        speakers: list[SpeakerTurn | None] = []
        last = None
        for word in segment.words:
            if word.start is not None and word.end is not None:
                last = _winner(next(claims), last or whole) or last
            speakers.append(last)
        first = next(filter(None, speakers), whole)
        assigned += _parts(index, segment, [turn or first for turn in speakers] or [whole])
    return assigned


def _person(turn: SpeakerTurn | None) -> Person:
    return None if turn is None else turn.speaker or voice_of(turn)


def _claims(spans: Sequence[tuple[float, float]], turns: Sequence[SpeakerTurn]) -> list[list[SpeakerTurn]]:
    """For each span, the turn with the best claim to it, or several that tie, in one sweep through sorted turns."""
    starts = [turn.start for turn in turns]
    under_way: list[tuple[float, int]] = []  # a heap of the ends and numbers of the turns that have begun
    begun = 0
    strongest: list[list[SpeakerTurn]] = [[] for _ in spans]
    for number in sorted(range(len(spans)), key=spans.__getitem__):
        start, end = spans[number]
        while begun < len(turns) and starts[begun] <= start:
            heapq.heappush(under_way, (turns[begun].end, begun))
            begun += 1
        while under_way and under_way[0][0] < start - REACH:
            heapq.heappop(under_way)
        coming = range(begun, min(bisect_left(starts, end + REACH), begun + _MOST_TURNS))
        near = [*sorted(n for _, n in under_way[:_MOST_TURNS]), *coming]
        strongest[number] = _strongest(start, end, [turns[n] for n in near])
    return strongest


def _strongest(start: float, end: float, turns: list[SpeakerTurn]) -> list[SpeakerTurn]:
    closest: dict[Person, tuple[float, SpeakerTurn]] = {}
    totals: dict[Person, float] = {}
    for turn in turns:
        person, overlap = _person(turn), min(end, turn.end) - max(start, turn.start)
        totals[person] = totals.get(person, 0.0) + max(0.0, overlap)
        if person not in closest or overlap > closest[person][0]:
            closest[person] = overlap, turn
    # A negative overlap is the distance to the span, so the nearest turn wins where none overlaps.
    claims = [(totals[person] or overlap, turn) for person, (overlap, turn) in closest.items()]
    most = max((seconds for seconds, _ in claims), default=0.0)
    return [turn for seconds, turn in claims if seconds > most - _TIE]


def _winner(tied: list[SpeakerTurn], before: SpeakerTurn | None) -> SpeakerTurn | None:
    same = (turn for turn in tied if before and _person(turn) == _person(before))
    return next(same, tied[0] if tied else None)


def _parts(index: int, segment: Segment, turns: list[SpeakerTurn | None]) -> Iterator[AssignedSegment]:
    """A part for each run of one person in `turns`, which has the turn of each word, or one for the whole segment."""
    firsts = [0, *(n for n in range(1, len(turns)) if _person(turns[n]) != _person(turns[n - 1]))]
    texts = divide_text(segment.text, segment.words, firsts)
    for (first, last), text in zip(pairwise([*firsts, len(segment.words)]), texts, strict=True):
        times = [time for word in segment.words[first:last] for time in (word.start, word.end) if time is not None]
        start = min(times) if first else segment.start
        end = max(times) if last < len(segment.words) else segment.end
        turn = turns[first]
        speaker, voice, probability = (turn.speaker, voice_of(turn), turn.probability) if turn else (None, None, 0.0)
        yield AssignedSegment(
            start, max(start, end), speaker, voice, probability, segment.label, text.strip(), index, range(first, last)
        )
