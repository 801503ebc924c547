"""Transcripts with speakers, as JSON and as text to read."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from earmark.corpus.recording import UNKNOWN, means_stranger, printable
from earmark.transcripts.assignment import AssignedSegment
from earmark.transcripts.times import format_time
from earmark.transcripts.transcript import SpeakerTurn, Transcript, voice_of
from earmark.transcripts.whisper import with_speakers

_PARAGRAPH_SECONDS = 60  # one person's paragraph ends at the first segment after this long
_PARAGRAPH_PAUSE = 3  # and at a pause of this many seconds


def display_name(turn: SpeakerTurn) -> str:
    """The speaker's name, or else ``unknown`` with the voice or other tool's label that tells strangers apart."""
    if turn.speaker:
        return turn.speaker
    label = " ".join((getattr(turn, "label", None) or "").split())
    if (voice := voice_of(turn)) is not None and (not label or isinstance(turn, AssignedSegment)):
        return f"{UNKNOWN} (voice {voice})"
    return label if means_stranger(label) else f"{UNKNOWN} ({label})" if label else UNKNOWN


def to_json(turns: Sequence[SpeakerTurn], transcript: Transcript | None = None) -> str:
    """A JSON transcript with speakers.

    Given a transcript that was read from JSON, `turns` is what `assign_speakers` made of it, and the result has that
    file's structure. Otherwise it has Whisper's, with a segment for each of `turns`.
    """
    if transcript is not None and transcript.document is not None:
        document = with_speakers(transcript, [turn for turn in turns if isinstance(turn, AssignedSegment)])
    else:
        segments = [
            {"id": number, "start": turn.start, "end": turn.end, "text": _text(turn), "speaker": turn.speaker}
            | {key: value for key in ("voice", "channel") if (value := getattr(turn, key, None)) is not None}
            for number, turn in enumerate(turns)
        ]
        document = {"text": " ".join(filter(None, map(_text, turns))), "segments": segments}
    # Half a character, which whisper.cpp's tokens may hold, becomes the escape that JSON has for it.
    return json.dumps(document, ensure_ascii=False).encode("utf-8", "backslashreplace").decode() + "\n"


@dataclass
class _Paragraph:
    """What one speaker says without a break."""

    name: str
    start: float
    end: float
    words: list[str]


def to_text(turns: Iterable[SpeakerTurn]) -> str:
    """One recording as text to read: a paragraph for each turn, with its times, its speaker and any words."""
    paragraphs: list[_Paragraph] = []
    for turn in sorted(turns, key=lambda turn: turn.start):
        name, last = display_name(turn), paragraphs[-1] if paragraphs else None
        if not (
            last
            and last.name == name
            and turn.start - last.end < _PARAGRAPH_PAUSE
            and turn.start - last.start < _PARAGRAPH_SECONDS
        ):
            paragraphs.append(last := _Paragraph(name, turn.start, turn.end, []))
        last.end = max(last.end, turn.end)
        last.words += _text(turn).split()
    lines = [
        f"[{format_time(p.start)} - {format_time(p.end)}] {p.name}{': ' if p.words else ''}{' '.join(p.words)}"
        for p in paragraphs
    ]
    separator = "\n" if any(paragraph.words for paragraph in paragraphs) else ""
    return separator.join(f"{printable(line)}\n" for line in lines)


def _text(turn: SpeakerTurn) -> str:
    return getattr(turn, "text", "")
