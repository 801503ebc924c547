"""Turns as RTTM, subtitles, text and a page. Names and words stay text in each."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from earmark.transcripts import SpeakerTurn, display_name, file_id, to_text
from earmark.transcripts.times import timestamp


class Turn(SpeakerTurn, Protocol):
    """A turn or segment of a named recording. If it has a `text`, that is written too."""

    @property
    def path(self) -> str:
        """The name of the recording."""

    @property
    def channel(self) -> int | None:
        """The channel, or None for a mix."""


def rttm(turns: Sequence[Turn]) -> str:
    """Turns as RTTM, which has no quoting, counts channels from 1, and allows no row without length."""
    return "".join(
        f"SPEAKER {file_id(turn.path)} {(turn.channel or 0) + 1} {turn.start:.3f} {turn.end - turn.start:.3f} "
        f"<NA> <NA> {'_'.join(display_name(turn).split())} {turn.probability:.4f} <NA>\n"
        for turn in turns
        if round(turn.end - turn.start, 3) > 0
    )


def vtt(turns: Sequence[Turn]) -> str:
    """Turns as WebVTT. Players show no voice tag, so the name is in the text as well."""
    cues = (
        f"\n{timestamp(turn.start)} --> {timestamp(turn.end)}\n"
        f"<v {html.escape(display_name(turn), quote=False)}>{html.escape(_caption(turn), quote=False)}\n"
        for turn in _by_time(turns)
    )
    return "WEBVTT\n" + "".join(cues)


def srt(turns: Sequence[Turn]) -> str:
    """Turns as SRT. It has no escapes, so an invisible word joiner breaks up whatever would be markup."""
    cues = []
    for number, turn in enumerate(_by_time(turns), 1):
        times = f"{timestamp(turn.start, ',')} --> {timestamp(turn.end, ',')}"
        text = re.sub(r"(?<=[<{])(?=\S)|(?<=--)(?=>)", "\u2060", _caption(turn))
        cues.append(f"{number}\n{times}\n{text}\n\n")
    return "".join(cues)


def txt(turns: Sequence[Turn]) -> str:
    """Turns as a transcript to read. Several recordings each get their name as a heading."""
    recordings: dict[str, list[Turn]] = {}
    for turn in turns:
        recordings.setdefault(turn.path, []).append(turn)
    if len(recordings) <= 1:
        return to_text(turns)
    return "\n".join(f"{path}\n\n{to_text(own)}" for path, own in recordings.items())


def page(turns: Sequence[Turn], audio: Mapping[str, str] | None = None) -> str:
    """One page for any number of recordings. `audio` has the address from which to play each path."""
    from jinja2 import Environment, FileSystemLoader

    recordings: dict[str, dict[str, list[Turn]]] = {}
    for turn in turns:
        recordings.setdefault(turn.path, {}).setdefault(_lane(turn), []).append(turn)
    environment = Environment(loader=FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True)
    environment.filters |= {"clock": lambda seconds: timestamp(seconds)[:-2].removeprefix("00:"), "lane": _lane}
    return environment.get_template("timeline.html").render(recordings=recordings, audio=audio or {})


WRITERS: dict[str, Callable[[Sequence[Turn]], str]] = {"rttm": rttm, "vtt": vtt, "srt": srt, "html": page, "txt": txt}


def _lane(turn: Turn) -> str:
    return display_name(turn) + ("" if turn.channel is None else f", channel {turn.channel}")


def _caption(turn: Turn) -> str:
    lines = getattr(turn, "text", "").splitlines()
    text = "\n".join(line for line in lines if line.strip())  # an empty line would end the cue
    return f"{display_name(turn)}: {text}" if text else display_name(turn)


def _by_time(turns: Sequence[Turn]) -> list[Turn]:
    return sorted(turns, key=lambda turn: turn.start)
