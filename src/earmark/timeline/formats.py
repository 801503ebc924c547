"""Turns as RTTM, subtitles and a page. Names and words stay text in each."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from earmark.timeline.naming import NamedSegment, file_id
from earmark.timeline.turns import Turn


def rttm(turns: Sequence[Turn]) -> str:
    """RTTM has no quoting, so spaces become underscores. It counts channels from 1."""
    return "".join(
        f"SPEAKER {file_id(turn.path)} {(turn.channel or 0) + 1} {turn.start:.3f} {turn.end - turn.start:.3f} "
        f"<NA> <NA> {'_'.join(_who(turn).split())} {turn.probability:.4f} <NA>\n"
        for turn in turns
    )


def vtt(turns: Sequence[Turn]) -> str:
    """Players show no voice tag, so the name is in the text as well."""
    cues = (
        f"\n{_clock(turn.start)} --> {_clock(turn.end)}\n"
        f"<v {html.escape(_who(turn), quote=False)}>{html.escape(_caption(turn), quote=False)}\n"
        for turn in _by_time(turns)
    )
    return "WEBVTT\n" + "".join(cues)


def srt(turns: Sequence[Turn]) -> str:
    """SRT has no escapes, so an invisible word joiner breaks up whatever would be markup."""
    cues = []
    for number, turn in enumerate(_by_time(turns), 1):
        times = f"{_clock(turn.start)} --> {_clock(turn.end)}".replace(".", ",")
        text = re.sub(r"(?<=[<{])(?=\S)|(?<=--)(?=>)", "\u2060", _caption(turn))
        cues.append(f"{number}\n{times}\n{text}\n\n")
    return "".join(cues)


def page(turns: Sequence[Turn], audio: Mapping[str, str] | None = None) -> str:
    """One page for any number of recordings. `audio` has the address from which to play each path."""
    from jinja2 import Environment, FileSystemLoader

    recordings: dict[str, dict[str, list[Turn]]] = {}
    for turn in turns:
        recordings.setdefault(turn.path, {}).setdefault(_lane(turn), []).append(turn)
    environment = Environment(loader=FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True)
    environment.filters |= {"clock": lambda seconds: _clock(seconds)[:-2].removeprefix("00:"), "lane": _lane}
    return environment.get_template("timeline.html").render(recordings=recordings, audio=audio or {})


WRITERS: dict[str, Callable[[Sequence[Turn]], str]] = {"rttm": rttm, "vtt": vtt, "srt": srt, "html": page}


def _who(turn: Turn) -> str:
    """Strangers keep the other tool's labels, which tell them apart."""
    label = " ".join((turn.label or "").split()) if isinstance(turn, NamedSegment) else None
    return turn.speaker or (f"unknown ({label})" if label else "unknown")


def _lane(turn: Turn) -> str:
    return _who(turn) + ("" if turn.channel is None else f", channel {turn.channel}")


def _caption(turn: Turn) -> str:
    lines = turn.text.splitlines() if isinstance(turn, NamedSegment) else []
    text = "\n".join(line for line in lines if line.strip())  # an empty line would end the cue
    return f"{_who(turn)}: {text}" if text else _who(turn)


def _by_time(turns: Sequence[Turn]) -> list[Turn]:
    return sorted(turns, key=lambda turn: turn.start)


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
