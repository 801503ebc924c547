"""`gmm-mce`: every speaker's weights, means and variances, retrained by MCE (Wang and Fan, 2002, section 2.2).

Shapes: B segments of T frames, S speakers, K states, C components, P pairs of a segment and a speaker.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.gaussian import Mixture, Statistics, expand
from earmark.gaussian.reparameterisation import Reparameterisation
from earmark.mce import Backward, BestRivals, Loss, descend, softmax
from earmark.methods.classifier import Settings, SpeakerFrames, TrainingSet
from earmark.methods.gmm import Gmm

LOSS = Loss(BestRivals(5), gamma=0.3)
STEPS = {"weights": 0.02, "means": 0.02, "variances": 0.02}
PASSES = 6
SEGMENT = 20  # In frames. Longer segments of a speaker's own enrolment are too seldom mistaken to learn from.
SHIFT = 2.0  # The drift within an enrolment is multiplied by this, as it understates the drift to another day.
_MOST_FRAMES = 10**6  # Beyond this many frames in all, the segments are thinned evenly.


class GmmMce(Gmm):
    """`Gmm` with MCE training after EM. It scores in the same way."""

    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        """Every speaker's model, trained by EM and then by MCE."""
        return cls.retrain(super().train(enrolment, settings), enrolment)

    @classmethod
    def retrain(cls, arrays: Arrays, enrolment: TrainingSet) -> Arrays:
        """The result of MCE training that starts from `arrays`, the models of the same method without MCE."""
        most = max(10, _MOST_FRAMES // SEGMENT // len(enrolment.voices))
        segments, drifts = zip(*enrolment.pool.map(partial(_segments, most), enrolment.voices), strict=True)
        labels = np.repeat(np.arange(len(segments)), [len(own) for own in segments])
        scorer = GmmDiscriminant(cls, arrays, _shifted(np.concatenate(segments), drifts))
        changes = descend(scorer, scorer.unchanged(), labels, LOSS, steps=STEPS, passes=PASSES)
        return scorer.arrays(changes)


def _segments(most: int, voice: SpeakerFrames) -> tuple[Array, Array]:
    """A speaker's training segments [B, T, D], and how far each recording's mean lies from the speaker's."""
    frames = voice.frames
    starts = np.linspace(0, max(0, len(frames) - SEGMENT), min(most, len(frames) // SEGMENT + 1)).astype(int)
    drifts = np.array([example.frames.mean(0) for example in voice.examples()]) - frames.mean(0)
    return frames.take(starts[:, None] + np.arange(SEGMENT), 0, mode="wrap"), drifts


def _shifted(segments: Array, drifts: Sequence[Array]) -> Callable[[Array], Array]:
    """A function that gives the segments of a batch, each shifted by a random one of the `drifts`.

    This is data augmentation: a change of microphone adds a constant to the cepstra.
    """
    rng, shifts = np.random.default_rng(0), SHIFT * np.concatenate(drifts)
    return lambda batch: segments[batch] + rng.choice(shifts, (len(batch), 1))


@dataclass(frozen=True, eq=False)
class GmmDiscriminant:
    """The discriminant functions of `gmm` or `hmm`, whose parameters are changes to the `original` arrays.

    For the HMM, the gradient is that of the likelihood along the Viterbi path.
    """

    method: type[Gmm]
    original: Arrays
    segments: Callable[[Array], Array]

    def unchanged(self) -> Arrays:
        """The parameters that give the original models."""
        return {name: np.zeros_like(self.original[name]) for name in STEPS}

    def arrays(self, changes: Arrays) -> Arrays:
        """The method's arrays after `changes`."""
        return self.original | self._reparameterisation.changed(changes).arrays()

    def __call__(self, parameters: Arrays, batch: Array) -> tuple[Array, Backward]:
        model, segments = self.method(self.arrays(parameters)), self.segments(batch)
        count, length, dimensions = segments.shape
        emissions = model.emissions(segments.reshape(-1, dimensions))
        # To the search, every pair of a segment and a speaker is one more speaker: [K, T, S, B].
        emissions = emissions.reshape(len(model.sizes), count, length, -1).transpose(0, 2, 3, 1)
        scores = model.best_scores(emissions.reshape(len(model.sizes), length, -1)).reshape(-1, count).T

        def backward(slopes: Array) -> Arrays:
            segment, speaker = np.nonzero(slopes)
            paths = model.best_paths(emissions[:, :, speaker, segment])
            moments = self._moments(model.speakers.coefficients[speaker], segments[segment], paths.T)
            shares = np.zeros((slopes.shape[1], len(speaker)), np.float32)
            shares[speaker, np.arange(len(speaker))] = slopes[segment, speaker] / length
            return self._reparameterisation.gradients(model.speakers, Statistics(np.tensordot(shares, moments, 1)))

        return scores / length, backward

    def _moments(self, coefficients: Array, segments: Array, paths: Array) -> Array:
        """The Baum-Welch statistics [P, C, 1 + 2D], each frame being shared among the components of its state."""
        terms = expand(segments.reshape(-1, segments.shape[2])).reshape(*paths.shape, -1)
        densities = coefficients.swapaxes(1, 2) @ terms.swapaxes(1, 2)
        posteriors = softmax(np.where(self._states[:, None] == paths[:, None], densities, -np.inf), axis=1)
        return np.asarray(posteriors @ terms)

    @property
    def _reparameterisation(self) -> Reparameterisation:
        return Reparameterisation(Mixture(**{name: self.original[name] for name in STEPS}), self.original["sizes"])

    @property
    def _states(self) -> Array:
        """The state to which each component belongs."""
        return np.repeat(np.arange(len(self.original["sizes"])), self.original["sizes"])
