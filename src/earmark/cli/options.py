"""Arguments and options that several commands take."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from earmark.cli.output import progress
from earmark.errors import UsageError
from earmark.methods import CLASSIFIERS
from earmark.parallel import Pool

if TYPE_CHECKING:
    from earmark.corpus import Recording
    from earmark.gallery import Gallery

flag = partial(typer.Option, metavar="")
"""An option that takes no value. Typer's help would show it as taking a <bool>."""

GalleryPath = Annotated[Path, typer.Argument(metavar="GALLERY", help="The gallery's file.", readable=False)]
Name = Annotated[str, typer.Argument(metavar="NAME", help="An enrolled speaker.")]
Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE", help="Audio or video files, folders, CSV lists, Kaldi directories, or -."),
]
Channel = Annotated[
    str | None,
    typer.Option(metavar="N|each", help="One channel, counted from 0, or each in turn. Default: a mix."),
]
OneChannel = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="One channel, counted from 0. Default: a mix.")
]
Track = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="One sound track, counted from 0. Default: all but dubs and commentaries."),
]
FalseAccept = Annotated[float, typer.Option(metavar="RATE", help="The share of strangers' clips that may get a name.")]
GalleryFalseAccept = Annotated[
    float | None,
    typer.Option(metavar="RATE", help="The share of strangers' clips that may get a name. Default: the gallery's."),
]
METHOD_HELP = (
    "auto (recommended: fusion, if its model can be had), fusion (the most accurate), neural (fusion's network alone), "
    f"builtin (no download, but much weaker), or for research a paper's: {', '.join(CLASSIFIERS)}."
)
_research_option = partial(typer.Option, rich_help_panel="For research")
Preset = Annotated[
    str | None, _research_option(metavar="NAME", help="suh-kim or wang-fan: a paper's front end and sizes.")
]
Components = Annotated[
    int | None, _research_option(metavar="N", help="Gaussians in a mixture, for the papers' methods.")
]
Classes = Annotated[int | None, _research_option(metavar="N", help="Acoustic classes, for dsw and dsw-plus.")]
Background = Annotated[Path | None, _research_option(metavar="FILE", help="A file from `earmark background`.")]
Model = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The neural model's file. Default: EARMARK_MODEL, or a download.")
]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Cores to use. Default: all.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]
Json = Annotated[bool, flag("--json", help="One JSON object a line.")]
Csv = Annotated[bool, flag("--csv", help="A table for spreadsheets.")]


def channel_of(text: str | None) -> int | Literal["each"] | None:
    """The value of ``--channel``."""
    if text is None or text.isdecimal():
        return None if text is None else int(text)
    if text != "each":
        raise UsageError(f"--channel is a number from 0, or each; not {text!r}")
    return "each"


def expand(sources: list[str], channel: str | None, track: int | None) -> "list[Recording]":
    """The recordings that a command's sources, ``--channel`` and ``--track`` name."""
    from earmark.corpus import recordings

    return recordings(sources, channel=channel_of(channel), track=track)


@contextmanager
def working(jobs: int | None, cluster: str | None = None) -> Iterator[Pool]:
    """A pool that shows its progress: on this machine, or of the workers of the scheduler at `cluster`."""
    with progress() as bars:
        if cluster is None:
            from earmark.processes import ProcessPool

            yield ProcessPool(jobs, bars)
            return
        from earmark.cluster import ClusterPool

        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # its failures reach us as errors
        with ClusterPool(cluster, jobs, bars) as pool:
            yield pool


def existing(path: Path, model: Path | None = None, pool: Pool | None = None) -> "Gallery":
    """The gallery at `path`, which a mistyped path must not create."""
    from earmark.gallery import Gallery

    return Gallery(path, model=model, pool=pool, create=False)
