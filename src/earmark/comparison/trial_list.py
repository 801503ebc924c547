"""Trial lists: pairs of recordings to compare, as VoxCeleb and Kaldi write them."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from earmark.corpus import Recording
from earmark.corpus.kaldi import utterances
from earmark.corpus.lists import at_line, read_text
from earmark.corpus.paths import listed_path
from earmark.corpus.recording import printable
from earmark.errors import ListError, UsageError

_WORDS = {"target": True, "nontarget": False}
_DIGITS = {"1": True, "0": False, "1.0": True, "0.0": False}
_COMMENT = re.compile(r"\s*#(?!N/A|NAME\?|[A-Z/0]+!)")  # A spreadsheet's errors, such as #REF!, are no comments.


class Trial(NamedTuple):
    """The numbers of two sides, and whether the list says that they hold one person."""

    first: int
    second: int
    target: bool | None


@dataclass(frozen=True, eq=False)
class TrialList:
    """The `trials` of a list, and each distinct side of them once: its name in the list, and its recordings."""

    names: list[str]
    sides: list[list[Recording]]
    trials: list[Trial]


def read_trials(path: Path, folders: Sequence[Path] = ()) -> TrialList:
    """The trials in a file. Its names are looked up in `folders`, and by default in the file's own folder.

    In a Kaldi data directory a name is the id of an utterance or a speaker. In any other folder it is a file's path.
    """
    folders = folders or [path.parent]
    known = _kaldi_ids(folders)
    numbers: dict[str, int] = {}
    sides: list[list[Recording]] = []
    trials: list[Trial] = []
    for line, cells in _rows(path):
        with at_line(path, line):
            first, second, target = _trial(cells)
            if trials and (target is None) != (trials[0].target is None):
                raise UsageError("some trials have a label and some have none; label all of them, or none")
            for name in first, second:
                if name not in numbers:
                    numbers[name] = len(sides)
                    sides.append(known.get(name) or [_file(name, folders)])
        trials.append(Trial(numbers[first], numbers[second], target))
    if not trials:
        raise ListError(f"{printable(str(path))}: there are no trials in it; check the path")
    return TrialList(list(map(printable, numbers)), sides, trials)


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each line's cells. Spaces part them, unless a spreadsheet has put another separator between them."""
    for line, text in enumerate(read_text(path).split("\n"), 1):
        readings = []
        with at_line(path, line):
            for separator in "\t;, ":
                try:
                    cells = next(csv.reader([text.strip()], delimiter=separator, skipinitialspace=True))
                except csv.Error as error:
                    raise UsageError(f"this is not a trial ({error}); check the path") from None
                readings.append([cell.strip() for cell in cells if cell.strip()])
        if all(readings) and not _COMMENT.match(text):
            yield line, next((cells for cells in readings if len(cells) > 1), readings[-1])


def _trial(cells: list[str]) -> tuple[str, str, bool | None]:
    match cells:
        case [first, second]:
            return first, second, None
        case [first, second, label] if label.lower() in _WORDS:
            return first, second, _WORDS[label.lower()]
        case [label, first, second] if label in _DIGITS:
            return first, second, _DIGITS[label]
        case [first, second, label] if label in _DIGITS:
            return first, second, _DIGITS[label]
    raise UsageError(
        "this is not a trial; write two names, with 1 or 0 before them or target or nontarget after them, "
        "no header, and quotes around a name with spaces"
    )


def _kaldi_ids(folders: Sequence[Path]) -> dict[str, list[Recording]]:
    """The recordings of each speaker and utterance. Where ids clash, utterances win, and then earlier folders."""
    by_speaker: dict[str, list[Recording]] = {}
    by_utterance: dict[str, list[Recording]] = {}
    for folder in reversed(folders):
        own: dict[str, list[Recording]] = {}
        for key, recording in (utterances(folder, labelled=False) if (folder / "wav.scp").is_file() else {}).items():
            by_utterance[key] = [recording]
            own.setdefault(recording.speaker or key, []).append(recording)
        by_speaker |= own
    return by_speaker | by_utterance


def _file(name: str, folders: Sequence[Path]) -> Recording:
    paths = (listed_path(folder, name) for folder in folders)
    if not (path := next(filter(os.path.isfile, paths), None)):
        raise UsageError(
            f"{name!r} is neither a file nor a Kaldi id in {' or '.join(printable(str(f)) for f in folders)}; "
            "correct it, or name the folder with --audio"
        )
    return Recording(path)
