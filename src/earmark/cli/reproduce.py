"""`earmark reproduce`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import options as o
from earmark.errors import UsageError


class Paper(StrEnum):
    """A paper whose experiments can be run."""

    SUH_KIM = "suh-kim"
    WANG_FAN = "wang-fan"


def reproduce(
    paper: Annotated[Paper, typer.Argument(metavar="PAPER", help="Whose experiments to run.")],
    corpus: Annotated[
        Path,
        typer.Argument(
            metavar="CORPUS",
            exists=True,
            file_okay=False,
            help="TIMIT (suh-kim), AISHELL (wang-fan), or a folder with enroll.csv and test.csv.",
        ),
    ],
    noise: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", exists=True, help="A folder of noise recordings, for suh-kim. Default: synthetic noise."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where results go, and resume from. Default: reproduce-PAPER.")
    ] = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
) -> None:
    """Make a paper's tables and figures from a corpus, beside the paper's own."""
    if noise and paper is Paper.WANG_FAN:
        raise UsageError("Wang and Fan add no noise; drop --noise")
    out = out or Path(f"reproduce-{paper}")
    with o.working(jobs, cluster) as pool:
        if paper is Paper.SUH_KIM:
            from earmark.evaluation import suh_kim

            report = suh_kim.reproduce(corpus, out, pool, noise)
        else:
            from earmark.evaluation import wang_fan

            report = wang_fan.reproduce(corpus, out, pool)
    typer.echo(report.markdown())
    typer.echo(f"The report and its figures are in {out}", err=True)
