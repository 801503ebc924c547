"""`evaluate --report`: one HTML page that loads nothing else."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from earmark.arrays import Array
from earmark.corpus.recording import printable
from earmark.evaluation import measures
from earmark.evaluation.trials import TOP, Outcome
from earmark.explain import rendering
from earmark.explain.rendering import COLOURS, GREY
from earmark.methods import CLASSIFIERS

_DET_TICKS = np.array([0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 95])  # in %


class _Method:
    """One outcome's figures."""

    def __init__(self, outcome: Outcome, colour: str) -> None:
        self.name, self.colour, self.rows, self.trials = outcome.method, colour, outcome.rows(), outcome.trials
        groups = {name: [t for t in trials if not t.stranger] for name, trials in outcome.by_condition().items()}
        self.errors = {name: measures.error_interval(trials) for name, trials in groups.items() if trials}
        self.enrolled = [trial for trial in self.trials if not trial.stranger]
        self.confusions = measures.confusions(self.enrolled)

    @property
    def det(self) -> tuple[Array, Array]:
        # A paper's method has scores whose level differs from one clip to the next.
        return measures.det_curve(self.trials, by_probability=self.name in CLASSIFIERS)

    @property
    def equal_error_rate(self) -> float:
        return measures.equal_error_rate(*self.det)


def page(outcomes: Sequence[Outcome], false_accept: float, settings: Mapping[str, object]) -> str:
    """`settings` are listed at the top, unless None."""
    methods = [_Method(outcome, COLOURS[n % len(COLOURS)]) for n, outcome in enumerate(outcomes)]
    first, enrolled = outcomes[0], methods[0].enrolled
    charts = {}
    if enrolled:
        charts = {"errors": _errors(methods), "top_k": _top_k(methods, min(TOP, first.speakers))}
        if first.has_strangers:
            charts |= {"det": _det(methods), "calibration": _calibration(methods)}
    return rendering.page(
        "evaluation.html",
        settings={key: printable(str(value)) for key, value in settings.items() if value is not None},
        speakers=first.speakers,
        clips=len(enrolled),
        strangers=len(first.trials) - len(enrolled),
        refused=sum(not trial.ranking for trial in enrolled),
        failures=first.failures,
        false_accept=false_accept,
        resamples=measures.RESAMPLES,
        methods=methods,
        conditions=list(methods[0].errors),
        charts=charts,
    )


def _errors(methods: Sequence[_Method]) -> bytes:
    conditions = list(methods[0].errors)
    figure, panel = _chart("Error (%)", "", min(1.2 + len(conditions) * (0.2 + 0.16 * len(methods)), 30))
    for n, method in enumerate(methods):
        rate, low, high = 100 * np.transpose(list(method.errors.values()))
        places = np.arange(len(conditions)) + 0.7 * ((n + 0.5) / len(methods) - 0.5)
        panel.hlines(places, low, high, color=method.colour)
        panel.plot(rate, places, "o", color=method.colour, label=method.name, clip_on=False)
    panel.set_yticks(range(len(conditions)), map(rendering.short, conditions))
    for label in (labels := panel.get_yticklabels()):
        rendering.plain(label)
    panel.set_yticklabels([label.get_text() for label in labels])
    panel.set(ylim=(len(conditions) - 0.5, -0.5), xlim=(0, max(1, panel.get_xlim()[1])))
    return _finish(figure)


def _top_k(methods: Sequence[_Method], most: int) -> bytes:
    figure, panel = _chart("k", "Speaker among the best k (%)", 3.5)
    for method in methods:
        shares = 100 * np.array(measures.top_k(method.enrolled, most))
        panel.plot(range(1, most + 1), shares, "o-", color=method.colour, label=method.name, clip_on=False)
    panel.set(xticks=range(1, most + 1), ylim=(min(99, panel.get_ylim()[0]), 100))
    return _finish(figure)


def _det(methods: Sequence[_Method]) -> bytes:
    """On normal-deviate axes. Rates beyond their ends, such as zero, are drawn at the edge."""
    figure, panel = _chart("Strangers named (%)", "Enrolled speakers missed or misnamed (%)", 5.5)
    ticks = ndtri(_DET_TICKS / 100)

    def deviates(rates: object) -> Array:
        return np.asarray(np.clip(ndtri(rates), ticks[0], ticks[-1]))

    panel.axline((0, 0), slope=1, color=GREY, linestyle=":", linewidth=1)
    for method in methods:
        row = method.rows[-1]
        used = row["strangers_named"] / row["strangers"], (row["missed"] + row["misnamed"]) / row["trials"]
        panel.plot(*deviates(method.det), color=method.colour, label=method.name, clip_on=False, zorder=3)
        panel.plot(*deviates(used), "o", color=method.colour, clip_on=False, zorder=3)
    for axis in panel.xaxis, panel.yaxis:
        axis.set_ticks(ticks, [f"{tick:g}" for tick in _DET_TICKS])
    panel.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]])
    return _finish(figure)


def _calibration(methods: Sequence[_Method]) -> bytes:
    figure, panel = _chart("Probability given to the best candidate", "Share that were right", 4.5)
    panel.axline((0, 0), slope=1, color=GREY, linestyle=":", linewidth=1)
    for method in methods:
        stated, observed, clips = measures.reliability(method.trials)
        panel.plot(stated, observed, color=method.colour, label=method.name)
        panel.scatter(stated, observed, 10 + 300 * clips / clips.sum(), method.colour, clip_on=False)
    panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return _finish(figure)


def _chart(across: str, up: str, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7.5, height), layout="constrained")
    panel = rendering.tidy(figure.subplots())
    panel.set(xlabel=across, ylabel=up)
    return figure, panel


def _finish(figure: Figure) -> bytes:
    figure.legend(loc="outside right upper", frameon=False)
    return rendering.png(figure)
