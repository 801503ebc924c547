"""Commands that fill and tidy a gallery."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli import options as o
from earmark.cli.output import note, require_one_format, show

if TYPE_CHECKING:
    from earmark.gallery import Enrolled

_SPEAKER = dict.fromkeys(["speaker", "recordings", "speech_seconds"])
_MOST_NOTES = 10


def enroll(
    gallery: o.GalleryPath,
    sources: o.Sources,
    speaker: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose voice it is. Default: by subfolder or list.")
    ] = None,
    start: Annotated[str | None, typer.Option(metavar="T", help="Where the passage begins: seconds or mm:ss.")] = None,
    end: Annotated[str | None, typer.Option(metavar="T", help="Where the passage ends.")] = None,
    segments: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Enrol everyone whom this transcript or RTTM names.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help=o.METHOD_HELP)] = "auto",
    preset: o.Preset = None,
    components: o.Components = None,
    classes: o.Classes = None,
    background: o.Background = None,
    channel: o.Channel = None,
    track: o.Track = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Add people, or more audio for someone. Creates the gallery."""
    from earmark.gallery import Gallery
    from earmark.gallery.sources import to_enrol, without_spare_failures

    require_one_format(as_json, as_csv)  # before anything is stored
    found = to_enrol(sources, speaker, o.channel_of(channel), track, start, end, segments)
    with o.working(jobs, cluster) as pool:
        opened = Gallery(
            gallery,
            method,
            preset=preset,
            components=components,
            classes=classes,
            background=background,
            model=model,
            pool=pool,
        )
        enrolled = opened.enroll_all(found)
    enrolled = without_spare_failures(enrolled, found) if segments else enrolled
    show_enrolled(enrolled, as_json, as_csv)
    repeats = f", {enrolled.repeats} there already" if enrolled.repeats else ""
    note(f"{gallery} ({opened.method}): {enrolled.added} added{repeats}, {len(enrolled.failures)} failed.")
    raise typer.Exit(int(bool(enrolled.failures)))


def show_enrolled(enrolled: "Enrolled", as_json: bool = False, as_csv: bool = False) -> None:
    """Print who was enrolled, what failed, and what deserves a look."""
    rows = [asdict(speaker) | {"advice": speaker.advice} for speaker in enrolled.speakers]
    rows += [failure.as_json() for failure in enrolled.failures]
    show(rows, _SPEAKER | dict.fromkeys(["advice", "path", "error"] if as_csv else ["advice"]), as_json, as_csv)
    for finding in enrolled.notes[:_MOST_NOTES]:
        note(f"note: {finding.message}")
    if len(enrolled.notes) > _MOST_NOTES:
        note(f"note: and {len(enrolled.notes) - _MOST_NOTES} more, which `earmark check` lists")


def list_(
    gallery: o.GalleryPath,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="List this speaker's recordings instead.")] = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Show who is enrolled."""
    opened = o.existing(gallery)
    if name is not None:
        show(
            map(asdict, opened.recordings(name)),
            dict.fromkeys(["id", "path", "speech_seconds", "start", "end", "added"]),
            as_json,
            as_csv,
        )
        return
    speakers = opened.speakers()
    show(map(asdict, speakers), _SPEAKER, as_json, as_csv)
    note(f"{gallery} ({opened.method}): {len(speakers)} enrolled.")


def remove(
    gallery: o.GalleryPath,
    name: o.Name,
    recording: Annotated[int | None, typer.Option(metavar="ID", help="Only this one; `list` shows ids.")] = None,
    model: o.Model = None,
) -> None:
    """Erase a person's audio, models and name, and their turns and words in the archive."""
    with o.working(None) as pool:
        o.existing(gallery, model, pool).remove(name, recording)
    note(f"Removed {name}." if recording is None else f"Removed recording {recording} of {name}.")


def rename(
    gallery: o.GalleryPath, name: o.Name, new_name: Annotated[str, typer.Argument(metavar="NEW", help="The new name.")]
) -> None:
    """Give a speaker a name that is not in use."""
    o.existing(gallery).rename(name, new_name)
    note(f"Renamed {name} to {new_name}.")


def merge(
    gallery: o.GalleryPath,
    name: o.Name,
    into: Annotated[str, typer.Argument(metavar="INTO", help="The speaker whose name stays.")],
    model: o.Model = None,
) -> None:
    """Move NAME's recordings to INTO, for one person under two names."""
    with o.working(None) as pool:
        o.existing(gallery, model, pool).merge(name, into)
    note(f"Merged {name} into {into}.")


def check(gallery: o.GalleryPath, model: o.Model = None, as_json: o.Json = False, as_csv: o.Csv = False) -> None:
    """Find mislabelled recordings, one voice under two names, and thin enrolments."""
    with o.working(None) as pool:
        findings = o.existing(gallery, model, pool).check()
    show(map(asdict, findings), dict.fromkeys(["kind", "speaker", "message"]), as_json, as_csv)
    note(f"{len(findings) or 'Nothing'} to look at.")


def export(
    gallery: o.GalleryPath,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> None:
    """Write out the stored audio, with a list that `enroll` reads."""
    with o.working(1) as pool:
        listed = o.existing(gallery, pool=pool).export(folder)
    note(f"Wrote {listed} and the audio that it lists.")


def backup(gallery: o.GalleryPath, file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")]) -> None:
    """Write a consistent copy of a gallery, even while it is in use."""
    o.existing(gallery).backup(file)
    note(f"Wrote {file}.")


def configure(
    gallery: o.GalleryPath,
    false_accept: Annotated[
        float | None, typer.Option(metavar="RATE", help="Store the share of strangers' clips that may get a name.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Show or change the settings that a gallery uses where a command names none."""
    opened = o.existing(gallery)
    if false_accept is not None:
        opened.false_accept = false_accept
    # A table's two decimals would show a strict rate as 0.00.
    show([{"false_accept": opened.false_accept}], {"false_accept": lambda row: f"{row['false_accept']:g}"}, as_json)


def train(
    gallery: o.GalleryPath,
    method: Annotated[str | None, typer.Option(metavar="NAME", help=f"Switch to {o.METHOD_HELP}")] = None,
    preset: o.Preset = None,
    components: o.Components = None,
    classes: o.Classes = None,
    background: o.Background = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
) -> None:
    """Refit everything from the stored audio, or switch method."""
    with o.working(jobs, cluster) as pool:
        opened = o.existing(gallery, model, pool)
        opened.train(method, preset=preset, components=components, classes=classes, background=background)
    note(f"{gallery} ({opened.method}): trained.")
