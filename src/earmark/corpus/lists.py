"""CSV lists of recordings, and what all text lists share."""

import csv
import io
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path, PurePath

from earmark.corpus.paths import listed_path
from earmark.corpus.recording import Recording, means_stranger, printable, speaker_name
from earmark.errors import ListError, UsageError

log = logging.getLogger("earmark")

_LABELS = ("session", "group", "condition", "text", "gender")
_COLUMNS = ("path", "speaker", *_LABELS, "start", "end")
_DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}$)\d+,\d+")  # In 1,200 the comma may also mark thousands.
_ACCEPTED = {"true": True, "yes": True, "1": True, "": True, "false": False, "no": False, "0": False}


def read_bytes(path: Path) -> bytes:
    """The content of a list or a transcript."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise ListError(f"{printable(str(path))}: cannot be read ({error.strerror}); check the path") from None


def as_text(data: bytes, path: PurePath) -> str:
    """UTF-8 as text, with every kind of line ending as a newline. `path` names the file in the error."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ListError(f"{printable(str(path))}, line {line}: not UTF-8; save the file as UTF-8") from None


def read_text(path: Path) -> str:
    """The text of a UTF-8 file."""
    return as_text(read_bytes(path), path)


@contextmanager
def at_line(path: PurePath, line: int) -> Iterator[None]:
    """Give the place of any mistake found inside."""
    try:
        yield
    except UsageError as error:
        raise ListError(f"{printable(str(path))}, line {line}: {error}") from None


def span(start: str, end: str) -> tuple[float | None, float | None]:
    """The seconds in a row's two cells, with None for an empty one."""
    first, last = (seconds_in(column, text) if text else None for column, text in (("start", start), ("end", end)))
    if last is not None and last <= (first or 0):
        raise UsageError(f"end ({end}) must come after start ({start or 0})")
    return first, last


def seconds_in(column: str, text: str) -> float:
    """The time in a cell of that column."""
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise UsageError(f"{column} is {text!r}; write seconds from 0 up, with a decimal point, such as 12.5")


def plain_spaces(name: str) -> str:
    """A name without no-break spaces, which come with pasted text and would make two people who look like one."""
    return name.replace("\N{NO-BREAK SPACE}", " ").replace("\N{NARROW NO-BREAK SPACE}", " ")


def read_csv(path: Path, *, labelled: bool, named_only: bool = False) -> list[Recording]:
    """The rows of a list, whose paths are relative to its folder. `named_only` leaves out those that name nobody."""
    rows = _table(path)
    line, header = next(rows)
    with at_line(path, line):
        for column in _COLUMNS:
            if header.count(column) > 1:
                raise UsageError(f"there are two '{column}' columns; remove one")
        if labelled and "speaker" not in header:
            raise UsageError("there is no 'speaker' column; add one, or name one person with --speaker")
    found, nameless = [], 0
    for line, cells in rows:
        with at_line(path, line):
            if any(cells[len(header) :]):
                raise UsageError("more cells than the header has; put quotes around cells with separators")
            if [cell.lower() for cell in cells] == header:  # joined lists repeat their header
                continue
            row = dict(zip_longest(header, cells[: len(header)], fillvalue=""))
            if named_only and _names_nobody(row):
                nameless += 1
            else:
                found.append(_recording(row, path.parent, labelled))
    if nameless and not found:
        raise ListError(f"{printable(str(path))}: no row names anybody; write names in place of 'unknown'")
    if nameless:
        rows_left = f"{nameless} row{'s' * (nameless > 1)}"
        log.warning("note: %s: left out %s of strangers, or with nothing to enrol", printable(str(path)), rows_left)
    return found


def _is_answer(row: dict[str, str]) -> bool:
    """Whether a row is from a table of earmark's own answers, such as that of ``timeline --csv``."""
    return "probability" in row


def _is_export(row: dict[str, str]) -> bool:
    """Whether a row is from a gallery's export, whose names are exactly those of people, even ``unknown``."""
    return "origin" in row and not _is_answer(row)


def _is_rejected(row: dict[str, str]) -> bool:
    """Whether a row is a claim that ``verify`` rejected. A spreadsheet may have translated the word."""
    word = row.get("accepted", "")
    if word.lower() not in _ACCEPTED:
        raise UsageError(f"accepted is {word!r}; write true or false")
    return not _ACCEPTED[word.lower()]


def _names_nobody(row: dict[str, str]) -> bool:
    if _is_export(row):
        return False
    failed = bool(row.get("error")) and not row.get("speaker")
    instant = bool(row.get("start")) and row["start"] == row.get("end")  # a subtitle may have no length
    return means_stranger(row.get("speaker", "")) or (_is_answer(row) and (_is_rejected(row) or failed or instant))


def _recording(row: dict[str, str], folder: Path, labelled: bool) -> Recording:
    for column in ("path", "speaker") if labelled else ("path",):
        if not row.get(column):
            raise UsageError(f"the '{column}' cell is empty; fill it in or remove the row")
    channel = None
    if _is_answer(row):
        # These tables put an apostrophe before text that a spreadsheet would run as a formula.
        row = {column: re.sub(r"^'(?=[=+@-])", "", cell) for column, cell in row.items()}
        channel = int(row["channel"]) if re.fullmatch(r"\d{1,3}", row.get("channel", "")) else None
    start, end = span(_with_decimal_point(row.get("start", "")), _with_decimal_point(row.get("end", "")))
    name = row.get("speaker", "")
    speaker = speaker_name(name if _is_export(row) else plain_spaces(name)) if name else None
    session, group, condition, text, gender = (row.get(label) or None for label in _LABELS)
    source = listed_path(folder, row["path"])
    return Recording(source, speaker, session, group, condition, text, gender, channel, start, end)


def _with_decimal_point(cell: str) -> str:
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell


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
