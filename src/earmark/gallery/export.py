"""A gallery's audio and labels as ordinary files."""

import csv
import re
from pathlib import Path

from earmark.errors import GalleryError
from earmark.gallery import catalogue
from earmark.gallery.database import Database
from earmark.parallel import Pool

LIST = "enroll.csv"
_UNSAFE = re.compile(r"\W+")


def export(db: Database, folder: Path, pool: Pool) -> Path:
    """Returns the list, which is written last: a folder without it is an export that was cut short."""
    everything = [(name, r) for speaker, name in catalogue.names(db).items() for r in catalogue.recordings(db, speaker)]
    rows: list[list[str | None]] = [["path", "speaker", "session", "group", "text", "gender", "origin"]]
    damaged = []
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise GalleryError(f"{folder}: is not empty, and export overwrites nothing; name a new folder")
        for name, recording in pool.track(everything, len(everything), "Exporting"):
            if not catalogue.intact(recording):
                damaged.append(f"{recording.id} of {name}")
                continue
            # The id keeps apart names that look alike to a file system, and 40 characters fit any in bytes.
            path = folder / f"{recording.id:04}-{_UNSAFE.sub('_', name[:40])}.flac"
            _create(path).write_bytes(recording.flac())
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
