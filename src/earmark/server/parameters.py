"""Parameters that several routes take."""

from typing import Annotated

from fastapi import File, Path, Query, UploadFile

from earmark.corpus import Recording

Audio = Annotated[UploadFile, File(description="An audio or video file.")]
Name = Annotated[str, Path(description="A speaker's name, percent-encoded.")]
FalseAccept = Annotated[float, Query(description="The share of strangers' clips that may get a name.")]
Channel = Annotated[int | None, Query(description="One channel, counted from 0. Default: a mix.")]


def recording_of(audio: UploadFile, channel: int | None) -> Recording:
    """The file's name is only a label: it never reaches the file system."""
    return Recording(audio.file, channel=channel, title=audio.filename or "audio")
