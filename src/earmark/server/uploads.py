"""A request's body as recordings: files in a multipart form, with any transcript, one plain file, or raw PCM."""

import os
import wave
from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Any, BinaryIO, cast

from fastapi import Depends, HTTPException, Query, Request
from starlette.datastructures import FormData, UploadFile

from earmark.corpus import Recording
from earmark.errors import ListError
from earmark.server.errors import Refusal
from earmark.transcripts import Transcript, file_id, parse_transcript

FIELD, TRANSCRIPT_FIELD = "audio", "segments"
IN_MEMORY = 1 << 20  # A larger upload waits in a temporary file that has no name.

_LARGEST_TRANSCRIPT = 50 * 10**6  # It is parsed in memory, where it takes many times its size.
_MOST_TEXT_FIELDS = 10  # They are read only so that the refusal can name them.
_HOW = f"send the recording as the whole body, or as a file in the multipart field `{FIELD}`"
_TRANSCRIPT_SCHEMA = {"type": "string", "format": "binary", "description": "A .json, .vtt, .srt or .rttm file."}

Channel = Annotated[int | None, Query(ge=0, description="One channel, counted from 0. By default they are mixed.")]
Track = Annotated[
    int | None,
    Query(ge=0, description="One sound track of a video, counted from 0. By default it is what a player would play."),
]
Rate = Annotated[
    int | None,
    Query(ge=1, le=768_000, description="Says that the body is raw 16-bit little-endian mono PCM, at this many hertz."),
]


@dataclass(frozen=True)
class Upload:
    """The recordings of one request, and the file of their transcript if one came. Closing `files` deletes them all."""

    recordings: list[Recording]
    segments: UploadFile | None
    files: ExitStack

    @property
    def size(self) -> int:
        """The bytes that it takes."""
        sizes = [cast(BinaryIO, recording.source).seek(0, os.SEEK_END) for recording in self.recordings]
        return sum(sizes) + ((self.segments and self.segments.size) or 0)

    def kept(self) -> "Upload":
        """The same upload, which now outlives its request. Whoever calls this must close its `files`."""
        return replace(self, files=self.files.pop_all())

    def transcript(self) -> Transcript | None:
        """The recording's transcript, if one came. Parsing a long one takes a while, so call this on a thread."""
        return self.transcript_of(self.recordings[0].name) if self.segments else None

    def transcript_of(self, name: str) -> Transcript:
        """What the transcript says of the recording called `name`, since one RTTM file may cover many."""
        segments = cast(UploadFile, self.segments)
        segments.file.seek(0)
        whole = parse_transcript(segments.file.read(), segments.filename or TRANSCRIPT_FIELD)
        if len({segment.file for segment in whole.segments}) == 1:
            return whole
        if not (own := [segment for segment in whole.segments if segment.file == file_id(name)]):
            raise ListError(f"the transcript has no segments for {file_id(name)!r}; name them after the recording")
        return Transcript(own)


class Uploads:
    """A FastAPI dependency that gives a route an `Upload` of `least` to `most` recordings, for as long as the request.

    With `transcript`, a form may also hold a transcript of its one recording.
    """

    def __init__(self, most: int, least: int = 1, *, transcript: bool = False) -> None:
        self.most, self.least, self.transcript = most, least, transcript

    async def __call__(
        self, request: Request, channel: Channel = None, track: Track = None, rate: Rate = None
    ) -> AsyncIterator[Upload]:
        # A file's name is only a label: it never reaches the file system.
        recording = partial(Recording, channel=channel, track=track)
        with ExitStack() as stack:
            if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                if rate:
                    raise HTTPException(422, "rate describes raw PCM, which is sent as the whole body, not in a form")
                files, segments = self._files(await _form(request, self.most + self.transcript, stack))
                yield Upload([recording(file.file, title=file.filename or FIELD) for file in files], segments, stack)
                return
            self._require(1)
            await _copy_body(request, spool := stack.enter_context(SpooledTemporaryFile(IN_MEMORY)), rate)
            try:
                yield Upload([recording(cast(BinaryIO, spool), title=FIELD)], None, stack)
            except Refusal as refusal:
                # Raw PCM has no header, so without a rate it looks like any other file that is not audio.
                if not rate and refusal.body["error"].startswith("not audio"):
                    refusal.body["error"] += "; if it is raw PCM, give its rate in the query, as in ?rate=16000"
                raise

    def _files(self, form: FormData) -> tuple[list[UploadFile], UploadFile | None]:
        for name in form:
            if name != FIELD and not (self.transcript and name == TRANSCRIPT_FIELD):
                remedy = f"put parameters in the query string, and {_HOW}"
                raise HTTPException(422, f"there is no form field {name!r}; {remedy}")
        files = [value for value in form.getlist(FIELD) if isinstance(value, UploadFile)]
        if len(files) < len(form.getlist(FIELD)) or not files:
            raise HTTPException(422, _HOW)
        self._require(len(files))
        if TRANSCRIPT_FIELD in form and len(files) > 1:
            raise HTTPException(422, "a transcript fits one recording; send each recording with its own")
        return files, _transcript_file(form) if TRANSCRIPT_FIELD in form else None

    def _require(self, count: int) -> None:
        if count < self.least:
            raise HTTPException(422, f"this route takes {self.least} files; send each in the multipart field `{FIELD}`")
        if count > self.most:
            raise HTTPException(400, f"Too many files; send at most {self.most} in the field `{FIELD}`")

    def request_body(self) -> dict[str, Any]:
        """The OpenAPI description of the bodies that this accepts."""
        file = {"type": "string", "format": "binary", "description": "An audio or video file."}
        files = {"type": "array", "items": file, "minItems": self.least, "maxItems": self.most}
        properties = {FIELD: file if self.most == 1 else files}
        form = {"type": "object", "required": [FIELD], "additionalProperties": False, "properties": properties}
        content: dict[str, Any] = {"multipart/form-data": {"schema": form}}
        if self.least > 1:
            description = f"{self.least} files in the multipart field `{FIELD}`."
        else:
            count = "A file" if self.most == 1 else f"Up to {self.most} files"
            description = f"{count} in the multipart field `{FIELD}`, or one file or raw PCM as the whole body."
            content["application/octet-stream"] = {"schema": file}
        if self.transcript:
            properties[TRANSCRIPT_FIELD] = _TRANSCRIPT_SCHEMA
            description += f" A transcript of one recording goes in the field `{TRANSCRIPT_FIELD}`."
        return {"description": description, "required": True, "content": content}


class TranscriptUploads:
    """A FastAPI dependency that gives a route an `Upload` of a transcript alone."""

    async def __call__(self, request: Request) -> AsyncIterator[Upload]:
        with ExitStack() as stack:
            form = await _form(request, 1, stack)
            for name in form.keys() - {TRANSCRIPT_FIELD}:
                raise HTTPException(422, f"there is no form field {name!r}; send a transcript in `{TRANSCRIPT_FIELD}`")
            yield Upload([], _transcript_file(form), stack)

    def request_body(self) -> dict[str, Any]:
        """The OpenAPI description of the body that this accepts."""
        form = {"type": "object", "required": [TRANSCRIPT_FIELD], "additionalProperties": False}
        content = {"multipart/form-data": {"schema": form | {"properties": {TRANSCRIPT_FIELD: _TRANSCRIPT_SCHEMA}}}}
        description = f"A transcript in the multipart field `{TRANSCRIPT_FIELD}`."
        return {"description": description, "required": True, "content": content}


async def _form(request: Request, most_files: int, stack: ExitStack) -> FormData:
    """The request's form, whose files `stack` will close."""
    form = await request.form(max_files=most_files, max_fields=_MOST_TEXT_FIELDS)
    for _, value in form.multi_items():
        if isinstance(value, UploadFile):
            stack.enter_context(value.file)
    return form


def _transcript_file(form: FormData) -> UploadFile:
    if len(form.getlist(TRANSCRIPT_FIELD)) != 1 or not isinstance(file := form[TRANSCRIPT_FIELD], UploadFile):
        raise HTTPException(422, f"send the transcript as one file in the multipart field `{TRANSCRIPT_FIELD}`")
    if (file.size or 0) > _LARGEST_TRANSCRIPT:
        limit = _LARGEST_TRANSCRIPT // 10**6
        raise HTTPException(413, f"the transcript is over the limit of {limit} MB; send it as WebVTT or SRT")
    return file


async def _copy_body(request: Request, file: IO[bytes], rate: int | None) -> None:
    """Raw PCM gets a WAV header, so that it is decoded block by block like any file."""
    if rate:
        with wave.open(file, "wb") as wav:
            wav.setparams((1, 2, rate, 0, "NONE", ""))
            head = b""
            async for chunk in request.stream():
                head += chunk[: 12 - len(head)]
                if (head[:4], head[8:]) == (b"RIFF", b"WAVE"):
                    raise HTTPException(422, "rate describes raw PCM, and this is a WAV file; leave out rate")
                wav.writeframesraw(chunk)
    else:
        async for chunk in request.stream():
            file.write(chunk)
    if not file.tell():
        raise HTTPException(422, f"the request has no body; {_HOW}")


AudioFiles = Annotated[Upload, Depends(Uploads(most=100, transcript=True), scope="function")]
TranscriptFile = Annotated[Upload, Depends(TranscriptUploads(), scope="function")]
Transcribed = Annotated[Upload, Depends(Uploads(most=1, transcript=True), scope="function")]


async def _only(upload: Annotated[Upload, Depends(Uploads(most=1), scope="function")]) -> Recording:
    return upload.recordings[0]


Audio = Annotated[Recording, Depends(_only)]
