"""The library's messages, reworded for callers who have no command line."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from earmark.errors import reword_remedies

_OPTION = re.compile(r"`?--(channel|track|speakers|recording|false-accept)\b(?: N)?`?")
_COMMAND_LINE = re.compile(r"(?<![\w-])--[a-z]|`earmark ")
_PHRASES = {
    "`earmark list` with the name": "the list of their recordings",
    "`earmark list` with a name": "the list of a speaker's recordings",
    "`earmark list`": "the list of speakers",
    "`earmark archive`": "the archive",
    "`earmark search`": "a search",
    "`earmark timeline`": "the timeline",
    "use `earmark discover`": "add the recording to the archive",
    "try `earmark train`, or restore a backup": "have it mended, or restore a backup",
    ", or try `earmark export`": "",
    " or run `earmark train` while online": " while the server is online",
    "`earmark merge` joins them, and `earmark train --method fusion` does better with later recordings": (
        "Give them one name to merge them"
    ),
}


def reword(message: str) -> str:
    """Name a flag or a command by what it is over HTTP, and drop advice that only a command line can follow."""
    return reword_remedies(message, _over_http)


def _over_http(remedy: str) -> str:
    remedy = _OPTION.sub(lambda flag: f"the {flag[1].replace('-', '_')} option", remedy)
    for phrase, words in _PHRASES.items():
        remedy = remedy.replace(phrase, words)
    return "" if _COMMAND_LINE.search(remedy) else remedy


def reworded(answer: dict[str, Any]) -> dict[str, Any]:
    """An answer's JSON with its messages reworded."""
    changed = {key: reword(answer[key]) for key in ("error", "message", "note", "summary") if answer.get(key)}
    if "notes" in answer:
        changed["notes"] = [reword(note) for note in answer["notes"]]  # type: ignore[assignment]
    return answer | changed


def without_path(message: str, gallery: Path) -> str:
    """A message without the gallery's path, which tells a caller nothing but how the server's disk is laid out."""
    for path in str(gallery), gallery.name:
        message = message.removeprefix(f"{path}: ").replace(f" in {path}: ", " in the gallery: ")
    return message


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """The notes that the library logs on this thread meanwhile, which the command line would have shown its user."""
    collector, logger = _NoteCollector(), logging.getLogger("earmark")
    logger.addHandler(collector)
    try:
        yield collector.notes
    finally:
        logger.removeHandler(collector)


class _NoteCollector(logging.Handler):
    """A log handler that keeps the messages of the thread that made it."""

    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        # A note that only passes on an exception is about the server's machine, such as a download that failed.
        if record.thread == self._thread and str(record.msg).startswith("note: ") and record.msg != "note: %s":
            note = reword(record.getMessage().removeprefix("note: "))
            self.notes += [note] if note not in self.notes else []
