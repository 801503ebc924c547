"""Commands that ask who is speaking."""

from typing import Annotated

import typer

from earmark.cli import options as o
from earmark.cli.output import Columns, Row, show

UNKNOWN = "unknown"


def _candidates(row: Row) -> str:
    return ", ".join(f"{candidate['speaker']} ({candidate['probability']:.2f})" for candidate in row["candidates"])


MATCH_COLUMNS: Columns = {
    "speaker": lambda row: row["speaker"] or UNKNOWN,
    "probability": None,
    "speech_seconds": None,
    "candidates": _candidates,
    "others": lambda row: ", ".join(name or UNKNOWN for name in row["others"]),
}


def with_source(columns: Columns, channel: str | None, as_csv: bool) -> Columns:
    """The columns of an answer, after those that say which recording it is for."""
    return {
        "path": None,
        **({"channel": None} if channel else {}),
        **columns,
        **({"error": None} if as_csv else {}),
    }


def identify(
    gallery: o.GalleryPath,
    sources: o.Sources,
    top: Annotated[int, typer.Option(metavar="K", help="How many candidates to list.")] = 3,
    false_accept: o.GalleryFalseAccept = None,
    closed_set: Annotated[bool, o.flag("--closed-set", help="Always name the best candidate.")] = False,
    channel: o.Channel = None,
    track: o.Track = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Name the speaker of each recording, or say unknown."""
    with o.working(jobs, cluster) as pool:
        matches = o.existing(gallery, model, pool).identify_all(
            o.expand(sources, channel, track), top=top, false_accept=false_accept, closed_set=closed_set
        )
        failed = show(
            (match.as_json() for match in matches), with_source(MATCH_COLUMNS, channel, as_csv), as_json, as_csv
        )
    raise typer.Exit(int(failed))


def verify(
    gallery: o.GalleryPath,
    name: o.Name,
    sources: o.Sources,
    false_accept: o.GalleryFalseAccept = None,
    channel: o.Channel = None,
    track: o.Track = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Test the claim that NAME speaks in each recording. Exit status 3 if any is rejected."""
    with o.working(jobs, cluster) as pool:
        opened = o.existing(gallery, model, pool)
        results = list(opened.verify_all(name, o.expand(sources, channel, track), false_accept=false_accept))
    columns = with_source(dict.fromkeys(["speaker", "accepted", "probability"]), channel, as_csv)
    failed = show([result.as_json() for result in results], columns, as_json, as_csv)
    raise typer.Exit(1 if failed else 0 if all(results) else 3)
