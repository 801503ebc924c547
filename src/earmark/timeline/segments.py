"""Another tool's segments, from RTTM, SRT or WebVTT."""

import html
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from earmark.audio.limits import MAX_HOURS
from earmark.corpus.lists import at_line, read_text
from earmark.corpus.recording import printable
from earmark.errors import ListError, UsageError

SUFFIXES = ".rttm", ".srt", ".vtt"

_RTTM_FORM = "SPEAKER file 1 start duration <NA> <NA> label <NA> <NA>"
_RTTM_END = re.compile(r"(?:(?:<NA>|[-+.\de]+)(?: \S+)?)?")
_OTHER_RTTM = "SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P"
_CLOCK = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,9}))?"
_TIMING = re.compile(rf"{_CLOCK}\s*-->\s*{_CLOCK}(?:\s.*)?")
_TIME_FIRST = re.compile(r"-?\d+[:.,]\d")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
_VTT_TAG = re.compile(r"</?(?:(?:[biucv]|lang|ruby|rt)(?:[.\s][^<>]*)?|\d[\d:.]*)>")
_SRT_TAG = re.compile(r"</?(?:[biu]|font(?:\s[^<>]*)?)>|\{\\an\d\}", re.IGNORECASE)
_LABEL = re.compile(r"\[([^\]\n]+)\]:\s*|\[?(speaker[ _]?\d+)[\]:]\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Segment:
    """`label` is the other tool's name for the speaker, and `file` an RTTM's name for the recording."""

    start: float
    end: float
    label: str | None = None
    text: str = ""
    file: str | None = None


def read_segments(path: Path) -> list[Segment]:
    """In the file's order."""
    suffix, name = path.suffix.lower(), printable(str(path))
    if suffix not in SUFFIXES:
        raise ListError(f"{name}: not a kind of segments that can be read; give an .rttm, .srt or .vtt file")
    # Files that were joined keep their byte-order marks.
    lines = [line.strip().lstrip("\ufeff") for line in read_text(path).split("\n")]
    segments = list(_rttm(path, lines) if suffix == ".rttm" else _cues(path, lines, suffix == ".vtt"))
    if not segments:
        raise ListError(f"{name}: there are no segments in it; check that it is {suffix[1:].upper()}")
    return segments


def _rttm(path: Path, lines: list[str]) -> Iterator[Segment]:
    for number, line in enumerate(lines, 1):
        fields = line.split()
        if not fields or line.startswith((";", "#")) or fields[0].upper() in _OTHER_RTTM.split():
            continue
        with at_line(path, number):
            # A space in a name shifts the fields, which leaves no confidence in the ninth.
            if fields[0].upper() != "SPEAKER" or len(fields) < 8 or not _RTTM_END.fullmatch(" ".join(fields[8:])):
                raise UsageError(f"not RTTM; write `{_RTTM_FORM}`, with no spaces in names")
            start = _seconds(fields[3])
            label = None if fields[7] == "<NA>" else fields[7]
            yield Segment(*_checked(start, start + _seconds(fields[4])), label, file=fields[1])


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise UsageError(f"{text!r} is not a time; write seconds from 0 up, with a decimal point, such as 12.5")


def _checked(start: float, end: float) -> tuple[float, float]:
    if end < start:
        raise UsageError("the segment ends before it starts; correct its times")
    if end > MAX_HOURS * 3600:
        raise UsageError(f"the segment ends after {MAX_HOURS} hours, which is the limit; correct its times")
    return round(start, 3), round(end, 3)


def _cues(path: Path, lines: list[str], vtt: bool) -> Iterator[Segment]:
    def is_timing(row: int) -> bool:
        """Even a mistyped one, which must not pass as the text of the cue before."""
        line = lines[row]
        numbered = row > 0 and lines[row - 1].isdecimal() and (row == 1 or not lines[row - 2])
        expected = numbered or (
            vtt and row > 0 and not lines[row - 1] and "-->" not in "".join(lines[row + 1 : row + 2])
        )
        return bool(_TIME_FIRST.match(line)) and ("-->" in line or expected)

    rows = [row for row in range(len(lines)) if is_timing(row)]
    for row, following in zip(rows, [*rows[1:], len(lines)], strict=False):
        with at_line(path, row + 1):
            if not (timing := _TIMING.fullmatch(lines[row])):
                raise UsageError("not a cue's times; write them as 00:01:02.500 --> 00:01:04.000")
            span = _checked(_clock(*timing.groups()[:4]), _clock(*timing.groups()[4:]))
        body = lines[row + 1 : following]
        if vtt and "" in body:  # what follows is a note, or the next cue's name
            body = body[: body.index("")]
        elif following < len(lines) and body and body[-1].isdecimal():
            body.pop()
        yield Segment(*span, *_spoken("\n".join(filter(None, body)), vtt))


def _clock(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")


def _unescape(text: str) -> str:
    """Only references of a sane length: `html.unescape` raises on thousands of digits."""
    return re.sub(r"&#?\w{1,32};", lambda reference: html.unescape(reference[0]), text)


def _spoken(text: str, vtt: bool) -> tuple[str | None, str]:
    """A cue's label, from a voice tag or a prefix such as WhisperX's, and its text without styling."""
    voices = {_unescape(voice).strip() for voice in _VOICE.findall(text)} if vtt else set()
    text = _unescape(_VTT_TAG.sub("", text)) if vtt else _SRT_TAG.sub("", text)
    if voices:
        return (voices.pop() or None) if len(voices) == 1 else None, text.strip()
    if prefix := _LABEL.match(text):
        return prefix[1] or prefix[2], text[prefix.end() :].strip()
    return None, text.strip()
