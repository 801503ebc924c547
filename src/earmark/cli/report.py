"""Turns on their way out: the options, transcripts, formats and files that commands which find turns have in common."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple
from urllib.parse import quote

import typer

from earmark.cli.asking import UNKNOWN, with_source
from earmark.cli.output import Columns, note, require_one_format, show
from earmark.errors import AudioError, UsageError

if TYPE_CHECKING:
    from earmark import Failure, Recording
    from earmark.transcripts import Transcript, TranscriptSource

FORMATS = "rttm", "vtt", "srt", "html", "txt", "json"
Segments = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Name the speakers in this RTTM, SRT, WebVTT or Whisper JSON file, or folder."),
]
Format = Annotated[
    str | None,
    typer.Option("--format", metavar="FORMAT", help=f"{', '.join(FORMATS)}. Default: as --out ends, or a table."),
]
Out = Annotated[
    Path | None, typer.Option(metavar="PATH", help="A file, or a folder that gets a file for each recording.")
]

TURN_COLUMNS: Columns = {
    "start": None,
    "end": None,
    "speaker": lambda row: row["speaker"] or UNKNOWN,
    "probability": None,
}
_SEGMENT_COLUMNS: Columns = {"label": None, "text": lambda row: " ".join(row["text"].split())}


class _Outcome(NamedTuple):
    """What one `Recording` adds to a report: turns or segments, failures, and the transcript that they came from."""

    rows: list[Any]
    failures: "list[Failure]"
    transcript: "Transcript | None" = None


class Report:
    """Where and how the turns of `recordings` are written. Making one checks the options, before any work is done.

    `transcripts` holds what ``--segments`` names.
    """

    def __init__(
        self,
        recordings: "list[Recording]",
        segments: Path | None,
        form: str | None,
        out: Path | None,
        as_json: bool,
        as_csv: bool,
    ) -> None:
        from earmark.transcripts import TranscriptSource

        single = out is not None and not out.is_dir() and out.suffix[1:].lower() in FORMATS
        form = form or (out.suffix[1:].lower() if out and single else None)
        if form == "csv" or (not form and out and out.suffix.lower() == ".csv"):
            raise UsageError("CSV goes to standard output; use --csv > FILE in place of --format and --out")
        if (form or out) and form not in FORMATS:
            raise UsageError(f"give a --format, or an --out file's ending, from: {', '.join(FORMATS)}")
        if form and (as_json or as_csv):
            raise UsageError("--json and --csv go to standard output; use them without --format and --out")
        require_one_format(as_json, as_csv)
        self._recordings, self._form, self._as_json, self._as_csv = recordings, form, as_json, as_csv
        self._targets = _targets(recordings, form, out, single) if form else {}
        if segments and any(path and _is_among(path, segments) for path in self._targets.values()):
            raise UsageError("--out would overwrite the segments that are being named; choose another place")
        self.transcripts = TranscriptSource(segments, recordings, prefer_json=form == "json") if segments else None

    def write(self, results: "Iterable[list[Any] | Failure]", columns: Columns, channel: str | None) -> bool:
        """Write each recording's turns, laid over any transcript, or its failure. Returns whether any failed."""
        outcomes: Iterable[_Outcome]
        outcomes = (_Outcome(r, []) if isinstance(r, list) else _Outcome([], [r]) for r in results)
        if self.transcripts:
            outcomes = self._transcribed(outcomes, self.transcripts)
        if self._form:
            return self._write_files(outcomes, self._form)
        rows = (row.as_json() for outcome in outcomes for row in [*outcome.failures, *outcome.rows])
        columns = {**columns, **(_SEGMENT_COLUMNS if self.transcripts else {}), "voice": None}
        return show(rows, with_source(columns, channel, self._as_csv), self._as_json, self._as_csv)

    def _transcribed(self, outcomes: Iterable[_Outcome], transcripts: "TranscriptSource") -> Iterator[_Outcome]:
        """A transcript covers a whole file, so the turns of all its channels and spans are laid over it together."""
        from earmark import Failure
        from earmark.timeline.transcribed import are_segments, laid_over

        last = {recording.name: number for number, recording in enumerate(self._recordings)}
        gathered: dict[str, list[list[Any]]] = {}
        for number, (recording, outcome) in enumerate(zip(self._recordings, outcomes, strict=True)):
            if are_segments(outcome.rows):
                yield outcome
                continue
            name = recording.name
            _log_notes(outcome.rows)
            if not outcome.failures:
                gathered.setdefault(name, []).append(outcome.rows)
            if number != last[name] or name not in gathered:
                yield _Outcome([], outcome.failures)
                continue
            parts = gathered.pop(name)
            try:
                transcript = transcripts.of(recording)
            except AudioError as error:
                yield _Outcome([], [*outcome.failures, Failure(name, str(error))])
                continue
            channel = recording.channel if len(parts) == 1 and not outcome.failures else None
            rows = laid_over(transcript, _with_distinct_voices(parts), name, channel)
            yield _Outcome(rows, outcome.failures, transcript)

    def _write_files(self, outcomes: Iterable[_Outcome], form: str) -> bool:
        """Write each file once its last recording is done."""
        from earmark.timeline import formats
        from earmark.transcripts import to_json

        last = {self._targets[recording.name]: number for number, recording in enumerate(self._recordings)}
        files = {r.name: r.source for r in self._recordings if isinstance(r.source, str | os.PathLike)}
        gathered: dict[Path | None, list[Any]] = {}
        failed = False
        for number, (recording, outcome) in enumerate(zip(self._recordings, outcomes, strict=True)):
            target = self._targets[recording.name]
            for failure in outcome.failures:
                failed = True
                note(f"error: {failure.exception()}")
            _log_notes(outcome.rows)
            if outcome.rows or not (outcome.failures or self.transcripts):
                gathered.setdefault(target, []).extend(outcome.rows)
            if number != last[target] or target not in gathered:
                continue
            rows = gathered.pop(target)
            if form == "html":
                names = {row.path for row in rows} & files.keys()
                text = formats.page(rows, {name: _address(files[name], target) for name in names})
            else:
                text = to_json(rows, outcome.transcript) if form == "json" else formats.WRITERS[form](rows)
            if target:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(text, "utf-8")
            else:
                sys.stdout.write(text)
        return failed


def _log_notes(rows: list[Any]) -> None:
    """Shows the notes of some turns, for output that has no place for them."""
    for message in {getattr(row, "note", None) for row in rows} - {None}:
        logging.getLogger("earmark").warning("note: %s", message)


def _with_distinct_voices(parts: list[list[Any]]) -> list[Any]:
    """The turns of several channels or spans as one list. Each numbers its voices from 1, so later ones move up."""
    turns: list[Any] = []
    for part in parts:
        highest = max((turn.voice for turn in turns), default=0)
        turns += [replace(turn, voice=turn.voice + highest) for turn in part]
    return turns


def _targets(found: "list[Recording]", form: str, out: Path | None, single: bool) -> dict[str, Path | None]:
    """Where each recording's turns go, by its name. None is standard output."""
    from earmark.corpus.paths import mirrored
    from earmark.transcripts import require_distinct

    names = list(dict.fromkeys(recording.name for recording in found))
    if out is None or single:
        if len(names) > 1 and form in ("vtt", "srt", "json"):
            raise UsageError(f"a .{form} file fits one recording, and there are {len(names)}; give --out FOLDER")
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


def _address(audio: str | os.PathLike[str], page: Path | None) -> str:
    """Relative where it can be, so that a page and its recording can move together."""
    path = Path(audio).resolve()
    if page is None or page.resolve().anchor != path.anchor:
        return path.as_uri()
    return quote(os.fsencode(Path(os.path.relpath(path, page.resolve().parent)).as_posix()))
