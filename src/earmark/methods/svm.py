"""`svm`: a linear support vector machine (SVM) on GMM supervectors, one against one (Suh and Kim, 2014, table 1)."""

from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.gaussian import Mixture
from earmark.methods import ubm
from earmark.methods.classifier import Classifier, Settings, SpeakerFrames, TrainingSet
from earmark.parallel import one_blas_thread

COST = 1.0  # LIBSVM's default
MOST_EXAMPLES = 13_500  # Beyond this many examples in all they are thinned, as the Gram matrix grows with their square.
_ROWS = 1024  # This many rows of the Gram matrix are computed at a time.


def supervector(background: Mixture, frames: Array) -> Array:
    """A clip's GMM supervector: the shifts of its adapted means from the UBM's, stacked, at unit length.

    Each shift is scaled by √weight / σ, as by Campbell, Sturim and Reynolds (2006).
    """
    shifts = ubm.adapted_means(background, frames) - background.means
    vector = (shifts * np.sqrt(background.weights[:, None] / background.variances)).ravel().astype(np.float32)
    return np.asarray(vector / (np.linalg.norm(vector) or 1))


class Svm(Classifier):
    """The classifier in which an SVM for each pair of speakers votes for one of the two.

    The support vectors are in order of speaker, with `counts` of each. `duals[j, n]` is vector n's weight, in favour of
    its own speaker, in the contest with speaker j. `offsets[i, j]` is in favour of i.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.background = Mixture(**section("background", arrays))
        self.vectors, self.duals, self.offsets = arrays["vectors"], arrays["duals"], arrays["offsets"]
        self.ends = np.cumsum(arrays["counts"])

    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        """The UBM, and the SVMs trained on the supervectors of the enrolment clips."""
        background, speakers = ubm.background(enrolment, settings), len(enrolment.voices)
        describe = partial(_supervectors, background, max(2, MOST_EXAMPLES // speakers))
        by_speaker = list(enrolment.pool.map(describe, enrolment.voices, "Making supervectors"))
        labels = np.repeat(np.arange(speakers), [len(own) for own in by_speaker])
        vectors = np.concatenate(by_speaker)
        del by_speaker
        return nest("background", background.arrays()) | fit(vectors, labels)

    def scores(self, frames: Array) -> Array:
        """Each speaker's share of the votes, [S]."""
        return np.asarray(self.votes(supervector(self.background, frames)[None])[0])

    def margins(self, supervectors: Array) -> Array:
        """The margins [N, S, S] by which each of N clips favours speaker i over speaker j."""
        kernel = np.split(supervectors @ self.vectors.T, self.ends[:-1], axis=1)
        duals = np.split(self.duals, self.ends[:-1], axis=1)
        support = np.stack([own @ weights.T for own, weights in zip(kernel, duals, strict=True)], axis=1)
        return np.asarray(support - support.swapaxes(1, 2) + self.offsets)

    def votes(self, supervectors: Array) -> Array:
        """The share of contests that each speaker wins, [N, S]. The margins break ties, by under half a vote."""
        margins = self.margins(supervectors)
        return np.asarray(((margins > 0).sum(2) + np.tanh(margins.mean(2)) / 2) / len(self.ends))


def fit(vectors: Array, labels: Array) -> Arrays:
    """The arrays of `Svm`, from LIBSVM's solution for `vectors` whose `labels` count up from 0."""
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
    """The Gram matrix, multiplied in float32 and held in the float64 that LIBSVM would otherwise copy it to."""
    gram = np.empty((len(vectors), len(vectors)))
    with one_blas_thread():
        for start in range(0, len(vectors), _ROWS):
            rows = slice(start, start + _ROWS)
            block = vectors[rows] @ vectors[start:].T
            gram[rows, start:], gram[start:, rows] = block, block.T
    return gram


def _supervectors(background: Mixture, most: int, voice: SpeakerFrames) -> Array:
    return np.stack([supervector(background, each.frames) for each in ubm.at_most(most, voice.examples())])
