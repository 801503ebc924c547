"""A request's body as recordings: files in a multipart form, one plain file, or raw PCM."""

import wave
from collections.abc import AsyncIterator
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Any, BinaryIO, cast

from fastapi import Depends, HTTPException, Query, Request
from starlette.datastructures import UploadFile

from earmark.corpus import Recording
from earmark.server.errors import Refusal

FIELD = "audio"
IN_MEMORY = 1 << 20  # A larger upload waits in a temporary file that has no name.

_MOST_TEXT_FIELDS = 10  # They are read only so that the refusal can name them.
_HOW = f"send the recording as the whole body, or as a file in the multipart field `{FIELD}`"

Channel = Annotated[int | None, Query(ge=0, description="One channel, counted from 0. By default they are mixed.")]
Track = Annotated[
    int | None,
    Query(ge=0, description="One sound track of a video, counted from 0. By default it is what a player would play."),
]
Rate = Annotated[
    int | None,
    Query(ge=1, le=768_000, description="Says that the body is raw 16-bit little-endian mono PCM, at this many hertz."),
]


class Uploads:
    """A FastAPI dependency that gives a route `least` to `most` recordings, which last as long as the request."""

    def __init__(self, most: int, least: int = 1) -> None:
        self.most, self.least = most, least

    async def __call__(
        self, request: Request, channel: Channel = None, track: Track = None, rate: Rate = None
    ) -> AsyncIterator[list[Recording]]:
        # A file's name is only a label: it never reaches the file system.
        recording = partial(Recording, channel=channel, track=track)
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            if rate:
                raise HTTPException(422, "rate describes raw PCM, which is sent as the whole body and not in a form")
            async with request.form(max_files=self.most, max_fields=_MOST_TEXT_FIELDS) as form:
                self._require(len(files := _files(form.multi_items())))
                yield [recording(file.file, title=file.filename or FIELD) for file in files]
        else:
            self._require(1)
            with SpooledTemporaryFile(IN_MEMORY) as spool:
                await _copy_body(request, spool, rate)
                try:
                    yield [recording(cast(BinaryIO, spool), title=FIELD)]
                except Refusal as refusal:
                    # Raw PCM has no header, so without a rate it looks like any other file that is not audio.
                    if not rate and refusal.body["error"].startswith("not audio"):
                        refusal.body["error"] += "; if it is raw PCM, give its rate in the query, as in ?rate=16000"
                    raise

    def _require(self, count: int) -> None:
        if count < self.least:
            raise HTTPException(422, f"this route takes {self.least} files; send each in the multipart field `{FIELD}`")

    def request_body(self) -> dict[str, Any]:
        """The OpenAPI description of the bodies that this accepts."""
        file = {"type": "string", "format": "binary", "description": "An audio or video file."}
        files = {"type": "array", "items": file, "minItems": self.least, "maxItems": self.most}
        form = {"type": "object", "required": [FIELD], "additionalProperties": False}
        form["properties"] = {FIELD: file if self.most == 1 else files}
        if self.least > 1:
            description = f"{self.least} files in the multipart field `{FIELD}`."
            return {"description": description, "required": True, "content": {"multipart/form-data": {"schema": form}}}
        count = "A file" if self.most == 1 else f"Up to {self.most} files"
        return {
            "description": f"{count} in the multipart field `{FIELD}`, or one file or raw PCM as the whole body.",
            "required": True,
            "content": {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": file}},
        }


def _files(fields: list[tuple[str, UploadFile | str]]) -> list[UploadFile]:
    for name, _ in fields:
        if name != FIELD:
            raise HTTPException(422, f"there is no form field {name!r}; put parameters in the query string, and {_HOW}")
    files = [value for _, value in fields if isinstance(value, UploadFile)]
    if not files or len(files) < len(fields):
        raise HTTPException(422, _HOW)
    return files


async def _copy_body(request: Request, file: IO[bytes], rate: int | None) -> None:
    """Raw PCM gets a WAV header, so that it is decoded block by block like any file."""
    if rate:
        with wave.open(file, "wb") as wav:
            wav.setparams((1, 2, rate, 0, "NONE", ""))
            async for chunk in request.stream():
                wav.writeframesraw(chunk)
    else:
        async for chunk in request.stream():
            file.write(chunk)
    if not file.tell():
        raise HTTPException(422, f"the request has no body; {_HOW}")


AudioFiles = Annotated[list[Recording], Depends(Uploads(most=100), scope="function")]


async def _only(recordings: Annotated[list[Recording], Depends(Uploads(most=1), scope="function")]) -> Recording:
    return recordings[0]


Audio = Annotated[Recording, Depends(_only)]
