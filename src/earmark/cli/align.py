"""`earmark align`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import options as o
from earmark.errors import UsageError


def align(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE", help="Mandarin speech. A list's 'text' column is its transcript."),
    ],
    out: Annotated[Path, typer.Option(metavar="FOLDER", file_okay=False, help="The folder for the TextGrids.")],
    text: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The transcript of a single recording, in characters or pinyin.")
    ] = None,
    channel: o.OneChannel = None,
    track: o.Track = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
) -> None:
    """Find the initials and finals in Mandarin speech, and write a Praat TextGrid for each recording."""
    from earmark.corpus import recordings
    from earmark.hmm.textgrid import export

    found = recordings(sources, channel=channel, track=track)
    if text is not None:
        if len(found) != 1:
            raise UsageError(f"--text fits one recording, not {len(found)}; give a list with a 'text' column")
        found = [replace(found[0], text=text)]
    failed = False
    with o.working(jobs, cluster) as pool:
        for result in export(found, out, pool):
            failed |= isinstance(result, Exception)
            typer.echo(result, err=isinstance(result, Exception))
    if failed:
        raise typer.Exit(1)
