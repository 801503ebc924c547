"""Measured figures, as a Markdown page and a plot."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    """`ours` and `theirs` are costs, so lower is better.

    The target is to be `least` times as fast as `against`, or to cost `most` times as much (or `most` units, alone).
    """

    work: str
    ours: float
    unit: str
    against: str = ""
    theirs: float | None = None
    least: float | None = None
    most: float | None = None
    note: str = ""

    def cells(self) -> list[str]:
        measure, ratio, other, target = self.ours, "", "", ""
        if self.theirs is not None:
            measure = self.ours / self.theirs if self.most else self.theirs / self.ours
            ratio = f"{_number(measure)}× {'the cost' if self.most else 'as fast'}"
            other = f"{self.against}: {_number(self.theirs)}"
        if self.least:
            target = f"≥ {self.least:g}: {'met' if measure >= self.least else '**missed**'}"
        if self.most:
            target = f"≤ {self.most:g}: {'met' if measure <= self.most else '**missed**'}"
        return [self.work, f"{_number(self.ours)} {self.unit}", other, ratio, target, self.note]


@dataclass(frozen=True)
class Timing:
    """Seconds through each interface that offers the work."""

    work: str
    size: str
    api: float | None
    command_line: float | None
    http: float | None

    def cells(self) -> list[str]:
        times = self.api, self.command_line, self.http
        return [self.work, self.size, *("" if seconds is None else _number(1000 * seconds) for seconds in times)]


HEADINGS = {
    Figure: ["Work", "earmark", "Beside", "Ratio", "Target", "Note"],
    Timing: ["Work", "Input", "API, ms", "Command line, ms", "HTTP, ms"],
}


def row_of(fields: dict) -> Figure | Timing:
    return (Timing if "api" in fields else Figure)(**fields)


def markdown(rows: list[Figure | Timing]) -> str:
    tables = []
    for kind, headings in HEADINGS.items():
        if lines := [row.cells() for row in rows if isinstance(row, kind)]:
            lines = [headings, ["---"] * len(headings), *lines]
            tables.append("".join(f"| {' | '.join(cells)} |\n" for cells in lines))
    return "\n".join(tables)


def plot(rows: list[Figure | Timing], path: Path) -> None:
    from matplotlib.figure import Figure as Canvas

    shown = [row for row in rows if isinstance(row, Figure) and row.theirs and not row.most][::-1]
    if not shown:
        return
    canvas = Canvas(figsize=(10, 1.2 + 0.3 * len(shown)), layout="constrained")
    axes, ratios = canvas.subplots(), [row.theirs / row.ours for row in shown]
    axes.barh([f"{row.work} · {row.against}" for row in shown], [r - 1 for r in ratios], left=1, color="#8fb8de")
    for n, (row, ratio) in enumerate(zip(shown, ratios, strict=True)):
        axes.text(1.08 * max(ratio, row.least or 1), n, f"{_number(ratio)}×", va="center", fontsize=9)
    if targets := [(row.least, n) for n, row in enumerate(shown) if row.least]:
        axes.scatter(*zip(*targets, strict=True), marker="|", s=160, color="#b3261e", label="target", zorder=3)
        axes.legend(loc="lower right", frameon=False)
    axes.set(xscale="log", xlabel="times as fast", xlim=(min(1, *ratios) / 1.5, max(ratios) * 3))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    canvas.savefig(path, dpi=110)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
