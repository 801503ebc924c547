"""A transcript from a file of any kind."""

import os
from dataclasses import replace
from pathlib import Path, PurePath

from earmark.corpus.lists import as_text, plain_spaces, read_bytes
from earmark.corpus.recording import printable
from earmark.errors import ListError
from earmark.transcripts.rttm import parse_rttm
from earmark.transcripts.subtitles import parse_subtitles
from earmark.transcripts.transcript import Segment, Transcript
from earmark.transcripts.whisper import parse_json

SUFFIXES = ".rttm", ".srt", ".vtt", ".json"


def parse_transcript(data: bytes, name: str) -> Transcript:
    """The transcript in a file's bytes. The ending of its `name` tells the format. Raises `ListError`."""
    path = PurePath(name)
    suffix = _suffix(path)
    if suffix == ".json":
        transcript = parse_json(data, path)
    else:
        # Files that were joined keep their byte-order marks.
        lines = [line.lstrip("\ufeff") for line in as_text(data, path).split("\n")]
        parsed = parse_rttm(lines, path) if suffix == ".rttm" else parse_subtitles(lines, path, vtt=suffix == ".vtt")
        transcript = Transcript(list(parsed))
    if not transcript.segments:
        raise ListError(f"{printable(name)}: there are no segments in it; check that it is {suffix[1:].upper()}")
    segments = [replace(each, label=plain_spaces(each.label)) if each.label else each for each in transcript.segments]
    return replace(transcript, segments=segments)


def read_transcript(path: str | os.PathLike[str]) -> Transcript:
    """The transcript in an RTTM, SRT, WebVTT or JSON file."""
    _suffix(PurePath(path))  # a recording that is given by mistake is not read into memory
    return parse_transcript(read_bytes(Path(path)), os.fspath(path))


def read_segments(path: str | os.PathLike[str]) -> list[Segment]:
    """The segments of an RTTM, SRT, WebVTT or JSON file, in its order."""
    return read_transcript(path).segments


def _suffix(path: PurePath) -> str:
    if path.suffix.lower() not in SUFFIXES:
        name = printable(str(path))
        raise ListError(f"{name}: not a kind of transcript that can be read; give an .rttm, .srt, .vtt or .json file")
    return path.suffix.lower()
