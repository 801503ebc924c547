"""A gallery's audio and labels as ordinary files."""

import csv
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from earmark.errors import GalleryError
from earmark.gallery import catalogue
from earmark.gallery.store import GalleryFile
from earmark.parallel import Pool

LIST = "enroll.csv"
_UNSAFE = re.compile(r"\W+")


def export(gallery: GalleryFile, folder: Path, pool: Pool) -> Path:
    """Write the audio to `folder`, and return the path of its list.

    The list is written last, so a folder without it is an export that was cut short. Each recording is read in a
    transaction of its own, so that a slow disk holds up nobody else.
    """
    with gallery.reading() as db:
        everything = [
            (name, r) for speaker, name in catalogue.names(db).items() for r in catalogue.recordings(db, speaker)
        ]
    rows: list[list[str | None]] = [["path", "speaker", "session", "group", "text", "gender", "origin"]]
    damaged = []
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise GalleryError(f"{folder}: is not empty, and export overwrites nothing; name a new folder")
        for name, recording in pool.track(everything, len(everything), "Exporting"):
            with gallery.reading() as db:
                if catalogue.owner(db, recording.digest) is None:  # It has been removed meanwhile.
                    continue
                flac = catalogue.flac(db, recording.id)
            if not catalogue.intact(replace(recording, flac=partial(bytes, flac))):
                damaged.append(f"{recording.id} of {name}")
                continue
            # The id keeps apart names that look alike to a file system, and 40 characters fit any in bytes.
            path = folder / f"{recording.id:04}-{_UNSAFE.sub('_', name[:40])}.flac"
            _create(path).write_bytes(flac)
            labels = name, recording.session, recording.group, recording.text, recording.gender, recording.name
            rows.append([path.name, *map(_inert, labels)])
        with _create(folder / LIST).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    except OSError as error:
        raise GalleryError(f"{folder}: cannot export there ({error.strerror}); name another folder") from error
    if damaged:
        raise GalleryError(f"{folder}: holds all but these damaged recordings: {', '.join(damaged)}")
    return folder / LIST


def _create(path: Path) -> Path:
    path.touch(0o600, exist_ok=False)
    return path


def _inert(cell: str | None) -> str | None:
    """A tab keeps a spreadsheet from running text as a formula, and unlike an apostrophe is dropped by `enroll`."""
    return f"\t{cell}" if cell and cell.startswith(("=", "+", "-", "@")) else cell
