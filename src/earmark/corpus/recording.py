"""Where a recording is, and what is known about it."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from earmark.audio import AudioInput, Sound, decode, read
from earmark.errors import UsageError

MAX_NAME_LENGTH = 200
UNKNOWN = "unknown"  # what tables and subtitles write in place of a stranger's name
_UNPRINTABLE = {"Cc", "Cs", "Zl", "Zp"}  # control characters, undecodable bytes, line breaks


@dataclass(frozen=True)
class Recording:
    """A source with its labels; nothing is loaded until it is read.

    Copies of one recording share a `group`. `channel` and `track` count from 0; `start` and `end` are seconds.
    `title` replaces the name that the source would give.
    """

    source: AudioInput
    speaker: str | None = None
    session: str | None = None
    group: str | None = None
    condition: str | None = None
    text: str | None = None
    gender: str | None = None
    channel: int | None = None
    start: float | None = None
    end: float | None = None
    title: str | None = field(default=None, kw_only=True)
    track: int | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        """What to call it in results and messages; always safe to print."""
        if self.title is not None:
            return printable(self.title)
        if isinstance(self.source, str | os.PathLike):
            return printable(os.fspath(self.source))
        if isinstance(self.source, tuple):
            return "<array>"
        return "-" if self.source is getattr(sys.stdin, "buffer", None) else "<stream>"

    def blocks(self) -> Iterator[Sound]:
        """Its audio, streamed in bounded memory."""
        return decode(self.source, channel=self.channel, start=self.start, end=self.end, track=self.track)

    def read(self) -> Sound:
        """All its audio at once."""
        return read(self.source, channel=self.channel, start=self.start, end=self.end, track=self.track)


def printable(text: str) -> str:
    """The text with control characters and undecodable bytes written as escapes."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)


def speaker_name(text: str) -> str:
    """The one spelling under which a name is stored and looked up."""
    if not isinstance(text, str):
        raise UsageError(f"a speaker's name must be text, not {type(text).__name__}")
    name = unicodedata.normalize("NFC", text).strip()
    if not name:
        raise UsageError("a speaker's name is empty; give at least one character")
    if len(name) > MAX_NAME_LENGTH:
        raise UsageError(f"a name has {len(name)} characters and the limit is {MAX_NAME_LENGTH}; shorten it")
    if printable(name) != name:
        raise UsageError(f"the name {name!r} holds control characters or bytes that are not text; remove them")
    return name


def means_stranger(label: str) -> bool:
    """Whether a label is what earmark writes for a stranger, such as ``unknown`` or ``unknown (SPEAKER_00)``."""
    return re.fullmatch(rf"{UNKNOWN}([ _]\(.*\))?", label.strip(), re.IGNORECASE) is not None
