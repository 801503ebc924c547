"""`earmark models`."""

from dataclasses import asdict

import typer

from earmark.cli import options as o
from earmark.cli.output import Columns, note, show
from earmark.errors import ModelError

_COLUMNS: Columns = {
    "role": None,
    "name": None,
    "form": None,
    "MB": lambda row: round(row["bytes"] / 1e6),
    "path": None,
}


def models(model: o.Model = None, as_json: o.Json = False) -> None:
    """Download the neural models now, so that later commands need no network, and list them."""
    from earmark.neural import EMBEDDING_MODEL, SEGMENTATION_MODEL
    from earmark.neural.fetching import fetch_model

    rows, failed = [], False
    for pinned, named in (EMBEDDING_MODEL, model), (SEGMENTATION_MODEL, None):
        try:
            ready = fetch_model(pinned, named)
            rows.append(asdict(ready) | {"path": str(ready.path)})
        except ModelError as error:
            note(f"error: {error}")
            failed = True
    if rows:
        show(rows, _COLUMNS, as_json)
    if failed:
        raise typer.Exit(1)
