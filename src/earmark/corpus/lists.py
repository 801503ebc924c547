"""CSV lists of recordings, and what all text lists share."""

import csv
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from earmark.corpus.recording import Recording, printable, speaker_name
from earmark.errors import ListError, UsageError

_LABELS = ("session", "group", "condition", "text", "gender")
_COLUMNS = ("path", "speaker", *_LABELS, "start", "end")


def read_text(path: Path) -> str:
    name = printable(str(path))
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ListError(f"{name}, line {line}: not UTF-8; save the file as UTF-8") from None
    except OSError as error:
        raise ListError(f"{name}: cannot be read ({error.strerror}); check the path") from None


@contextmanager
def at_line(path: Path, line: int) -> Iterator[None]:
    """Give the place of any mistake found inside."""
    try:
        yield
    except UsageError as error:
        raise ListError(f"{printable(str(path))}, line {line}: {error}") from None


def span(start: str, end: str) -> tuple[float | None, float | None]:
    first, last = _seconds("start", start), _seconds("end", end)
    if last is not None and last <= (first or 0):
        raise UsageError(f"end ({end}) must come after start ({start or 0})")
    return first, last


def _seconds(column: str, text: str) -> float | None:
    if not text:
        return None
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise UsageError(f"{column} is {text!r}; write seconds from 0 up, with a decimal point, such as 12.5")


def read_csv(path: Path, *, labelled: bool) -> list[Recording]:
    """The rows of a list, whose paths are relative to its folder."""
    rows = _table(path)
    line, header = next(rows)
    with at_line(path, line):
        for column in _COLUMNS:
            if header.count(column) > 1:
                raise UsageError(f"there are two '{column}' columns; remove one")
        if labelled and "speaker" not in header:
            raise UsageError("there is no 'speaker' column; add one, or name one person with --speaker")
    found = []
    for line, cells in rows:
        with at_line(path, line):
            if any(cells[len(header) :]):
                raise UsageError("more cells than the header has; put quotes around cells with separators")
            if [cell.lower() for cell in cells] != header:  # joined lists repeat their header
                found.append(_recording(dict(zip(header, cells, strict=False)), path.parent, labelled))
    return found


def _recording(row: dict[str, str], folder: Path, labelled: bool) -> Recording:
    for column in ("path", "speaker") if labelled else ("path",):
        if not row.get(column):
            raise UsageError(f"the '{column}' cell is empty; fill it in or remove the row")
    start, end = span(row.get("start", ""), row.get("end", ""))
    speaker = speaker_name(row["speaker"]) if row.get("speaker") else None
    session, group, condition, text, gender = (row.get(label) or None for label in _LABELS)
    source = folder / row["path"].replace("\\", "/")
    return Recording(source, speaker, session, group, condition, text, gender, start=start, end=end)


def _table(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The header, which is the first line with a ``path`` cell, then each row that is not empty."""
    lines = io.StringIO(read_text(path)).readlines()
    top, separator, header = _header(path, lines)
    yield top, header
    reader = csv.reader(lines[top:], delimiter=separator, skipinitialspace=True, strict=True)
    line = top + 1
    with suppress(csv.Error):
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = top + reader.line_num + 1
        return
    with at_line(path, line):
        raise UsageError('broken quotes; close each quoted cell, and write a quote inside one as ""')


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, 1):
        # A header of one column has no separator to go by, and gets the first.
        for separator in ",;\t|":
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if "path" in (header := [cell.strip().lower() for cell in cells]):
                    return number, separator, header
    raise ListError(f"{printable(str(path))}: there is no 'path' column; begin with the header path,speaker")
