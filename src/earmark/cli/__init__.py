"""The command line: parse, call, format. Commands import what they need when they run."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from earmark.cli import (
    advice,
    align,
    archive,
    asking,
    compare,
    demo,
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
from earmark.cli.options import flag
from earmark.cli.output import Notes, note
from earmark.errors import EarmarkError, UsageError

app = typer.Typer(
    help="Tell who is speaking, and who spoke when. A GALLERY is one file that holds the people whom you have enrolled."
    "\n\nStart with `earmark demo`. `earmark COMMAND --help` describes a command.",
    epilog="Which method? Leave --method at auto. It takes fusion, the most accurate, and downloads a 28 MB model "
    "once. If that fails, it uses builtin, which is much weaker, and says so. The papers' methods are for research.",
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
    context: typer.Context,
    version: Annotated[
        bool, flag("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before any command."""
    options = options_by_command(context.command)
    advice.lacking = set().union(*options.values()) - options[context.invoked_subcommand or ""]


def options_by_command(group: Any = None) -> dict[str, set[str]]:
    """The options of each command. `group` saves building the commands again, where Typer has already done so."""
    group = group or typer.main.get_command(app)
    return {name: {option for p in command.params for option in p.opts} for name, command in group.commands.items()}


_PANELS: dict[str, list[Callable[..., None]]] = {
    "Name the speaker of a clip, or of live audio": [
        demo.demo,
        keeping.enroll,
        asking.identify,
        asking.verify,
        listen.listen,
        explain.explain,
    ],
    "Find who spoke when, and name a transcript's speakers": [timeline.diarize, timeline.timeline],
    "Name and search a pile of recordings": [
        archive.discover,
        archive.sample,
        archive.search,
        archive.archive,
        archive.move,
        archive.drop,
    ],
    "Compare voices in your own app, with no gallery": [compare.compare, compare.embed],
    "Run a service": [serve.serve, models.models, keeping.backup],
    "Look after a gallery": [
        keeping.list_,
        keeping.remove,
        keeping.rename,
        keeping.merge,
        keeping.check,
        keeping.configure,
        keeping.train,
        keeping.export,
    ],
    "Measure and research": [evaluate.evaluate, research.background, reproduce.reproduce, align.align],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(_command)


def main() -> None:
    """The entry point: runs a command, and turns its errors into a message and an exit status."""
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
        note("error: out of memory; try fewer recordings at a time, or fewer --jobs")
        sys.exit(1)
