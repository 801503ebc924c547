"""Suh and Kim's Figure 1: waveform, acoustic classes, weights, and scores accumulating without and with them."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from earmark.arrays import Array
from earmark.backend import FALSE_ACCEPT
from earmark.explain.reasons import Reasons
from earmark.explain.rendering import COLOURS, GREY, plain, short, tidy

# Sizes are in inches and points. The figure is narrow so that its text can be read at the width of a phone.
_WIDTH, _DOTS_PER_INCH, _TEXT = 4.4, 240, 11
_HEIGHTS = {"waveform": 0.6, "classes": 0.8, "weights": 0.8, "unweighted": 1.3, "weighted": 1.9, "experts": 1.3}
_LINE_LENGTH = 40  # characters of the heading


def draw(explanation: Reasons) -> Figure:
    """The figure. Panels that a method has nothing for are left out."""
    curves, match = explanation.curves, explanation.match
    weighs = bool((np.abs(curves.weights - 1) > 1e-6).any())
    wanted = {"classes": (curves.classes > 0).any(), "weights": weighs, "unweighted": weighs}
    wanted["experts"] = len(curves.experts) > 1
    heights = {name: height for name, height in _HEIGHTS.items() if wanted.get(name, True)}
    figure = Figure((_WIDTH, 2.2 + 0.3 * len(heights) + sum(heights.values())), _DOTS_PER_INCH, layout="constrained")
    axes = dict(zip(heights, figure.subplots(len(heights), height_ratios=list(heights.values())), strict=True))
    mixed = " of the mixture" if "experts" in axes else ""
    titles = {
        "waveform": "Waveform",
        "classes": "State on the best speaker's path" if explanation.method.startswith("hmm") else "Acoustic class",
        "weights": "Frame weight" + ", the same for both" * _same(curves.weights),
        "unweighted": f"Unweighted score{mixed}",
        "weighted": ("Fused score" if mixed else "Weighted score" if weighs else "Score") + ", adding up over time",
        "experts": "Each expert's part of the score",
    }
    for letter, (name, panel) in zip("abcdef", axes.items(), strict=False):
        tidy(panel).set_title(f"({letter}) {titles[name]}", loc="left", fontsize=_TEXT)
        panel.tick_params(labelsize=_TEXT)
        if name != "experts":
            panel.set_xlim(0, curves.seconds)
            panel.tick_params(labelbottom=name == "weighted")

    axes["waveform"].fill_between(curves.times, -curves.peaks, curves.peaks, color=GREY, linewidth=0.3)
    axes["waveform"].set_yticks([])
    if "classes" in axes:
        axes["classes"].plot(curves.times, curves.classes, ".", color=GREY, markersize=2.5)
        axes["classes"].yaxis.set_major_locator(MaxNLocator(2, integer=True))
    if weighs:
        for column in reversed(range(curves.weights.shape[1])):
            axes["weights"].plot(curves.times, curves.weights[:, column], color=COLOURS[column], linewidth=0.8)
        _accumulate(axes["unweighted"], curves.times, curves.unweighted)
    handles = _accumulate(axes["weighted"], curves.times, curves.weighted)
    axes["weighted"].set_xlabel("Seconds", fontsize=_TEXT)
    labels = [*(f"{n}. {short(name)}" for n, name in enumerate(explanation.speakers, 1)), "lead of 1 over 2"]
    labels = labels[: len(handles)]
    if explanation.threshold is not None:
        handles.append(axes["weighted"].axhline(explanation.threshold, color="black", linestyle=":", linewidth=1.2))
        labels.append(f"needed for a name, at {100 * FALSE_ACCEPT:g} % false accepts")
    if "experts" in axes:
        _experts(axes["experts"], explanation)

    answer = short(match.speaker) if match.speaker else f"unknown; the nearest is {short(explanation.speakers[0])}"
    lines = [short(match.path, _LINE_LENGTH - 4), *textwrap.wrap(answer, _LINE_LENGTH)]
    lines += [f"probability {match.probability:.2f} ({explanation.method})"]
    title = "\n".join(lines + ["judged on one of several voices"] * explanation.partial)
    legend = figure.legend(handles, labels, loc="outside lower center", fontsize=_TEXT, frameon=False)
    for text in figure.suptitle(title, fontsize=_TEXT + 1), *legend.get_texts():
        plain(text)
    return figure


def _same(weights: Array) -> bool:
    return weights.shape[1] > 1 and np.allclose(weights[:, 0], weights[:, 1], equal_nan=True)


def _accumulate(panel: Axes, times: Array, shares: Array) -> list[Line2D]:
    sums = shares.cumsum(0)
    panel.axhline(0, color=GREY, linewidth=0.6)
    lines = [panel.plot(times, curve, color=colour)[0] for curve, colour in zip(sums.T, COLOURS, strict=False)]
    if len(lines) > 1:
        lines += panel.plot(times, sums[:, 0] - sums[:, 1], "--", color=GREY, linewidth=1)
    return lines


def _experts(panel: Axes, explanation: Reasons) -> None:
    """Each expert's name stands above its bars, because beside them it would take half of the figure's width."""
    experts, count = explanation.experts, len(explanation.speakers)
    rows, whole = np.arange(len(experts)) * (count + 1.4), "lead" if count > 1 else "score"
    for column in range(count):
        bars = panel.barh(rows + column, [expert.scores[column] for expert in experts], 0.9, color=COLOURS[column])
        panel.bar_label(bars, fmt="%.2f", padding=3, fontsize=_TEXT - 1)
    for row, expert in zip(rows, experts, strict=True):
        label = f"{expert.expert}: {100 * expert.share:.0f} % of the {whole}"
        panel.text(0, row - 0.6, label, fontsize=_TEXT - 1, va="bottom", transform=panel.get_yaxis_transform())
    panel.set_ylim(rows[-1] + count - 0.4, -1.7)
    panel.use_sticky_edges = False
    panel.margins(x=0.2)
    panel.set_axis_off()
