"""`gmm-mce`: every speaker's weights, means and variances, retrained to make fewer errors.

Shapes: B pieces of T frames, S speakers, K states, C components, P pairs of a piece and a speaker.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.gaussian import Mixture, Statistics, expand
from earmark.gaussian.retuning import Retuning
from earmark.mce import Backward, BestRivals, Loss, descend, softmax
from earmark.methods.classifier import Settings, SpeakerFrames, TrainingSet
from earmark.methods.gmm import Gmm

LOSS = Loss(BestRivals(5), gamma=0.3)
STEPS = {"weights": 0.02, "means": 0.02, "variances": 0.02}
PASSES = 6
PIECE = 20  # frames; longer pieces of a speaker's own enrolment are too seldom mistaken to learn from
SHIFT = 2.0  # times the drift within an enrolment, which understates that to another day
_MOST_FRAMES = 10**6  # in all; beyond this, pieces are thinned evenly


class GmmMce(Gmm):
    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        return cls.retrain(super().train(enrolment, settings), enrolment)

    @classmethod
    def retrain(cls, arrays: Arrays, enrolment: TrainingSet) -> Arrays:
        """From the arrays of the same method without MCE."""
        most = max(10, _MOST_FRAMES // PIECE // len(enrolment.voices))
        pieces, drifts = zip(*enrolment.pool.map(partial(_pieces, most), enrolment.voices), strict=True)
        labels = np.repeat(np.arange(len(pieces)), [len(own) for own in pieces])
        scorer = Retuned(cls, arrays, _shifted(np.concatenate(pieces), drifts))
        changes = descend(scorer, scorer.unchanged(), labels, LOSS, steps=STEPS, passes=PASSES)
        return scorer.arrays(changes)


def _pieces(most: int, voice: SpeakerFrames) -> tuple[Array, Array]:
    """Pieces [B, T, D], and how far each recording's mean lies from the voice's."""
    frames = voice.frames
    starts = np.linspace(0, max(0, len(frames) - PIECE), min(most, len(frames) // PIECE + 1)).astype(int)
    drifts = np.array([example.frames.mean(0) for example in voice.examples()]) - frames.mean(0)
    return frames.take(starts[:, None] + np.arange(PIECE), 0, mode="wrap"), drifts


def _shifted(pieces: Array, drifts: Sequence[Array]) -> Callable[[Array], Array]:
    """Each time a piece is used it moves, as some recording did: a new microphone is a shift of cepstra."""
    rng, shifts = np.random.default_rng(0), SHIFT * np.concatenate(drifts)
    return lambda batch: pieces[batch] + rng.choice(shifts, (len(batch), 1))


@dataclass(frozen=True, eq=False)
class Retuned:
    """A discriminant whose parameters are changes to the `original` arrays of `method`."""

    method: type[Gmm]
    original: Arrays
    pieces: Callable[[Array], Array]

    def unchanged(self) -> Arrays:
        return {name: np.zeros_like(self.original[name]) for name in STEPS}

    def arrays(self, changes: Arrays) -> Arrays:
        return self.original | self._retuning.changed(changes).arrays()

    def __call__(self, parameters: Arrays, batch: Array) -> tuple[Array, Backward]:
        model, pieces = self.method(self.arrays(parameters)), self.pieces(batch)
        count, length, dimensions = pieces.shape
        emissions = model.emissions(pieces.reshape(-1, dimensions))
        # To the search, every pair of a piece and a speaker is one more speaker: [K, T, S, B].
        emissions = emissions.reshape(len(model.sizes), count, length, -1).transpose(0, 2, 3, 1)
        scores = model.best_scores(emissions.reshape(len(model.sizes), length, -1)).reshape(-1, count).T

        def backward(slopes: Array) -> Arrays:
            piece, speaker = np.nonzero(slopes)
            paths = model.best_paths(emissions[:, :, speaker, piece])
            moments = self._moments(model.speakers.coefficients[speaker], pieces[piece], paths.T)
            shares = np.zeros((slopes.shape[1], len(speaker)), np.float32)
            shares[speaker, np.arange(len(speaker))] = slopes[piece, speaker] / length
            return self._retuning.gradients(model.speakers, Statistics(np.tensordot(shares, moments, 1)))

        return scores / length, backward

    def _moments(self, coefficients: Array, pieces: Array, paths: Array) -> Array:
        """[P, C, 1 + 2D], each frame being shared among the components of its state on the path."""
        terms = expand(pieces.reshape(-1, pieces.shape[2])).reshape(*paths.shape, -1)
        densities = coefficients.swapaxes(1, 2) @ terms.swapaxes(1, 2)
        posteriors = softmax(np.where(self._states[:, None] == paths[:, None], densities, -np.inf), axis=1)
        return np.asarray(posteriors @ terms)

    @property
    def _retuning(self) -> Retuning:
        return Retuning(Mixture(**{name: self.original[name] for name in STEPS}), self.original["sizes"])

    @property
    def _states(self) -> Array:
        """Each component's."""
        return np.repeat(np.arange(len(self.original["sizes"])), self.original["sizes"])
