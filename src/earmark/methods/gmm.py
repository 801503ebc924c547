"""`gmm`: a mixture of its own for each speaker, by EM (Reynolds and Rose; Wang and Fan's baseline).

Wang and Fan see it as an HMM of one state, and so does this class: `hmm` only adds a second.
Shapes: K states, T frames, S speakers.
"""

from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.gaussian import Mixture, em
from earmark.gaussian.bank import Bank
from earmark.methods.classifier import Classifier, Settings, SpeakerFrames, Trace, TrainingSet

COMPONENTS = 32
# A share of the speaker's own variance, high enough that half a minute of speech is not learnt by heart.
VARIANCE_FLOOR = 0.5


class Gmm(Classifier):
    """A speaker's components are stored state after state, `sizes` [K] in each."""

    def __init__(self, arrays: Arrays) -> None:
        self.speakers = Mixture(arrays["weights"], arrays["means"], arrays["variances"])
        self.sizes = arrays["sizes"]
        self._bank = Bank.of(self.speakers, np.tile(self.sizes, len(self.speakers.weights)))

    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        sizes = cls.divide(settings.components or COMPONENTS)
        mixtures = enrolment.pool.map(partial(cls.fit, settings, sizes), enrolment.voices, "Training speakers")
        arrays = Mixture.stack(list(mixtures)).arrays()
        return {name: array.astype(np.float32) for name, array in arrays.items()} | {"sizes": np.array(sizes)}

    @staticmethod
    def divide(components: int) -> list[int]:
        return [components]

    @staticmethod
    def fit(settings: Settings, sizes: list[int], voice: SpeakerFrames) -> Mixture:
        return em.train([voice.frames], sizes[0], floor=VARIANCE_FLOOR)

    @staticmethod
    def best_scores(emissions: Array) -> Array:
        return np.asarray(emissions[0].sum(0))

    @staticmethod
    def best_paths(emissions: Array) -> Array:
        return np.zeros(emissions.shape[1:], int)

    def emissions(self, frames: Array) -> Array:
        """Log-likelihoods [K, T, S]."""
        by_speaker = self._bank.log_likelihoods(frames).reshape(-1, len(self.sizes), len(frames))
        return by_speaker.transpose(1, 2, 0)

    def scores(self, frames: Array) -> Array:
        return self.best_scores(self.emissions(frames)) / len(frames)

    def trace(self, frames: Array) -> Trace:
        """Each speaker's scores lie along their own path; the classes are the states on the winner's."""
        emissions = self.emissions(frames)
        paths = self.best_paths(emissions)
        scores = np.take_along_axis(emissions, paths[None], 0)[0]
        return Trace(paths[:, scores.sum(0).argmax()], scores, np.ones_like(scores))
