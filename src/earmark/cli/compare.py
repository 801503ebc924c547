"""`earmark compare` and `earmark embed`, which need no gallery."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli import options as o
from earmark.cli.asking import with_source
from earmark.cli.output import Columns, note, require_one_format, show
from earmark.errors import UsageError

if TYPE_CHECKING:
    from earmark.comparison import ScoredTrial

_COMPARISON: Columns = dict.fromkeys(["other", "same", "probability", "score"])


def compare(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="RECORDING", help="Two audio or video files, of which one may be -.")
    ] = None,
    trials: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A VoxCeleb or Kaldi trial list, in place of two files.")
    ] = None,
    audio: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="A folder or Kaldi directory with the list's audio. Default: the list's."),
    ] = None,
    false_accept: Annotated[
        float, typer.Option(metavar="RATE", help="The share of pairs of two people that may be called the same.")
    ] = 0.01,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="auto (recommended), fusion, neural, or builtin (no download, but much weaker)."
        ),
    ] = "auto",
    channel: o.OneChannel = None,
    track: o.Track = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Say whether two recordings hold one person, with no gallery. Exit status 3 if they do not."""
    from earmark import comparison

    require_one_format(as_json, as_csv)
    if len(sources or []) != (0 if trials else 2) or (audio and not trials):
        raise UsageError("give two recordings, or else --trials FILE with any --audio FOLDER")
    if sources == ["-", "-"]:
        raise UsageError("only one of the two recordings can come from standard input")
    if not trials:
        first, second = sources or []
        answer = comparison.compare(
            first, second, false_accept=false_accept, method=method, model=model, channel=channel, track=track
        )
        show([answer.as_json()], with_source(_COMPARISON, None, as_csv), as_json, as_csv)
        raise typer.Exit(0 if answer else 3)
    with o.working(jobs) as pool:
        scored = comparison.compare_trials(
            trials,
            audio=audio or (),
            false_accept=false_accept,
            method=method,
            model=model,
            channel=channel,
            track=track,
            pool=pool,
        )
        results = list(scored)
    columns = with_source({**_COMPARISON, "target": None}, None, as_csv)
    failed = show((result.as_json() for result in results), columns, as_json, as_csv)
    _summarise([result for result in results if isinstance(result, comparison.ScoredTrial)], len(results), as_json)
    raise typer.Exit(int(failed))


def embed(
    sources: o.Sources,
    channel: o.Channel = None,
    track: o.Track = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Print a unit vector of each recording's voice, to keep in your own database. Use --json for that."""
    from earmark.comparison import embed_all

    require_one_format(as_json, as_csv)
    columns = with_source({"model": None, "embedding": lambda row: json.dumps(row["embedding"])}, channel, as_csv)
    with o.working(jobs) as pool:
        results = embed_all(o.expand(sources, channel, track), model=model, pool=pool)
        failed = show((result.as_json() for result in results), columns, as_json, as_csv)
    raise typer.Exit(int(failed))


def _summarise(scored: "list[ScoredTrial]", count: int, as_json: bool) -> None:
    """The error rates of a labelled list, on standard error and, with `as_json`, as the last object."""
    from earmark.evaluation.detection import TARGET_PRIOR, detection_errors

    targets, failed = [trial.target for trial in scored if trial.target is not None], count - len(scored)
    counts = f"{len(scored)} trial{'s' * (len(scored) != 1)}" + f", and {failed} more that failed" * bool(failed)
    if len(set(targets)) < 2:
        note(f"{counts}. EER and minDCF need both target and non-target trials.")
        return
    eer, min_dcf = detection_errors([trial.score for trial in scored], targets)
    note(f"{counts}: EER {100 * eer:.2f} %, minDCF {min_dcf:.4f} at a target prior of {TARGET_PRIOR}.")
    if as_json:
        print(json.dumps({"trials": len(scored), "failed": failed, "eer": round(eer, 6), "min_dcf": round(min_dcf, 6)}))
