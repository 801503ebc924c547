"""How the best speakers' scores came about over time, in a bounded number of steps."""

from collections.abc import Sequence

import numpy as np

from earmark.arrays import Array
from earmark.explain.window_log import WindowLog
from earmark.features import FRAME_RATE, Band
from earmark.recognition.recognizer import Recognizer
from earmark.subsystems import Subsystem, Trace

STEPS = 2000


class Curves:
    """Scores over time. Rows are steps of time, and columns are speakers.

    `experts` holds each step's share of each subsystem's score, and `unweighted` the same with every frame counted
    equally. `classes` and `weights` are NaN where no frame was traced. `estimated` names the subsystems whose scores
    are no sum over frames.
    """

    def __init__(self, peaks: Array, speakers: int) -> None:
        self.step = -(-len(peaks) // STEPS)
        starts = np.arange(0, len(peaks), self.step)
        self.seconds, self.times = len(peaks) / FRAME_RATE, starts / FRAME_RATE
        self.peaks = np.maximum.reduceat(peaks, starts)
        self.classes = np.full(len(starts), np.nan)
        self.unweighted, self._weights, self._frames = np.zeros((3, len(starts), speakers))
        self.experts: dict[str, Array] = {}
        self.estimated: set[str] = set()

    @property
    def weights(self) -> Array:
        """The mean weight of each step's frames."""
        return np.asarray(self._weights / np.where(self._frames, self._frames, np.nan))

    @property
    def weighted(self) -> Array:
        """Each step's share of the score that decides."""
        return np.asarray(sum(self.experts.values()))

    def add(self, expert: str, frames: Array, trace: Trace, column: int) -> None:
        """Take in one speaker's `trace` over the recording's `frames`."""
        steps, columns = frames // self.step, slice(column, column + 1)
        curve = self.experts.setdefault(expert, np.zeros_like(self.unweighted))
        np.add.at(curve[:, columns], steps, trace.weights * trace.scores + trace.bias)
        if not trace.exact:
            self.estimated.add(expert)
            return
        self.classes[steps] = trace.classes
        np.add.at(self.unweighted[:, columns], steps, trace.scores)
        np.add.at(self._weights[:, columns], steps, trace.weights)
        np.add.at(self._frames[:, columns], steps, 1)


def follow(recognizer: Recognizer, log: WindowLog, speakers: Sequence[int]) -> Curves:
    """The curves of `speakers`, under the subsystems that rank them."""
    curves, bands = Curves(log.peaks, len(speakers)), recognizer.compared_in(log.total)
    # The best speaker comes last, so that their classes are the ones drawn.
    for column, speaker in reversed(list(enumerate(speakers))):
        band = Band(bands[speaker])
        if recognizer.classifier:
            _follow(curves, log, band, recognizer.classifier.with_models(np.array([speaker])), np.ones(1), column)
            continue
        scorer = recognizer.scorers[band]
        for subsystem in scorer.enrolled([speaker]):
            weights = scorer.backend.weights[subsystem.name]
            shares = _follow(curves, log, band, subsystem, weights, column)
            # Pooling the windows may add to what they score one by one, and they share that by their durations.
            curve = curves.experts[subsystem.title][:, column]
            curve += ((weights @ subsystem.score(log.total.bands[band])).item() - curve.sum()) * shares
    return curves


def _follow(curves: Curves, log: WindowLog, band: Band, subsystem: Subsystem, weights: Array, column: int) -> Array:
    """Adds one subsystem's traces to the curves, and returns each step's share of the frames that were traced."""
    counts = np.zeros(len(curves.times))
    for window in log:
        if band in window.statistics.bands:
            used, trace = subsystem.trace(window.clip, window.statistics.bands[band], log.total.bands[band], weights)
            frames = round(window.clip.start * FRAME_RATE) + np.flatnonzero(used)
            curves.add(subsystem.title, frames, trace, column)
            np.add.at(counts, frames // curves.step, 1)
    return np.asarray(counts / counts.sum())
