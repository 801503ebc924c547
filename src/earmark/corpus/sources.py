"""Expand what a user names into recordings."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from earmark.audio import AudioInput, channel_count, drained
from earmark.corpus.kaldi import read_kaldi
from earmark.corpus.lists import read_csv
from earmark.corpus.recording import Recording, means_stranger, printable, speaker_name
from earmark.errors import AudioError, ListError, UsageError

# Only folders are searched by extension: a file named outright is judged by its content.
_AUDIO_SUFFIXES = frozenset(
    ".3g2 .3gp .3gpp .aac .ac3 .aif .aifc .aiff .al .amr .ape .asf .au .avi .awb .bwf .caf .dss .eac3 .flac "  # noqa: SIM905
    ".flv .g722 .gsm .m2ts .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts .mxf .oga .ogg "
    ".ogv .opus .rf64 .shn .sln .snd .sph .spx .ts .tta .ul .voc .w64 .wav .wave .weba .webm .wma .wmv "
    ".wv".split()
)
_WORKBOOK_SUFFIXES = ".xlsx", ".xls", ".ods", ".numbers"
_JUNK_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def recordings(
    sources: Iterable[AudioInput | Recording],
    *,
    speaker: str | None = None,
    channel: int | Literal["each"] | None = None,
    track: int | None = None,
    labelled: bool = False,
    strangers: bool = False,
) -> list[Recording]:
    """The recordings in files, folders, CSV lists, Kaldi data directories and ``-``, in order.

    `speaker` names everything found, and is refused for a list that names someone else.
    `channel` and `track` apply to each recording that has none of its own.
    `labelled` insists on a speaker for each recording, and leaves out the rows of a list that name nobody, such as
    those marked ``unknown``; `strangers` keeps them, as a test list needs. Bad audio raises nothing until it is read.
    """
    if channel not in (None, "each") and not (isinstance(channel, int) and channel >= 0):
        raise UsageError(f"the channel is {channel!r}; give a channel's number, or 'each'")
    if track is not None and not (isinstance(track, int) and track >= 0):
        raise UsageError(f"the track is {track!r}; give a sound track's number, counted from 0")
    speaker = None if speaker is None else speaker_name(speaker)
    named_only = labelled and not strangers and not means_stranger(speaker or "")
    found = []
    for source in sources:
        for recording in _expand(source, speaker, labelled and speaker is None, named_only):
            if track is not None and recording.track is None:
                recording = replace(recording, track=track)
            found += _channels(_named(recording, speaker, labelled), channel)
    return found


def given_recordings(
    sources: AudioInput | Recording | Iterable[AudioInput | Recording],
    *,
    speaker: str | None = None,
    channel: int | Literal["each"] | None = None,
    track: int | None = None,
    labelled: bool = False,
) -> list[Recording]:
    """`recordings` for what a Python caller passes, which is one source or several."""
    match sources:
        case tuple((Real(), _)):  # SciPy and Gradio give this order.
            raise UsageError("the rate comes second; give (samples, rate)")
        case tuple((bytes() | bytearray(), Real())):
            raise UsageError("bytes do not say what type their samples have; give (np.frombuffer(pcm, np.int16), rate)")
    pair = isinstance(sources, tuple) and len(sources) == 2 and isinstance(sources[1], Real)
    single = pair or isinstance(sources, str | bytes) or hasattr(sources, "read") or hasattr(sources, "shape")
    listed: list[Any] = list(sources) if isinstance(sources, Iterable) and not single else [sources]
    if not listed:
        raise UsageError("no recordings were given")
    for source in listed:
        if not isinstance(source, str | os.PathLike | bytes | tuple | Recording) and not hasattr(source, "read"):
            raise UsageError(f"give a path, a binary file, or (samples, rate); not {type(source).__name__} alone")
    return recordings(listed, speaker=speaker, channel=channel, track=track, labelled=labelled)


def one_recording(source: AudioInput | Recording, *, channel: int | None = None, track: int | None = None) -> Recording:
    """The recording in a source that must hold exactly one."""
    recording, *more = given_recordings(source, channel=channel, track=track)
    if more:
        named = printable(os.fspath(source)) + " holds" if isinstance(source, str | os.PathLike) else "that is"
        raise UsageError(f"{named} {1 + len(more)} recordings, and this takes one; name a single file")
    return recording


def _expand(source: AudioInput | Recording, speaker: str | None, labelled: bool, named_only: bool) -> list[Recording]:
    if isinstance(source, Recording):
        return [source]
    if not isinstance(source, str | os.PathLike):
        return [Recording(source)]
    if os.fspath(source) == "-":
        return [Recording(sys.stdin.buffer, title="-")]
    path = Path(source)
    if _is(stat.S_ISDIR, source):
        kaldi = _is(stat.S_ISREG, path / "wav.scp")
        found = read_kaldi(path, labelled=labelled) if kaldi else _folder(path, speaker)
    elif path.name == "wav.scp" and _is(stat.S_ISREG, path):
        found = read_kaldi(path.parent, labelled=labelled)
    elif path.suffix.lower() in (".csv", ".tsv"):
        found = read_csv(path, labelled=labelled, named_only=named_only)
    elif path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise ListError(f"{printable(str(path))}: a workbook cannot be read; save its sheet as CSV in UTF-8")
    else:
        return [Recording(source)]
    if not found:
        raise ListError(f"{printable(str(path))}: there are no recordings in it; check the path")
    return found


def _is(kind: Callable[[int], bool], path: str | os.PathLike[str]) -> bool:
    """Unlike `Path.is_dir` and its kin this never raises, so a bad path fails later, alone."""
    try:
        return bool(os.fspath(path)) and kind(Path(path).stat().st_mode)
    except (OSError, ValueError):
        return False


def _folder(root: Path, speaker: str | None) -> list[Recording]:
    found = []
    for path in _audio_files(root, frozenset()):
        folders = path.relative_to(root).parts[:-1]
        name, chapters = (folders[0], folders[1:]) if folders and not speaker else (speaker, folders)
        found.append(Recording(path, name, session=printable("/".join(chapters)) or None))
    return found


def _audio_files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise ListError(f"{printable(str(folder))}: {error.strerror}; make the folder readable") from None
    for path in entries:
        if path.name.startswith(".") or path.name in _JUNK_FOLDERS:
            continue
        if _is(stat.S_ISDIR, path):
            yield from _audio_files(path, above | {real})
        elif path.suffix.lower() in _AUDIO_SUFFIXES:
            yield path


def _named(recording: Recording, speaker: str | None, labelled: bool) -> Recording:
    try:
        name = speaker if recording.speaker is None else speaker_name(recording.speaker)
    except UsageError as error:
        raise UsageError(f"{recording.name}: {error}") from None
    if speaker is not None and name != speaker:
        raise UsageError(
            f"{recording.name} is listed as {name!r}, not {speaker!r}; drop --speaker, or correct the list"
        )
    if labelled and name is None:
        if isinstance(recording.source, str | os.PathLike) and not os.path.lexists(recording.source):
            raise UsageError(
                f"{recording.name}: no such file or folder; check the path, or put --speaker before a person's name"
            )
        raise UsageError(
            f"{recording.name} has no speaker; give --speaker NAME, a folder with one subfolder "
            "for each speaker, or a list with a 'speaker' column"
        )
    return recording if name == recording.speaker else replace(recording, speaker=name)


def _channels(recording: Recording, channel: int | Literal["each"] | None) -> list[Recording]:
    if channel is None or recording.channel is not None:
        return [recording]
    if channel != "each":
        return [replace(recording, channel=channel)]
    # A stream has one position and a pipe one reading, so the channels share a copy.
    if (source := drained(recording.source)) is not recording.source:
        recording = replace(recording, source=source, title=recording.name)
    try:
        return [replace(recording, channel=index) for index in range(channel_count(source, recording.track))]
    except AudioError:
        return [recording]  # it fails again, alone, when read
