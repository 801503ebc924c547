"""Alignments as Praat TextGrids."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise
from pathlib import Path

from earmark.audio import Sound
from earmark.corpus import Recording
from earmark.errors import AudioError, UsageError
from earmark.features import ENERGY_FRONT_END, FRAME_RATE
from earmark.hmm.aligner import Aligner
from earmark.hmm.phones import phones
from earmark.parallel import Pool

Interval = tuple[float, float, str]

_EDGE = 0.0075  # seconds from a frame's start to midway between its centre and the one before


def intervals(aligner: Aligner, recording: Recording) -> list[Interval]:
    """Initials, finals and silences that tile the recording, in seconds from the start of its file."""
    origin = end = recording.start or 0.0

    def blocks() -> Iterator[Sound]:
        nonlocal end
        for block in recording.blocks():
            end += block.seconds
            yield block

    onsets = {origin: ""}
    for clip, states in aligner.align(ENERGY_FRONT_END.clips(blocks()), recording.text, recording.gender):
        for frame, label in [*phones(states), (len(states), "")]:
            onsets[origin + clip.start + (frame / FRAME_RATE + _EDGE if frame else 0)] = label
    merged: list[tuple[float, str]] = []
    for label, run in groupby(onsets.items(), lambda onset: onset[1]):
        merged += islice(run, None if label else 1)
    return [(start, stop, label) for (start, label), (stop, _) in pairwise([*merged, (end, "")])]


def textgrid(tier: Sequence[Interval]) -> str:
    """The text of a TextGrid in Praat's long format, with the one tier `phones`."""

    def span(start: float, end: float, indent: int) -> list[str]:
        return [f"{' ' * indent}xmin = {start:.6f}", f"{' ' * indent}xmax = {end:.6f}"]

    whole = tier[0][0], tier[-1][1]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span(*whole, 0)]
    lines += ["tiers? <exists>", "size = 1", "item []:", "    item [1]:"]
    lines += ['        class = "IntervalTier"', '        name = "phones"', *span(*whole, 8)]
    lines.append(f"        intervals: size = {len(tier)}")
    for number, (start, end, label) in enumerate(tier, 1):
        lines += [f"        intervals [{number}]:", *span(start, end, 12), f'            text = "{label}"']
    return "\n".join(lines) + "\n"


def file_names(recordings: Sequence[Recording]) -> list[str]:
    """A different file name for each recording, such as `00.TextGrid` for 00.wav.

    Namesakes from several folders take the folder's name as a prefix, and any others that clash take a number.
    """
    paths = [Path(recording.name) for recording in recordings]
    folders = Counter(stem for _, stem in {(path.parent, path.stem.casefold()) for path in paths})
    names: dict[str, str] = {}  # by their lower case, as some file systems ignore the difference
    tried: Counter[str] = Counter()
    for path in paths:
        stem = path.stem if folders[path.stem.casefold()] == 1 else f"{path.parent.name}_{path.stem}".lstrip("_")
        name = stem
        while name.casefold() in names:
            tried[stem] += 1
            name = f"{stem}_{tried[stem] + 1}"
        names[name.casefold()] = name
    return [f"{name}.TextGrid" for name in names.values()]


def export(recordings: Sequence[Recording], out: Path, pool: Pool) -> Iterator[Path | AudioError]:
    """Align each recording and write its TextGrid in `out`. Yields each file, or the reason why there is none."""
    for name, grid in zip(file_names(recordings), pool.map(_attempt, recordings, "Aligning"), strict=True):
        if isinstance(grid, AudioError):
            yield grid
            continue
        try:
            out.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(grid, "utf-8")
        except OSError as error:
            raise UsageError(f"{out / name}: cannot be written ({error.strerror}); choose another --out") from None
        yield out / name


def _attempt(recording: Recording) -> str | AudioError:
    try:
        return textgrid(intervals(Aligner.shipped(), recording))
    except AudioError as error:
        return type(error)(f"{recording.name}: {error}")
