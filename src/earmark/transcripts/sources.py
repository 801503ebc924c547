"""Which transcript belongs to which recording."""

from collections.abc import Iterable
from pathlib import Path, PurePath

from earmark.corpus import Recording
from earmark.errors import AudioError, ListError, UsageError
from earmark.transcripts.reading import SUFFIXES, read_transcript
from earmark.transcripts.transcript import Transcript


def file_id(path: str) -> str:
    """A recording's name in RTTM: that of its file, without the ending or spaces."""
    return "_".join(PurePath(path).stem.split()) or "_"


def require_distinct(paths: Iterable[str], remedy: str) -> None:
    """Raise `UsageError` if two different recordings have one `file_id`."""
    first: dict[str, str] = {}
    for path in paths:
        if (other := first.setdefault(file_id(path), path)) != path:
            raise UsageError(f"{other} and {path} would both be called {file_id(path)!r}; {remedy}")


class TranscriptSource:
    """The transcripts of some recordings: one file, or a folder with a file named after each recording.

    Of several files with one name in a folder, the first in the order of `SUFFIXES` is used, unless `prefer_json`.
    """

    def __init__(self, path: Path, recordings: Iterable[Recording], *, prefer_json: bool = False) -> None:
        names = list(dict.fromkeys(recording.name for recording in recordings))
        require_distinct(names, "segments are found by that name, so run them apart")
        self._path, self._many = path, len(names) > 1
        self._transcripts: dict[str | None, Transcript] = {}
        self._files: dict[str, Path] = {}
        if path.is_dir():
            order = (".json", *SUFFIXES) if prefer_json else SUFFIXES
            found = [file for file in sorted(path.iterdir()) if file.suffix.lower() in order]
            for file in sorted(found, key=lambda file: order.index(file.suffix.lower())):
                self._files.setdefault(file_id(file.name), file)
            # whisper.cpp calls its file call.wav.json.
            for name in names:
                if file_id(name) not in self._files and (longer := self._files.get(file_id(f"{name}.json"))):
                    self._files[file_id(name)] = longer
            return
        whole = read_transcript(path)
        for segment in whole.segments:
            self._transcripts.setdefault(segment.file, Transcript([], whole.document)).segments.append(segment)
        if self._many and None in self._transcripts:
            raise ListError(f"{path}: a transcript fits one recording; give a folder with a file named after each")

    def of(self, recording: Recording) -> Transcript:
        """A recording's transcript. If it has none this raises `AudioError`, so that a batch goes on."""
        wanted = file_id(recording.name)
        if wanted in self._files:
            try:
                return TranscriptSource(self._files[wanted], [recording]).of(recording)
            except ListError as error:
                raise AudioError(str(error)) from None
        if len(self._transcripts) == 1 and not self._many:
            return next(iter(self._transcripts.values()))
        if wanted not in self._transcripts:
            raise AudioError(f"{self._path} has no segments for {wanted!r}; name them after the recording")
        return self._transcripts[wanted]
