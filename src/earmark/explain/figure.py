"""Suh and Kim's Figure 1: waveform, acoustic classes, weights, and scores accumulating without and with them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from earmark.arrays import Array
from earmark.backend import FALSE_ACCEPT
from earmark.explain.reasons import Reasons
from earmark.explain.rendering import COLOURS, GREY, plain, short, tidy

_HEIGHTS = {"waveform": 1.0, "classes": 1.2, "weights": 1.2, "unweighted": 1.8, "weighted": 2.2, "experts": 1.3}


def draw(explanation: Reasons) -> Figure:
    """The figure. Panels that a method has nothing for are left out."""
    curves, match = explanation.curves, explanation.match
    weighs = bool((np.abs(curves.weights - 1) > 1e-6).any())
    wanted = {"classes": (curves.classes > 0).any(), "weights": weighs, "unweighted": weighs}
    wanted["experts"] = len(curves.experts) > 1
    heights = {name: height for name, height in _HEIGHTS.items() if wanted.get(name, True)}
    figure = Figure(figsize=(10, 1.4 + sum(heights.values())), layout="constrained")
    axes = dict(zip(heights, figure.subplots(len(heights), height_ratios=list(heights.values())), strict=True))
    mixed = " (the mixture's)" if "experts" in axes else ""
    titles = {
        "waveform": "Waveform",
        "classes": "State on the best speaker's path" if explanation.method.startswith("hmm") else "Acoustic class",
        "weights": "Frame weight" + ", the same for both" * _same(curves.weights),
        "unweighted": f"Unweighted score{mixed}, accumulating",
        "weighted": ("Fused score" if mixed else "Weighted score" if weighs else "Score") + ", accumulating",
        "experts": "Each expert's part of the score",
    }
    for letter, (name, panel) in zip("abcdef", axes.items(), strict=False):
        tidy(panel).set_title(f"({letter}) {titles[name]}", loc="left", fontsize=10)
        if name != "experts":
            panel.set_xlim(0, curves.seconds)
            panel.tick_params(labelbottom=name == "weighted")

    axes["waveform"].fill_between(curves.times, -curves.peaks, curves.peaks, color=GREY, linewidth=0.3)
    if "classes" in axes:
        axes["classes"].plot(curves.times, curves.classes, ".", color=GREY, markersize=2.5)
        axes["classes"].yaxis.set_major_locator(MaxNLocator(4, integer=True))
    if weighs:
        for column in reversed(range(curves.weights.shape[1])):
            axes["weights"].plot(curves.times, curves.weights[:, column], color=COLOURS[column], linewidth=0.8)
        _accumulate(axes["unweighted"], curves.times, curves.unweighted)
    handles = _accumulate(axes["weighted"], curves.times, curves.weighted)
    axes["weighted"].set_xlabel("Seconds")
    labels = [*(f"{n}. {short(name)}" for n, name in enumerate(explanation.speakers, 1)), "lead of 1 over 2"]
    labels = labels[: len(handles)]
    if explanation.threshold is not None:
        handles.append(axes["weighted"].axhline(explanation.threshold, color="black", linestyle=":", linewidth=1.2))
        labels.append(f"score for a name at {100 * FALSE_ACCEPT:g} % false accepts")
    if "experts" in axes:
        _experts(axes["experts"], explanation)

    answer = short(match.speaker) if match.speaker else f"unknown; the nearest is {short(explanation.speakers[0])}"
    title = f"{short(match.path, 70)}\n{answer}, with probability {match.probability:.2f} ({explanation.method})"
    if explanation.partial:
        title += "\njudged on the part where one speaker is clear"
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    for text in figure.suptitle(title), *legend.get_texts():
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
    experts, count = explanation.experts, len(explanation.speakers)
    for column in range(count):
        places = np.arange(len(experts)) + 0.38 * (column - (count - 1) / 2)
        bars = panel.barh(places, [expert.scores[column] for expert in experts], 0.36, color=COLOURS[column])
        panel.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
    whole = "lead" if count > 1 else "score"
    panel.set_yticks(range(len(experts)), [f"{e.expert}\n{100 * e.share:.0f} % of the {whole}" for e in experts])
    panel.invert_yaxis()
    panel.grid(False)
    panel.margins(x=0.1)
