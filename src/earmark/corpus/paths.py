"""Where the files that a list names are, and where those that are made from recordings go."""

import os
import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePath


def listed_path(folder: Path, text: str) -> Path:
    """The path that a list means by `text`, which is absolute or relative to `folder`.

    A keyboard types ``é`` as one character, and macOS often names files with two. If no file is spelt as in the list,
    one that is spelt the other way is meant.
    """
    text = text.replace("\\", "/")
    if text.isascii():
        return folder / text
    spellings = text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)
    return next(filter(os.path.lexists, (folder / spelling for spelling in spellings)), folder / text)


def mirrored(paths: Sequence[PurePath]) -> list[PurePath]:
    """Absolute paths made relative to the deepest folder that holds them all, so that two ``call.wav`` stay apart.

    Paths on several Windows drives or shares have no such folder. Each then begins with its drive's name.
    """
    levels = zip(*(path.parents[::-1] for path in paths), strict=False)
    if shared := list(takewhile(lambda folders: len(set(folders)) == 1, levels)):
        return [path.relative_to(shared[-1][0]) for path in paths]
    return [type(path)(*re.findall(r"[^\\/:?]+", path.drive), *path.parts[1:]) for path in paths]
