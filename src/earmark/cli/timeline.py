"""`earmark timeline`."""

import os
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from earmark.cli import options as o
from earmark.cli.asking import UNKNOWN, with_source
from earmark.cli.output import Columns, note, show
from earmark.errors import UsageError

if TYPE_CHECKING:
    from earmark.corpus import Recording
    from earmark.recognition.results import Failure
    from earmark.timeline import Turn

_FORMATS = "rttm", "vtt", "srt", "html"
_COLUMNS: Columns = {"start": None, "end": None, "speaker": lambda row: row["speaker"] or UNKNOWN, "probability": None}
_SEGMENT_COLUMNS: Columns = {**_COLUMNS, "label": None, "text": lambda row: " ".join(row["text"].split())}


def timeline(
    gallery: o.GalleryPath,
    sources: o.Sources,
    segments: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Name the segments of this RTTM, SRT or WebVTT file, or a folder of them."),
    ] = None,
    form: Annotated[
        str | None, typer.Option("--format", metavar="|".join(_FORMATS), help="Default: as --out ends, or a table.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A file, or a folder that gets a file for each recording.")
    ] = None,
    false_accept: o.FalseAccept = 0.01,
    channel: o.Channel = None,
    track: o.Track = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Say who spoke when. Pauses are left out, and overlapping speech gets one name."""
    from earmark.recognition.results import Failure
    from earmark.timeline.batch import timelines

    single = out is not None and not out.is_dir() and out.suffix[1:].lower() in _FORMATS
    form = form or (out.suffix[1:].lower() if out and single else None)
    if (form or out) and form not in _FORMATS:
        raise UsageError(f"give a --format, or an --out file's ending, from: {', '.join(_FORMATS)}")
    if form and (as_json or as_csv):
        raise UsageError("--json and --csv go to standard output; use them without --format and --out")
    found = o.expand(sources, channel, track)
    targets = _targets(found, form, out, single) if form else {}
    if segments and any(path and _is_among(path, segments) for path in targets.values()):
        raise UsageError("--out would overwrite the segments that are being named; choose another place")
    with o.working(jobs, cluster) as pool:
        results = timelines(o.existing(gallery, model, pool).recognizer(), found, pool, segments, false_accept)
        if form:
            failed = _write(results, found, form, targets)
        else:
            rows = (
                row.as_json() for result in results for row in ([result] if isinstance(result, Failure) else result)
            )
            columns = with_source(_SEGMENT_COLUMNS if segments else _COLUMNS, channel, as_csv)
            failed = show(rows, columns, as_json, as_csv)
    raise typer.Exit(int(failed))


def _targets(found: "list[Recording]", form: str, out: Path | None, single: bool) -> dict[str, Path | None]:
    """Where each recording's turns go, by its name. None is standard output."""
    from earmark.corpus.paths import mirrored
    from earmark.timeline.naming import require_distinct

    names = list(dict.fromkeys(recording.name for recording in found))
    if out is None or single:
        if len(names) > 1 and form in ("vtt", "srt"):
            raise UsageError(f"subtitles fit one recording, and there are {len(names)}; give --out FOLDER")
        if form == "rttm":
            require_distinct(names, "give --out FOLDER")
        return dict.fromkeys(names, out)
    paths = mirrored([Path(os.path.abspath(name)) for name in names])  # noqa: PTH100
    targets = [out / path.with_suffix(f".{form}") for path in paths]
    if len(set(targets)) < len(targets):
        targets = [out / f"{path}.{form}" for path in paths]
    return dict(zip(names, targets, strict=True))


def _is_among(path: Path, segments: Path) -> bool:
    return path.exists() and segments.resolve() in (path.resolve(), path.resolve().parent)


def _write(
    results: "Iterable[list[Turn] | Failure]", found: "list[Recording]", form: str, targets: dict[str, Path | None]
) -> bool:
    """Write each file once its last recording is done. Returns whether any failed."""
    from earmark.recognition.results import Failure
    from earmark.timeline import formats

    last = {targets[recording.name]: number for number, recording in enumerate(found)}
    files = {r.name: r.source for r in found if isinstance(r.source, str | os.PathLike)}
    gathered: dict[Path | None, list[Turn]] = {}
    failed = False
    for number, (recording, result) in enumerate(zip(found, results, strict=True)):
        target = targets[recording.name]
        if isinstance(result, Failure):
            failed = True
            note(f"error: {result.exception()}")
        else:
            gathered.setdefault(target, []).extend(result)
        if number != last[target] or target not in gathered:
            continue
        turns, write = gathered.pop(target), formats.WRITERS[form]
        if form == "html":
            audio = {name: _address(files[name], target) for name in {turn.path for turn in turns} & files.keys()}
            write = partial(formats.page, audio=audio)
        if target:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(write(turns), "utf-8")
        else:
            sys.stdout.write(write(turns))
    return failed


def _address(audio: str | os.PathLike[str], page: Path | None) -> str:
    """Relative where it can be, so that a page and its recording can move together."""
    path = Path(audio).resolve()
    if page is None or page.resolve().anchor != path.anchor:
        return path.as_uri()
    return quote(os.fsencode(Path(os.path.relpath(path, page.resolve().parent)).as_posix()))
