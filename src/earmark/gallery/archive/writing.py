"""The archive's turns as RTTM, subtitles or text."""

from collections import defaultdict
from dataclasses import replace

from earmark.errors import UsageError
from earmark.gallery.archive.results import ArchivedTurn
from earmark.timeline.formats import WRITERS
from earmark.transcripts import file_id

BY_SEGMENT = "txt", "srt", "vtt"
"""The formats that show words, and so need a row for each segment of a transcript."""


def write(turns: list[ArchivedTurn], form: str) -> str:
    """The turns in one of the formats of `WRITERS`."""
    turns = _with_distinct_names(turns, rttm=form == "rttm")
    if form in ("srt", "vtt") and len({turn.path for turn in turns}) > 1:
        raise UsageError(f"a .{form} file fits one recording; choose it with --recording")
    return WRITERS[form](turns)


def _with_distinct_names(turns: list[ArchivedTurn], *, rttm: bool) -> list[ArchivedTurn]:
    """The writers know a recording only by its name and channel, so those that share both get their id in the name."""
    recordings = {turn.recording: turn for turn in turns}.values()
    namesakes = defaultdict(list)
    for each in recordings:
        namesakes[file_id(each.path) if rttm else each.path, each.channel].append(each.recording)
    # RTTM takes a name without its ending, so one is added for it to take off.
    pattern = "{}_{}.rttm" if rttm else "{} ({})"
    paths = {n: pattern.format(name, n) for (name, _), ids in namesakes.items() if len(ids) > 1 for n in ids}
    return [replace(turn, path=paths[turn.recording]) if turn.recording in paths else turn for turn in turns]
