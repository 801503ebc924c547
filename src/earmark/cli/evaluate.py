"""`earmark evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import options as o
from earmark.cli.output import Columns, Row, note, require_one_format, show
from earmark.errors import UsageError


def _percent(row: Row) -> float | None:
    return round(100 * row["errors"] / row["trials"], 2) if row["trials"] else None


def evaluate(
    enroll: Annotated[
        Path, typer.Argument(metavar="ENROLL", exists=True, help="Whom to enrol: a folder, list or Kaldi directory.")
    ],
    test: Annotated[
        Path, typer.Argument(metavar="TEST", exists=True, help="Labelled clips. Anyone not in ENROLL is a stranger.")
    ],
    method: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"Repeat it to compare: {o.METHOD_HELP}")
    ] = None,
    preset: o.Preset = None,
    components: o.Components = None,
    classes: o.Classes = None,
    background: o.Background = None,
    model: o.Model = None,
    false_accept: o.FalseAccept = 0.01,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", dir_okay=False, help="Also write a page with charts.")
    ] = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Measure error rates by method, and by the test list's `condition` column."""
    from earmark.evaluation import trials

    # Wrong options are refused now, and not after a long run.
    require_one_format(as_json, as_csv)
    if report and not (report.suffix.lower() in (".html", ".htm") and report.parent.is_dir()):
        raise UsageError(f"{report}: --report needs a name that ends in .html, in a folder that exists")
    with o.working(jobs, cluster) as pool:
        outcomes = list(
            trials.evaluate(
                enroll,
                test,
                method or (),
                preset=preset,
                components=components,
                classes=classes,
                background=background,
                model=model,
                false_accept=false_accept,
                pool=pool,
            )
        )
    rows = [row for outcome in outcomes for row in outcome.rows()]
    keys = list(rows[0])
    columns: Columns = dict.fromkeys(keys[:4]) | {"error_percent": _percent} | dict.fromkeys(keys[4:])
    show(rows, columns, as_json, as_csv)
    first = outcomes[0]  # the same clips are refused, and the same files fail, with every method
    if refused := sum(not trial.ranking and not trial.stranger for trial in first.trials):
        note(f"Counted as errors, for too little speech: {refused} of the test clips.")
    for failure in first.failures:
        note(f"error: {failure.exception()}")
    if report:
        from earmark.evaluation.report import page

        sizes = {"preset": preset, "components": components, "classes": classes, "background": background}
        report.write_text(page(outcomes, false_accept, {"enrolment": enroll, "test": test, **sizes}), "utf-8")
        note(f"The report is in {report}")
    raise typer.Exit(int(bool(first.failures)))
