"""Times as people type and read them."""

import re

from earmark.audio.limits import MAX_HOURS
from earmark.errors import UsageError

_TYPED = re.compile(r"(\d{1,9}|\d{1,6}(:[0-5]?\d){1,2})(\.\d*)?|\.\d+", re.ASCII)


def parse_time(text: str) -> float:
    """The seconds in a time that is typed as seconds, ``mm:ss`` or ``hh:mm:ss``, each with or without a fraction."""
    if not _TYPED.fullmatch(text.strip()):
        raise UsageError(f"{text!r} is not a time; write seconds, mm:ss or hh:mm:ss, such as 75.5 or 1:15.5")
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(text.split(":"))))


def format_time(seconds: float) -> str:
    """Whole seconds as ``mm:ss``, or from an hour on as ``h:mm:ss``."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes:02}:{second:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def checked_span(start: float, end: float) -> tuple[float, float]:
    """A segment's times in whole milliseconds. One that ends before it starts keeps its start, with no length."""
    if max(start, end) > MAX_HOURS * 3600:
        raise UsageError(f"the segment ends after {MAX_HOURS} hours, which is the limit; correct its times")
    return round(start, 3), round(max(start, end), 3)


def timestamp(seconds: float, point: str = ".") -> str:
    """A time as subtitles write it, ``hh:mm:ss.mmm``, with `point` before the milliseconds."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{point}{milliseconds % 1000:03}"
