"""The command line: parse, call, format. Commands import what they need when they run."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from earmark.cli import (
    align,
    archive,
    asking,
    compare,
    evaluate,
    explain,
    keeping,
    listen,
    models,
    reproduce,
    research,
    serve,
    timeline,
)
from earmark.cli.output import Notes, note
from earmark.errors import EarmarkError, UsageError

app = typer.Typer(
    help="Tell who is speaking: enrol voices, then name the speaker of a recording or say unknown.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("earmark", version("earmark"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before any command."""


_PANELS: dict[str, list[Callable[..., None]]] = {
    "Recognise": [
        asking.demo,
        keeping.enroll,
        asking.identify,
        asking.verify,
        explain.explain,
        timeline.timeline,
        timeline.diarize,
        listen.listen,
        serve.serve,
        models.models,
    ],
    "Name and search a pile of recordings": [
        archive.discover,
        archive.sample,
        archive.search,
        archive.archive,
        archive.move,
        archive.drop,
    ],
    "Without a gallery": [compare.compare, compare.embed],
    "Keep a gallery": [
        keeping.list_,
        keeping.remove,
        keeping.rename,
        keeping.merge,
        keeping.check,
        keeping.configure,
        keeping.train,
        keeping.export,
        keeping.backup,
    ],
    "Research": [evaluate.evaluate, research.background, reproduce.reproduce, align.align],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(_command)


def main() -> None:
    # earmark runs its own threads, and BLAS's idle ones would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Python's last collection of all that was imported would add a tenth to the time of a short command.
    atexit.register(gc.freeze)
    logger = logging.getLogger("earmark")
    logger.addHandler(Notes())
    logger.setLevel(logging.INFO)
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (EarmarkError, OSError) as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        note("error: out of memory; try fewer --jobs, or fewer recordings at a time")
        sys.exit(1)
