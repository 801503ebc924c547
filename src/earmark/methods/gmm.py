"""`gmm`: a GMM of its own for each speaker, trained by EM (the baseline of Wang and Fan, 2002, section 2.1).

Wang and Fan see a GMM as an HMM of one state, and so does this class, so `hmm` only adds a second state. Shapes: K
states, T frames, S speakers.
"""

from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.gaussian import Mixture, em
from earmark.gaussian.mixture_set import MixtureSet
from earmark.methods.classifier import Classifier, Settings, SpeakerFrames, Trace, TrainingSet

COMPONENTS = 32
# The floor is a share of the speaker's own variance. It is high so that half a minute of speech is not overfitted.
VARIANCE_FLOOR = 0.5


class Gmm(Classifier):
    """The classifier that picks the speaker whose GMM gives a clip the highest likelihood.

    A speaker's components are stored state after state, with `sizes` [K] in each.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.speakers = Mixture(arrays["weights"], arrays["means"], arrays["variances"])
        self.sizes = arrays["sizes"]
        self._mixture_set = MixtureSet.of(self.speakers, np.tile(self.sizes, len(self.speakers.weights)))

    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        """Every speaker's model, each trained on that speaker's frames alone."""
        sizes = cls.divide(settings.components or COMPONENTS)
        mixtures = enrolment.pool.map(partial(cls.fit, settings, sizes), enrolment.voices, "Training speakers")
        arrays = Mixture.stack(list(mixtures)).arrays()
        return {name: array.astype(np.float32) for name, array in arrays.items()} | {"sizes": np.array(sizes)}

    @staticmethod
    def divide(components: int) -> list[int]:
        """The number of components in each state, given their total."""
        return [components]

    @staticmethod
    def fit(settings: Settings, sizes: list[int], voice: SpeakerFrames) -> Mixture:
        """One speaker's components, state after state."""
        return em.train([voice.frames], sizes[0], floor=VARIANCE_FLOOR)

    @staticmethod
    def best_scores(emissions: Array) -> Array:
        """The log-likelihood of each speaker's best path, [S]."""
        return np.asarray(emissions[0].sum(0))

    @staticmethod
    def best_paths(emissions: Array) -> Array:
        """The state of each frame on each speaker's best path, [T, S]."""
        return np.zeros(emissions.shape[1:], int)

    def emissions(self, frames: Array) -> Array:
        """The log-likelihood of each frame in each speaker's states, [K, T, S]."""
        by_speaker = self._mixture_set.log_likelihoods(frames).reshape(-1, len(self.sizes), len(frames))
        return by_speaker.transpose(1, 2, 0)

    def scores(self, frames: Array) -> Array:
        """Each speaker's mean log-likelihood for a frame, [S]."""
        return self.best_scores(self.emissions(frames)) / len(frames)

    def trace(self, frames: Array) -> Trace:
        """The frames' scores along each speaker's own path. The classes are the states on the winner's path."""
        emissions = self.emissions(frames)
        paths = self.best_paths(emissions)
        scores = np.take_along_axis(emissions, paths[None], 0)[0]
        return Trace(paths[:, scores.sum(0).argmax()], scores, np.ones_like(scores))
