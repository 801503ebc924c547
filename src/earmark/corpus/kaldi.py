"""Kaldi data directories."""

import os
import re
from pathlib import Path

from earmark.corpus.lists import at_line, read_text, span
from earmark.corpus.paths import listed_path
from earmark.corpus.recording import Recording, speaker_name
from earmark.errors import UsageError

Table = dict[str, tuple[int, str]]  # key -> line number, rest of the line


def read_kaldi(folder: Path, *, labelled: bool) -> list[Recording]:
    """One recording for each line of ``segments``, or else of ``wav.scp``."""
    return list(utterances(folder, labelled=labelled).values())


def utterances(folder: Path, *, labelled: bool) -> dict[str, Recording]:
    """The same recordings, by their ids."""
    audio, segments, speakers, texts, genders = (
        _table(folder / name) for name in ("wav.scp", "segments", "utt2spk", "text", "spk2gender")
    )
    paths, names = {}, {}
    for key, (line, value) in audio.items():
        with at_line(folder / "wav.scp", line):
            paths[key] = _audio_path(value, folder)
    for key, (line, value) in speakers.items():
        with at_line(folder / "utt2spk", line):
            names[key] = speaker_name(value)

    segmented = (folder / "segments").exists()
    found = {}
    for key, (line, value) in (segments if segmented else audio).items():
        with at_line(folder / ("segments" if segmented else "wav.scp"), line):
            whole, start, end = _segment(value) if segmented else (key, None, None)
            if whole not in paths:
                raise UsageError(f"recording {whole!r} is not in wav.scp; add it there")
            if labelled and key not in names:
                raise UsageError(f"{key!r} has no speaker; add it to utt2spk")
        recording = Recording(
            paths[whole],
            names.get(key),
            session=whole if segmented else None,
            text=_value(texts, key),
            gender=_value(genders, _value(speakers, key)),
            start=start,
            end=end,
        )
        found[key] = recording
    return found


def _table(path: Path) -> Table:
    table: Table = {}
    for line, text in enumerate(read_text(path).split("\n") if path.exists() else [], 1):
        if fields := text.split(maxsplit=1):
            with at_line(path, line):
                if fields[0] in table:
                    raise UsageError(f"{fields[0]!r} is already on line {table[fields[0]][0]}; remove one")
            table[fields[0]] = line, "".join(fields[1:]).strip()
    return table


def _value(table: Table, key: str | None) -> str | None:
    return table[key][1] or None if key in table else None


def _audio_path(value: str, folder: Path) -> Path:
    if value.endswith("|"):
        raise UsageError("this is a command pipe, and earmark runs no commands; give the audio file's path")
    if value in ("", "-") or re.search(r"\.ark:\d+$", value):
        raise UsageError("expected an id, then the path of an audio file")
    # Kaldi's paths are relative to the working directory; a self-contained folder's are relative to itself.
    path, inside = listed_path(Path(), value), listed_path(folder, value)
    return inside if not os.path.lexists(path) and os.path.lexists(inside) else path


def _segment(value: str) -> tuple[str, float | None, float | None]:
    fields = value.split()
    if len(fields) != 3:
        raise UsageError("expected four fields: utterance, recording, start and end")
    to_the_end = re.fullmatch(r"-1(\.0*)?", fields[2])
    return fields[0], *span(fields[1], "" if to_the_end else fields[2])
