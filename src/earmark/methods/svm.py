"""`svm`: a linear support vector machine, one against one, on each clip's adapted means."""

from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.gaussian import Mixture
from earmark.methods import ubm
from earmark.methods.classifier import Classifier, Settings, SpeakerFrames, TrainingSet
from earmark.parallel import one_blas_thread

COST = 1.0  # LIBSVM's default
MOST_EXAMPLES = 13_500  # in all, as the Gram matrix grows with their square; beyond this they are thinned
_ROWS = 1024  # of the Gram matrix at a time


def supervector(background: Mixture, frames: Array) -> Array:
    """The clip's shift of each mean, scaled as by Campbell, Sturim and Reynolds (2006), to unit length."""
    shifts = ubm.adapted_means(background, frames) - background.means
    vector = (shifts * np.sqrt(background.weights[:, None] / background.variances)).ravel().astype(np.float32)
    return np.asarray(vector / (np.linalg.norm(vector) or 1))


class Svm(Classifier):
    """Support vectors are in order of speaker, `counts` of each.

    `duals[j, n]` is vector n's weight, in favour of its own speaker, in the contest with speaker j.
    `offsets[i, j]` is in favour of i.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.background = Mixture(**section("background", arrays))
        self.vectors, self.duals, self.offsets = arrays["vectors"], arrays["duals"], arrays["offsets"]
        self.ends = np.cumsum(arrays["counts"])

    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        background, speakers = ubm.background(enrolment, settings), len(enrolment.voices)
        describe = partial(_supervectors, background, max(2, MOST_EXAMPLES // speakers))
        by_speaker = list(enrolment.pool.map(describe, enrolment.voices, "Making supervectors"))
        labels = np.repeat(np.arange(speakers), [len(own) for own in by_speaker])
        vectors = np.concatenate(by_speaker)
        del by_speaker
        return nest("background", background.arrays()) | fit(vectors, labels)

    def scores(self, frames: Array) -> Array:
        return np.asarray(self.votes(supervector(self.background, frames)[None])[0])

    def margins(self, supervectors: Array) -> Array:
        """[N, S, S]: by how much each clip favours speaker i over speaker j."""
        kernel = np.split(supervectors @ self.vectors.T, self.ends[:-1], axis=1)
        duals = np.split(self.duals, self.ends[:-1], axis=1)
        support = np.stack([own @ weights.T for own, weights in zip(kernel, duals, strict=True)], axis=1)
        return np.asarray(support - support.swapaxes(1, 2) + self.offsets)

    def votes(self, supervectors: Array) -> Array:
        """[N, S]: the share of contests won. The margins break ties, adding less than half a vote."""
        margins = self.margins(supervectors)
        return np.asarray(((margins > 0).sum(2) + np.tanh(margins.mean(2)) / 2) / len(self.ends))


def fit(vectors: Array, labels: Array) -> Arrays:
    """LIBSVM's solution as `Svm` keeps it. `labels` count up from 0."""
    from sklearn.svm import SVC

    speakers = int(labels[-1]) + 1
    if speakers == 1:
        nothing = np.zeros((1, 1), np.float32)
        return {"vectors": vectors[:1], "counts": np.ones(1, int), "duals": nothing, "offsets": nothing}
    machine = SVC(C=COST, kernel="precomputed").fit(_gram(vectors), labels)
    # LIBSVM leaves out a vector's own speaker, and signs each contest for its first. With two speakers,
    # scikit-learn turns that sign round.
    duals = np.zeros((speakers, len(machine.support_)), np.float32)
    duals.T[labels[machine.support_, None] != np.arange(speakers)] = np.abs(machine.dual_coef_).T.ravel()
    offsets = np.zeros((speakers, speakers), np.float32)
    offsets[np.triu_indices(speakers, 1)] = machine.intercept_ * (-1 if speakers == 2 else 1)
    support = {"vectors": vectors[machine.support_], "counts": machine.n_support_}
    return support | {"duals": duals, "offsets": offsets - offsets.T}


def _gram(vectors: Array) -> Array:
    """Multiplied in float32, and held in the float64 that LIBSVM would otherwise copy it to."""
    gram = np.empty((len(vectors), len(vectors)))
    with one_blas_thread():
        for start in range(0, len(vectors), _ROWS):
            rows = slice(start, start + _ROWS)
            block = vectors[rows] @ vectors[start:].T
            gram[rows, start:], gram[start:, rows] = block, block.T
    return gram


def _supervectors(background: Mixture, most: int, voice: SpeakerFrames) -> Array:
    return np.stack([supervector(background, each.frames) for each in ubm.at_most(most, voice.examples())])
