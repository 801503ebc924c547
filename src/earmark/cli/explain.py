"""`earmark explain`."""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import options as o
from earmark.cli.asking import UNKNOWN
from earmark.cli.output import Columns, note, show

_COLUMNS: Columns = {
    "path": None,
    "speaker": lambda row: row["speaker"] or UNKNOWN,
    "probability": None,
    "experts": lambda row: ", ".join(f"{e['expert']} ({100 * e['share']:.0f} %)" for e in row["experts"]),
}


def explain(
    gallery: o.GalleryPath,
    file: Annotated[str, typer.Argument(metavar="FILE", help="An audio or video file, or -.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", dir_okay=False, help="A .png or .html file. Default: NAME.explain.html, here."),
    ] = None,
    false_accept: o.GalleryFalseAccept = None,
    channel: o.OneChannel = None,
    track: o.Track = None,
    model: o.Model = None,
    as_json: o.Json = False,
) -> None:
    """Say why a recording got its name, or none, and draw how its scores came about."""
    from earmark.corpus.sources import one_recording
    from earmark.explain.explanation import is_png

    out = out or Path(f"{'stdin' if file == '-' else Path(file).stem}.explain.html")
    is_png(out)  # refuses another suffix now, not after the work
    recording = one_recording(file, channel=channel, track=track)
    explanation = o.existing(gallery, model).explain(recording, false_accept=false_accept)
    explanation.save(out)
    answer = explanation.as_json()
    show([answer], _COLUMNS, as_json)
    if not as_json:
        note(answer["summary"])
    note(f"The explanation is in {out}")
