"""Answers that are files: turns as text, subtitles or CSV, and audio in which a player can seek."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from earmark.server.wording import reworded
from earmark.spreadsheets import spreadsheet_text
from earmark.timeline.formats import WRITERS

MEDIA_TYPES = {
    "csv": "text/csv",
    "txt": "text/plain",
    "srt": "application/x-subrip",
    "vtt": "text/vtt",
    "rttm": "text/plain",
    "html": "text/html",
}

_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{0,18})|bytes=-(\d{1,18})")


def written(
    results: Sequence[Any], form: str | None, columns: Iterable[str] = (), notes: Sequence[str] = ()
) -> Response:
    """Results as rows of JSON, or in one of the formats of `MEDIA_TYPES`. `columns` are the keys that CSV has.

    A list has no other place for `notes` about the whole of it, so they join the `note` of its first row.
    """
    if form in WRITERS:
        return text_file(WRITERS[form](results), form)
    rows = [reworded(result.as_json()) for result in results]
    if form is None:
        if rows and notes:
            rows[0]["note"] = " ".join(filter(None, [rows[0].get("note"), *notes]))
        return JSONResponse(rows)
    columns = ["path", *["channel"] * any("channel" in row for row in rows), *columns]
    sheet = csv.writer(text := io.StringIO())
    sheet.writerows([columns, *([spreadsheet_text(row.get(key)) for key in columns] for row in rows)])
    # Without the byte-order mark, Excel would read names and words in the system's own code page.
    return Response(text.getvalue().encode("utf-8-sig", "replace"), media_type=MEDIA_TYPES["csv"])


def text_file(text: str, form: str) -> Response:
    """Text in one of the formats of `MEDIA_TYPES`."""
    return Response(text.encode(errors="replace"), media_type=MEDIA_TYPES[form])


def ranged(data: bytes, wanted: str | None, media_type: str) -> Response:
    """The part of `data` that a Range header asks for. RFC 9110 lets all but a single valid range be ignored."""
    size, headers = len(data), {"Accept-Ranges": "bytes"}
    found = _RANGE.fullmatch(wanted or "")
    if not found or (found[2] and int(found[2]) < int(found[1])):
        return Response(data, headers=headers, media_type=media_type)
    first = int(found[1]) if found[1] else max(0, size - int(found[3]))
    last = min(int(found[2] or size), size - 1)
    if first >= size:
        raise HTTPException(416, f"the range is beyond the audio's {size} bytes", {"Content-Range": f"bytes */{size}"})
    return Response(
        data[first : last + 1], 206, headers | {"Content-Range": f"bytes {first}-{last}/{size}"}, media_type
    )
