"""The library's messages, reworded for callers who have no command line."""

import re
from typing import Any

_OPTION = re.compile(r"`?--(channel|track|false-accept)\b(?: N)?`?")
_FLAG = re.compile(r"(?<![\w-])--[a-z]")
_COMMANDS = {
    "`earmark list` with the name": "the list of their recordings",
    "`earmark list`": "the list of speakers",
    "`earmark timeline`": "the timeline",
}


def reword(message: str) -> str:
    """Name a flag as the option that it is over HTTP, and drop advice about flags that have no such option.

    A message has the form "cause; remedy". The cause is left as it is, because it may quote a user's own text.
    """
    cause, *remedies = message.split("; ")
    kept = [cause]
    for remedy in remedies:
        remedy = _OPTION.sub(lambda flag: f"the {flag[1].replace('-', '_')} option", remedy)
        for command, words in _COMMANDS.items():
            remedy = remedy.replace(command, words)
        if not _FLAG.search(remedy):
            kept.append(remedy)
    return "; ".join(kept)


def reworded(answer: dict[str, Any]) -> dict[str, Any]:
    """An answer's JSON with its messages reworded."""
    changed = {key: reword(answer[key]) for key in ("error", "message", "note", "summary") if answer.get(key)}
    if "notes" in answer:
        changed["notes"] = [reword(note) for note in answer["notes"]]  # type: ignore[assignment]
    return answer | changed
