"""Parameters that several routes take."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import File, Path, Query, Request, Response, UploadFile
from fastapi.routing import APIRoute

from earmark.corpus import Recording

MOST_FIELDS = 10  # of text in a form, which no route reads

Audio = Annotated[UploadFile, File(description="An audio or video file.")]
Name = Annotated[str, Path(description="A speaker's name, percent-encoded.")]
FalseAccept = Annotated[float, Query(description="The share of strangers' clips that may get a name.")]
Channel = Annotated[int | None, Query(description="One channel, counted from 0. Default: a mix.")]


class AudioRoute(APIRoute):
    """For an endpoint that needs only `audio`.

    FastAPI spends as long on absent parameters as on all the rest of a request, so one that has none goes straight in.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        checking = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if request.scope["query_string"]:
                return await checking(request)
            async with request.form(max_files=1, max_fields=MOST_FIELDS) as form:
                audio = form.get("audio", "")
                return await (checking(request) if isinstance(audio, str) else self.endpoint(audio))

        return handle


def recording_of(audio: UploadFile, channel: int | None) -> Recording:
    """The file's name is only a label: it never reaches the file system."""
    return Recording(audio.file, channel=channel, title=audio.filename or "audio")
