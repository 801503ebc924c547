"""The links of a chained Ogg file: whole Ogg streams one after another (RFC 3533, section 4).

FFmpeg stops where the codec, rate or channels change from one link to the next, so each link is opened apart.
"""

import re
from collections.abc import Iterator
from typing import IO

# The capture pattern, version 0, the beginning-of-stream flag, and a granule position of 0.
_FIRST_PAGE = b"OggS\0\2" + bytes(8)
_HEADER = 27  # bytes in a page's header, of which the last counts the segment lengths that follow
LARGEST_PAGE = _HEADER + 255 + 255 * 255
_CHUNK = 1 << 20


def link_starts(file: IO[bytes]) -> list[int]:
    """The byte at which each link begins. The first pages of one link's streams are adjacent, and count once."""
    starts: list[int] = []
    adjacent = None
    for position in _first_pages(file):
        if position != adjacent:
            starts.append(position)
        file.seek(position + _HEADER - 1)
        count = int.from_bytes(file.read(1))
        adjacent = position + _HEADER + count + sum(file.read(count))
    return [0, *starts[1:]]


def _first_pages(file: IO[bytes]) -> Iterator[int]:
    offset = 0
    while True:
        file.seek(offset)
        if not (chunk := file.read(_CHUNK + len(_FIRST_PAGE) - 1)):
            return
        yield from (offset + page.start() for page in re.finditer(_FIRST_PAGE, chunk))
        offset += _CHUNK
