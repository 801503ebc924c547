"""SRT and WebVTT, also as Zoom, Teams and YouTube write them."""

import html
import re
from dataclasses import replace
from pathlib import PurePath

from earmark.corpus.lists import at_line
from earmark.errors import UsageError
from earmark.transcripts.times import checked_span
from earmark.transcripts.transcript import Segment

_CLOCK = r"(?:(\d{1,4}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,9}))?"
_TIMING = re.compile(rf"{_CLOCK}\s*-->\s*{_CLOCK}(?:\s.*)?")
_TIME_FIRST = re.compile(r"-?\d+[:.,]\d")
_TEAMS_TIME = re.compile(r"(?<![\d:])\d:(?:\d:\d\d?|\d\d:\d)\.\d")  # no field is padded with zeros
_YOUTUBE_WORD = re.compile(r"<\d[\d:.]*><c>")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
_VTT_TAG = re.compile(r"</?(?:(?:[biucv]|lang|ruby|rt)(?:[.\s][^<>]*)?|\d[\d:.]*)>")
_SRT_TAG = re.compile(r"</?(?:[biu]|font(?:\s[^<>]*)?)>|\{\\an\d\}", re.IGNORECASE)
_LABEL = re.compile(r"\[([^\]\n]+)\]:\s*|\[?(speaker[ _]?\d+)[\]:]\s*", re.IGNORECASE)
_ZOOM_NAME = re.compile(r"([^\s\[][^\n]{0,99}?):(?:\s+|$)")
_BACKWARD = 1.0  # seconds by which an aligner may end a cue before its start; more is a typing mistake


def parse_subtitles(lines: list[str], path: PurePath, *, vtt: bool) -> list[Segment]:
    """A segment for each cue. `path` names the file in errors."""
    bare = [line.strip() for line in lines]
    rows = [row for row in range(len(bare)) if _is_timing(bare, row, vtt)]
    teams = vtt and any(_TEAMS_TIME.search(bare[row]) for row in rows)
    rolling = vtt and any(map(_YOUTUBE_WORD.search, bare))
    segments: list[Segment] = []
    for row, following in zip(rows, [*rows[1:], len(bare)], strict=False):
        with at_line(path, row + 1):
            span = _span(bare[row], teams)
        body, is_last = bare[row + 1 : following], following == len(bare)
        if vtt:
            body = _vtt_body(body, spaced=bool(body and lines[row + 1]), is_last=is_last)
        elif not is_last and body and body[-1].isdecimal():  # the next cue's number
            body.pop()
        # YouTube's own captions roll upwards: each cue first shows the line that the cue before has added.
        if rolling and body and segments and _spoken(body[0], vtt)[1] == segments[-1].text.rpartition("\n")[2]:
            body = body[1:]
        label, text = _spoken("\n".join(filter(None, body)), vtt)
        if text or not rolling:
            segments.append(Segment(*span, label, text))
    return _with_zoom_names(segments)


def _is_timing(lines: list[str], row: int, vtt: bool) -> bool:
    """Whether a line holds a cue's times, even mistyped ones, which must not pass as the text of the cue before."""
    if not _TIME_FIRST.match(lines[row]):
        return False
    two_above, above, below = (lines[n] if 0 <= n < len(lines) else "" for n in (row - 2, row - 1, row + 1))
    numbered = above.isdecimal() and not two_above
    begins_block = vtt and row > 0 and not above and "-->" not in two_above + below
    return "-->" in lines[row] or numbered or begins_block


def _span(line: str, teams: bool) -> tuple[float, float]:
    if not (timing := _TIMING.fullmatch(line)):
        raise UsageError("not a cue's times; write them as 00:01:02.500 --> 00:01:04.000")
    times = []
    for hours, minutes, seconds, fraction in timing.groups("0")[:4], timing.groups("0")[4:]:
        # Teams writes the milliseconds as a plain number, so that 0:0:6.90 is 6.090 s.
        times.append(int(hours) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction.zfill(3 if teams else 0)}"))
    if times[1] < times[0] - _BACKWARD:
        raise UsageError("the segment ends before it starts; correct its times")
    return checked_span(*times)


def _vtt_body(lines: list[str], *, spaced: bool, is_last: bool) -> list[str]:
    """A cue's own lines among those up to the next times. After a blank one comes a note, or the next cue's name.

    YouTube begins a cue with a line of one space, which is not blank: `spaced` says that the first line was not empty.
    """
    if "" in lines[spaced:]:
        return lines[: lines.index("", spaced)]
    return lines if is_last or lines[:1] != [""] else []


def _unescape(text: str) -> str:
    """Only references of a sane length, since `html.unescape` raises on thousands of digits."""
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


def _with_zoom_names(segments: list[Segment]) -> list[Segment]:
    """Take ``Name:`` for a label, as Zoom means it, if most cues begin so. In a few, it is part of what was said."""
    names = [None if segment.label else _ZOOM_NAME.match(segment.text) for segment in segments]
    count = sum(name is not None for name in names)
    if count < 2 or 2 * count <= sum(bool(segment.text) and not segment.label for segment in segments):
        return segments
    return [
        replace(segment, label=name[1].strip(), text=segment.text[name.end() :]) if name else segment
        for segment, name in zip(segments, names, strict=True)
    ]
