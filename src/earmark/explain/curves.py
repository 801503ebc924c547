"""How the best speakers' scores came about over time, in a bounded number of steps."""

from collections.abc import Sequence

import numpy as np

from earmark.arrays import Array
from earmark.explain.hearing import Hearing
from earmark.features import FRAME_RATE
from earmark.methods.classifier import Classifier, Trace
from earmark.methods.voiceprint.evidence import Evidence
from earmark.methods.voiceprint.trace import trace

MIXTURE, NETWORK = "Gaussian mixture", "neural embedding"
STEPS = 2000
_STRETCH = 25  # frames scored together by a method that gives no trace


class Curves:
    """Rows are steps of time and columns speakers. `experts` and `unweighted` hold each step's share of a score.

    `classes` is NaN, and `weights` too, where no frame was traced.
    """

    def __init__(self, peaks: Array, speakers: int) -> None:
        self._step = -(-len(peaks) // STEPS)
        starts = np.arange(0, len(peaks), self._step)
        self.seconds, self.times = len(peaks) / FRAME_RATE, starts / FRAME_RATE
        self.peaks = np.maximum.reduceat(peaks, starts)
        self.classes = np.full(len(starts), np.nan)
        self.unweighted, self._weights, self._frames = np.zeros((3, len(starts), speakers))
        self.experts: dict[str, Array] = {}

    @property
    def weights(self) -> Array:
        return np.asarray(self._weights / np.where(self._frames, self._frames, np.nan))

    @property
    def weighted(self) -> Array:
        return np.asarray(sum(self.experts.values()))

    def add(self, expert: str, frames: Array, shares: Array, columns: slice = slice(None)) -> None:
        curve = self.experts.setdefault(expert, np.zeros_like(self.unweighted))
        np.add.at(curve[:, columns], frames // self._step, shares)

    def add_trace(self, expert: str, frames: Array, traced: Trace, columns: slice = slice(None)) -> None:
        self.add(expert, frames, traced.weights * traced.scores + traced.bias, columns)
        steps = frames // self._step
        self.classes[steps] = traced.classes
        np.add.at(self.unweighted[:, columns], steps, traced.scores)
        np.add.at(self._weights[:, columns], steps, traced.weights)
        np.add.at(self._frames[:, columns], steps, 1)


def follow(hearing: Hearing, speakers: Sequence[int]) -> Curves:
    curves, classifier = Curves(hearing.peaks, len(speakers)), hearing.recognizer.classifier
    if classifier:
        _follow_classifier(curves, hearing, classifier, list(speakers))
    else:
        for column, speaker in reversed(list(enumerate(speakers))):  # the best one's classes are drawn
            _follow_voiceprint(curves, hearing, speaker, slice(column, column + 1))
    return curves


def _follow_classifier(curves: Curves, hearing: Hearing, classifier: Classifier, speakers: list[int]) -> None:
    """Against the average speaker: what all share of a log-likelihood is far larger than what tells them apart."""

    def relative(scores: Array) -> Array:
        return np.asarray(scores[:, speakers] - (scores.mean(1, keepdims=True) if len(speakers) > 1 else 0))

    method = hearing.recognizer.method
    for window in hearing.windows(None):
        count = len(window.frames)
        scale = window.seconds / hearing.total.seconds / count
        if traced := classifier.trace(window.features):
            scores, weights = scale * relative(traced.scores), traced.weights[:, speakers]
            weighted = scale * relative(traced.weights * traced.scores + traced.bias)
            curves.add_trace(method, window.frames, Trace(traced.classes, scores, weights, weighted - weights * scores))
        else:
            parts = np.array_split(window.features, -(-count // _STRETCH))
            scores = np.repeat([classifier.scores(part) for part in parts], [len(part) for part in parts], axis=0)
            scores += window.heard / window.seconds - scores.mean(0)
            curves.add(method, window.frames, scale * relative(scores))


def _follow_voiceprint(curves: Curves, hearing: Hearing, speaker: int, column: slice) -> None:
    wide, whole = hearing.band(speaker)
    band, mixture = hearing.recognizer.voiceprints.bands[wide], hearing.recognizer.extractor.mixtures[wide]
    panel, by_class, embedding = band.panel(np.array([speaker])), band.tuning.weights[:-1], band.tuning.weights[-1]
    if by_class.any():
        for window in hearing.windows(wide):
            traced = trace(panel, by_class, mixture, window.features, Evidence(window.heard), whole)
            curves.add_trace(MIXTURE, window.frames, traced, column)
    if embedding:
        # An embedding is no sum over frames. Each window gets its own score, and all share what pooling them adds.
        parts = (Evidence(window.heard) for window in hearing.windows(wide))
        terms, shares = np.transpose([(panel.embedding_term(p[None]).item(), p.seconds / whole.seconds) for p in parts])
        terms += panel.embedding_term(whole[None]).item() - terms @ shares
        for window, score in zip(hearing.windows(wide), embedding * terms * shares, strict=True):
            curves.add(NETWORK, window.frames, score / len(window.frames), column)
