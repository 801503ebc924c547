"""Users' text in CSV files, which spreadsheets will open."""

from typing import Any


def spreadsheet_text(cell: Any) -> Any:
    """A cell that a spreadsheet will not run as a formula. Text that looks like one gets an apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell
