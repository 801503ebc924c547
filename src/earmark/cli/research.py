"""Commands for training on and measuring with a corpus."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import options as o
from earmark.cli.output import note
from earmark.errors import ModelError


def background(
    sources: o.Sources,
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The file to write.")],
    rooms: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            help="Measured impulse responses, in a subfolder for each room.",
        ),
    ] = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
) -> None:
    """Train background parameters on many people's speech, for `enroll` and `train` to start from."""
    from earmark.corpus import recordings
    from earmark.neural import Network, find_model, require_model
    from earmark.training import train_background

    found, path = recordings(sources, labelled=True), find_model(model)
    try:
        path = path or require_model()
    except ModelError as error:
        note(f"This background will serve builtin only, as {error}.")
    network, responses = Network(path) if path else None, recordings([rooms] if rooms else [])
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch, o.working(jobs, cluster) as pool:
        draft = Path(scratch, out.name)
        draft.write_bytes(train_background(found, pool, network, responses).data)
        draft.replace(out)
    note(f"Wrote {out}.")
