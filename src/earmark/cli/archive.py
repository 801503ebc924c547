"""Commands for a gallery's archive of recordings."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli import options as o
from earmark.cli.asking import UNKNOWN
from earmark.cli.output import Columns, note, require_one_format, show
from earmark.errors import NotEnrolledError, UsageError

if TYPE_CHECKING:
    from earmark.recognition.results import Result

_PERSON = dict.fromkeys(["speaker", "provisional", "appearances", "speech_seconds"])
_NAME: Columns = {"speaker": lambda row: row["speaker"] or UNKNOWN}
_TURN = {**dict.fromkeys(["start", "end"]), **_NAME, **dict.fromkeys(["probability", "voice", "id", "text"])}
_STORED = (
    "The gallery now holds who spoke when, a sample and an embedding of every voice, and any words. "
    "`earmark remove` erases a person, and `earmark drop` a recording."
)


def discover(
    gallery: o.GalleryPath,
    sources: o.Sources,
    segments: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A transcript, or a folder of them. Default: any beside each recording."),
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help=f"For a new gallery: {o.METHOD_HELP}")] = "auto",
    channel: o.Channel = None,
    track: o.Track = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Find who speaks across recordings, with nobody enrolled, and keep their turns. Creates the gallery.

    A new voice is called Speaker N until you rename it. The gallery keeps up to 15 s of every voice in the recordings.
    """
    from earmark.gallery import Gallery

    require_one_format(as_json, as_csv)  # before anything is stored
    found = o.expand(sources, channel, track)
    with o.working(jobs, cluster) as pool:
        opened = Gallery(gallery, method, model=model, pool=pool)
        done = opened.discover(found, segments=segments)
    rows = [*map(asdict, done.people), *(failure.as_json() for failure in done.failures)]
    show(rows, _PERSON | dict.fromkeys(["path", "error"] if as_csv else []), as_json, as_csv)
    repeats = f", {done.repeats} there already" if done.repeats else ""
    note(f"{gallery} ({opened.method}): {done.added} added{repeats}, {len(done.failures)} failed.")
    if done.added:
        note(_STORED)
        if any(each.audio_kept and each.id in done.recordings for each in opened.archive.recordings()):
            note("It also holds all the audio of what was piped in, since there is no file to point to.")
    if any(person.provisional for person in done.people):
        note("Hear a new voice with `earmark sample`, and name it with `earmark rename`.")
    raise typer.Exit(int(bool(done.failures)))


def search(
    gallery: o.GalleryPath,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Only this speaker.")] = None,
    words: Annotated[str | None, typer.Option(metavar="TEXT", help="Only turns in which this is said.")] = None,
    recording: Annotated[int | None, typer.Option(metavar="ID", help="Only this one; `archive` shows ids.")] = None,
    talk_time: Annotated[bool, o.flag("--talk-time", help="Seconds by person and recording instead.")] = False,
    form: Annotated[
        str | None, typer.Option("--format", metavar="txt|srt|vtt|rttm", help="Write this in place of a table.")
    ] = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Show the archive's turns with their words, or one person's, or how long each person talks."""
    if form and (as_json or as_csv or talk_time):
        raise UsageError("--format writes turns in its own way; use it without --json, --csv and --talk-time")
    if talk_time and words:
        raise UsageError("--talk-time counts all speech; use it without --words")
    archive = o.existing(gallery).archive
    if talk_time:
        columns = {**_NAME, "speech_seconds": None, "share": None}
        count = _show(archive.talk_time(name, recording=recording), columns, as_json, as_csv)
    elif form:
        from earmark.gallery.archive.writing import BY_SEGMENT, write

        if form not in ("txt", "srt", "vtt", "rttm"):
            raise UsageError(f"--format is txt, srt, vtt or rttm; not {form!r}")
        turns = archive.search(name, recording=recording, words=words, segments=form in BY_SEGMENT)
        count = len(turns)
        sys.stdout.write(write(turns, form))
    else:
        try:
            turns = archive.search(name, recording=recording, words=words)
        except NotEnrolledError as error:
            if words or recording is not None:
                raise
            raise NotEnrolledError(f"{error}; to find what was said, put --words before it") from None
        count = _show(turns, _TURN, as_json, as_csv)
    if not count:
        note("Nothing was found." if archive.recordings() else "The archive is empty; `earmark discover` fills it.")


def archive(
    gallery: o.GalleryPath,
    people: Annotated[bool, o.flag("--people", help="List who is heard in them instead.")] = False,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """List the recordings that `discover` has added, with their ids."""
    opened = o.existing(gallery).archive
    if people:
        show(map(asdict, opened.people()), _PERSON, as_json, as_csv)
        return
    columns: Columns = dict.fromkeys(["id", "seconds", "added", "has_transcript"])
    _show(opened.recordings(), {**columns, "speakers": lambda row: ", ".join(row["speakers"])}, as_json, as_csv)


def sample(
    gallery: o.GalleryPath,
    name: o.Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new .flac file, or - for standard output.")],
) -> None:
    """Write some seconds of a speaker's voice, to hear who they are."""
    if str(file) != "-" and file.suffix.lower() != ".flac":
        raise UsageError(f"{file}: a sample is FLAC; name a file that ends in .flac")
    if str(file) != "-" and file.exists():
        raise UsageError(f"{file}: exists, and a sample overwrites nothing; name a new file")
    flac = o.existing(gallery).archive.sample(name)
    if str(file) == "-":
        sys.stdout.buffer.write(flac)
        return
    try:
        file.touch(0o600)
        file.write_bytes(flac)
    except OSError as error:
        raise UsageError(f"{file}: cannot write a sample there ({error.strerror}); name another file") from None
    note(f"Wrote {file}.")


def move(
    gallery: o.GalleryPath,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Who it really is. Default: a new Speaker N.")
    ] = None,
    turn: Annotated[
        list[int] | None, typer.Option(metavar="ID", help="A turn; `search` shows ids. Repeatable.")
    ] = None,
    whole_voice: Annotated[
        bool, o.flag("--whole-voice", help="All that the turn's voice says in that recording.")
    ] = False,
    recording: Annotated[
        int | None, typer.Option(metavar="ID", help="An enrolled recording; `list NAME` shows ids.")
    ] = None,
    model: o.Model = None,
) -> None:
    """Give a turn, a voice or an enrolled recording to another person. Voices that are like it follow."""
    if bool(turn) == (recording is not None) or (whole_voice and not turn):
        raise UsageError("give either --turn, with --whole-voice if you like, or --recording")
    with o.working(None) as pool:
        opened = o.existing(gallery, model, pool)
        if recording is not None:
            note(f"Moved recording {recording} to {opened.move(recording, name)}.")
        else:
            note(f"Moved to {opened.archive.move(turn or [], name, whole_voice=whole_voice)}.")


def drop(
    gallery: o.GalleryPath,
    recording: Annotated[int, typer.Argument(metavar="ID", help="An archived recording; `archive` shows ids.")],
    model: o.Model = None,
) -> None:
    """Erase a recording from the archive. Its file on disk is left alone."""
    with o.working(None) as pool:
        kept = o.existing(gallery, model, pool).archive.drop(recording)
    note(f"Dropped recording {recording}.")
    if kept:
        note(f"Its samples of {', '.join(kept)} stay, as their only enrolment. `earmark remove` erases a person.")


def _show(results: "Iterable[Result]", columns: Columns, as_json: bool, as_csv: bool) -> int:
    """Print results after the columns that name their recordings, and return how many there were."""
    rows = [result.as_json() for result in results]
    channel = {"channel": None} if any("channel" in row for row in rows) else {}
    show(rows, {"path": None, **channel, **columns}, as_json, as_csv)
    return len(rows)
