"""Results on standard output; notes and progress on standard error."""

import csv
import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from earmark.cli.advice import fitted
from earmark.errors import UsageError
from earmark.parallel import Progress
from earmark.spreadsheets import spreadsheet_text

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

R = TypeVar("R")
Row = Mapping[str, Any]
Columns = Mapping[str, Callable[[Row], Any] | None]
"""Each column's heading, and how to get it from a row if not by that key."""

_PATIENCE = 0.5  # seconds of work before a progress bar is worth showing


def note(message: object) -> None:
    """Print a line for the user that is no part of the results."""
    print(fitted(str(message)), file=sys.stderr)


class Notes(logging.Handler):
    """A log handler that prints each distinct message once, however often a recording is read.

    It looks up standard error each time, because progress bars replace it to keep clear of other lines.
    """

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Print a record as a note."""
        if (message := self.format(record)) not in self._printed:
            self._printed.add(message)
            note(message)


def require_one_format(as_json: bool, as_csv: bool) -> None:
    """Refuse ``--json`` together with ``--csv``."""
    if as_json and as_csv:
        raise UsageError("choose --json or --csv, not both")


def show(rows: Iterable[Row], columns: Columns, as_json: bool = False, as_csv: bool = False) -> bool:
    """Print rows as they come, or as one table on a terminal. Returns whether any was an error.

    A table has no column for the `note` of a row, so each distinct one follows it on standard error.
    """
    require_one_format(as_json, as_csv)
    terminal = sys.stdout.isatty() and not as_csv
    sheet, table, failed = csv.writer(sys.stdout, lineterminator="\n"), [], False
    notes: dict[str, None] = {}
    if not as_json and not terminal:
        sheet.writerow(columns) if as_csv else print(*columns, sep="\t")
    for row in rows:
        if messages := {key: fitted(row[key]) for key in ("error", "note") if row.get(key)}:
            row = {**row, **messages}
        if "error" in row:
            failed = True
            note(f"error: {row['path']}: {row['error']}")
        if as_json:
            print(json.dumps(row, ensure_ascii=False), flush=True)
            continue
        if row.get("note"):
            notes[row["note"]] = None
        cells = [row.get(key) if get is None or "error" in row else get(row) for key, get in columns.items()]
        if as_csv:
            sheet.writerow(map(spreadsheet_text, cells))
        elif terminal and "error" not in row:
            table.append(
                [_doubt(row) or cell if key == "speaker" else cell for key, cell in zip(columns, cells, strict=True)]
            )
        elif "error" not in row:
            print("\t".join(map(_text, cells)))
    if table:
        _print_table(list(columns), table)
    for message in notes:
        note(f"note: {message}")
    return failed


def _doubt(row: Row) -> str | None:
    """Words for an answer that is likely but short of the threshold, since "unknown 0.87" reads as a sure stranger."""
    if row.get("speaker") or (row.get("probability") or 0) < 0.5:
        return None
    return f"unknown (probably {row['candidates'][0]['speaker'] if row.get('candidates') else 'someone enrolled'})"


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return "" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else str(cell)


def _print_table(headings: list[str], rows: list[list[Any]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False)
    shown = [n for n in range(len(headings)) if any(row[n] not in (None, "") for row in rows)]
    for n in shown:
        justify: Any = "right" if type(rows[0][n]) in (int, float) else "left"
        table.add_column(headings[n].replace("_", " "), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(Text(_text(row[n])) for n in shown))
    Console().print(table)


@contextmanager
def progress() -> Iterator[Progress | None]:
    """Bars for the stages that take a while, if standard error is a terminal."""
    bars: Bars | None = None

    def track(results: Iterable[R], total: int, stage: str) -> Iterator[R]:
        nonlocal bars
        start, task = time.monotonic(), None
        for done, result in enumerate(results, 1):
            if task is None and time.monotonic() - start > _PATIENCE:
                bars = bars or _bars()
                task = bars.add_task(stage, total=total, completed=done)
                bars.start()
            if bars and task is not None:
                bars.update(task, completed=done)
                if done == total:
                    bars.remove_task(task)
                    if not bars.tasks:
                        bars.stop()
            yield result

    try:
        yield track if sys.stderr.isatty() else None
    finally:
        if bars:
            bars.stop()


def _bars() -> "Bars":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bars

    columns = *Bars.get_default_columns(), MofNCompleteColumn()
    return Bars(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())
