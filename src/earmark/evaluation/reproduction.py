"""What reproducing either paper needs: a corpus's two halves, checkpoints to resume from, and a report."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import earmark
from earmark.arrays import Array, Arrays, pack, unpack
from earmark.corpus import Recording, recordings
from earmark.errors import AudioError, ListError, UsageError

Speakers = list[list[Recording]]


@dataclass(frozen=True)
class Split:
    """A corpus divided into each speaker's recordings to enrol and to test. `note` says how they were chosen."""

    enroll: Speakers
    test: Speakers
    note: str

    @property
    def recordings(self) -> list[Recording]:
        """All the recordings of both halves."""
        return [recording for speaker in self.enroll + self.test for recording in speaker]


def listed(corpus: Path) -> Split | None:
    """The split that the folder's ``enroll.csv`` and ``test.csv`` give, if it has them."""
    if not (corpus / "enroll.csv").exists():
        return None
    enroll: dict[str | None, list[Recording]] = {}
    for recording in recordings([corpus / "enroll.csv"], labelled=True):
        enroll.setdefault(recording.speaker, []).append(recording)
    test: dict[str | None, list[Recording]] = {speaker: [] for speaker in enroll}
    for recording in recordings([corpus / "test.csv"], labelled=True):
        if recording.speaker not in test:
            raise ListError(f"{corpus / 'test.csv'}: {recording.speaker} is not in enroll.csv; add or remove them")
        test[recording.speaker].append(recording)
    return Split(list(enroll.values()), list(test.values()), "divided as in its enroll.csv and test.csv")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(f"{folder}: cannot be written ({error.strerror}); choose another --out") from None


class Checkpoints:
    """Results kept in `out`, so that an interrupted run goes on where it stopped.

    They are filed under a digest of the audio, its labels, the `settings` and earmark's own code,
    so a run that differs in any of these starts afresh.
    """

    def __init__(self, out: Path, audio: Iterable[Recording], settings: object = None) -> None:
        digest = hashlib.sha256(repr(settings).encode())
        for path in sorted(Path(earmark.__file__).parent.rglob("*.py")):
            digest.update(path.read_bytes())
        for recording in audio:
            digest.update(repr(replace(recording, source="")).encode())
            try:
                with Path(str(recording.source)).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise AudioError(f"{recording.name}: cannot be read ({error.strerror}); check the path") from None
        self.folder = out / "steps" / digest.hexdigest()[:16]
        with _writing(self.folder):  # A folder that cannot be written fails now, not after the first step.
            pass

    def __call__(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        """The saved result called `name`, which `compute` makes first if there is none."""
        path = self.folder / f"{name}.npz"
        if not path.exists():
            data, unfinished = pack(compute()), path.with_suffix(".part")
            with _writing(self.folder):
                unfinished.write_bytes(data)
                unfinished.replace(path)
        return unpack(path.read_bytes())


@dataclass(frozen=True)
class Table:
    """A table of error rates in %, with a label for each row. NaN is a value that is not known."""

    title: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[float] | Array]

    def markdown(self) -> str:
        """The table under its title, in Markdown with aligned columns."""
        cells = [["", *self.columns]]
        cells += [[label, *("" if np.isnan(v) else f"{v:.2f}" for v in row)] for label, row in self.rows.items()]
        first, *widths = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
        cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
        lines = (" | ".join([label.ljust(first), *map(str.rjust, rest, widths)]) for label, *rest in cells)
        return "\n".join([f"## {self.title}\n", *(f"| {line} |" for line in lines)])


@dataclass(frozen=True)
class Figure:
    """A plot of error rates in % against `ticks`, ours beside the paper's, saved as `name`.png.

    A curve has the same colour in both panels. One whose label is in `dashed` takes the next curve's.
    """

    name: str
    title: str
    axis: str
    ticks: Sequence[object]
    ours: Mapping[str, Sequence[float] | Array]
    paper: Mapping[str, Sequence[float] | Array]
    dashed: Sequence[str] = ()

    def save(self, out: Path) -> None:
        """Draw the figure into the folder `out`."""
        from matplotlib.figure import Figure as Canvas

        canvas = Canvas(figsize=(10, 4.5), layout="constrained")
        canvas.suptitle(self.title)
        panels = canvas.subplots(1, 2, sharex=True, sharey=True)
        solid = 0
        for label in self.ours:
            style = "--" if label in self.dashed else "o-"
            for panel, curves in zip(panels, (self.ours, self.paper), strict=True):
                if label in curves:
                    panel.plot(curves[label], style, color=f"C{solid}", label=label)
            solid += label not in self.dashed
        for panel, title in zip(panels, ("earmark, on this corpus", "The paper, on its corpus"), strict=True):
            panel.set(title=title, xlabel=self.axis)
            panel.set_xticks(range(len(self.ticks)), map(str, self.ticks))
            panel.grid(alpha=0.3)
        panels[0].set_ylabel("Identification error (%)")
        canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        canvas.savefig(out / f"{self.name}.png", dpi=130)


@dataclass(frozen=True)
class Report:
    """The result of a reproduction: notes on how it was run, and the paper's tables and figures."""

    title: str
    notes: Sequence[str]
    tables: Sequence[Table]
    figures: Sequence[Figure]

    def markdown(self) -> str:
        """The text of ``report.md``."""
        notes = "\n".join(f"- {note}" for note in self.notes)
        tables = (table.markdown() for table in self.tables)
        figures = (f"![{figure.title}]({figure.name}.png)" for figure in self.figures)
        return "\n\n".join([f"# {self.title}", notes, *tables, *figures]) + "\n"

    def save(self, out: Path) -> None:
        """Write ``report.md`` and the figures."""
        with _writing(out):
            (out / "report.md").write_text(self.markdown(), "utf-8")
            for figure in self.figures:
                figure.save(out)
