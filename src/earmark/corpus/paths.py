"""Where the files that are made from recordings go."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath


def mirrored(paths: Sequence[PurePath]) -> list[PurePath]:
    """Absolute paths made relative to the deepest folder that holds them all, so that two ``call.wav`` stay apart.

    Paths on several Windows drives or shares have no such folder. Each then begins with its drive's name.
    """
    levels = zip(*(path.parents[::-1] for path in paths), strict=False)
    if shared := list(takewhile(lambda folders: len(set(folders)) == 1, levels)):
        return [path.relative_to(shared[-1][0]) for path in paths]
    return [type(path)(*re.findall(r"[^\\/:?]+", path.drive), *path.parts[1:]) for path in paths]
