"""`ubm-mce`: adapted speakers, retrained to make fewer errors (Suh and Kim's MCE-GMM)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.gaussian import Mixture, Statistics, kernels
from earmark.gaussian.adapted import AdaptedSpeakers, Selection, coefficients, select
from earmark.gaussian.retuning import Retuning
from earmark.mce import Backward, Loss, SoftRivals, descend
from earmark.methods.classifier import Settings, SpeakerFrames, TrainingSet
from earmark.methods.ubm import Ubm, adapted_means, at_most, means_without_each_fold

LOSS = Loss(SoftRivals(eta=100), gamma=5)
STEPS = {"weights": 0.06, "means": 0.005, "variances": 0.005}
PARTS = tuple(STEPS)
PASSES = 2
MOST_EXAMPLES = 15_000  # in all; beyond this they are thinned
_NEGLIGIBLE = 1e-3  # as a share of a batch's steepest slope


class UbmMce(Ubm):
    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        return cls.retrain(super().train(enrolment, settings), enrolment)

    @classmethod
    def retrain(cls, arrays: Arrays, enrolment: TrainingSet, parts: Sequence[str] = PARTS) -> Arrays:
        """From the arrays of `ubm`, changing the `parts` named: any of weights, means and variances."""
        background, means = Mixture(**section("background", arrays)), arrays["speakers.means"]
        prepare = partial(_examples, background, max(1, MOST_EXAMPLES // len(means)))
        by_voice = list(enrolment.pool.map(prepare, enrolment.voices, "Scoring held-out clips"))
        examples, handicaps = zip(*chain.from_iterable(by_voice), strict=True)
        labels = np.repeat(np.arange(len(means)), [len(own) for own in by_voice])
        scorer = Rescored(background, means, examples, labels, np.array(handicaps))
        steps = {part: STEPS[part] for part in parts}
        changes = descend(scorer, scorer.unchanged(parts), labels, LOSS, steps=steps, passes=PASSES)
        speakers = scorer.retuning.changed(changes).arrays()
        return arrays | nest("speakers", {part: speakers[part].astype(np.float32) for part in parts})


def _examples(background: Mixture, most: int, voice: SpeakerFrames) -> list[tuple[Selection, float]]:
    """Each with its handicap: how much better the voice's model scores it for having been adapted to it."""
    means = np.concatenate([means_without_each_fold(background, voice)[0], [adapted_means(background, voice.frames)]])
    models = AdaptedSpeakers(background, Mixture(background.weights, means, background.variances))
    examples = []
    for example in at_most(most, voice.examples()):
        selection = select(background, example.frames)
        scores = models.ratios(selection)[0] / len(example.frames)
        examples.append((selection, float(scores[-1] - scores[example.fold])))
    return examples


@dataclass(frozen=True, eq=False)
class Rescored:
    """A discriminant whose parameters are changes to the speakers that have `means` [S, C, D].

    An example's own speaker loses its handicap, so that training meets the errors that new clips will cause.
    """

    background: Mixture
    means: Array
    examples: Sequence[Selection]
    labels: Array
    handicaps: Array

    @property
    def retuning(self) -> Retuning:
        speakers = Mixture(self.background.weights, self.means, self.background.variances)
        return Retuning(speakers, np.array([self.background.size]))

    def unchanged(self, parts: Sequence[str]) -> Arrays:
        return {part: np.zeros(self.means.shape[: 2 if part == "weights" else 3], np.float32) for part in parts}

    def __call__(self, parameters: Arrays, batch: Array) -> tuple[Array, Backward]:
        speakers, examples = self.retuning.changed(parameters), [self.examples[n] for n in batch]
        lengths = np.array([len(example.frames) for example in examples])
        bins = np.repeat(np.arange(len(batch)), lengths)
        scores = AdaptedSpeakers(self.background, speakers).ratios(Selection.join(examples), bins, len(batch))
        scores = scores / lengths[:, None]
        scores[np.arange(len(batch)), self.labels[batch]] -= self.handicaps[batch]

        def backward(slopes: Array) -> Arrays:
            rows = np.ascontiguousarray(coefficients(speakers).swapaxes(1, 2))
            moments = np.zeros_like(rows)
            for s, n in np.argwhere(np.abs(slopes.T) > _NEGLIGIBLE * np.abs(slopes).max()):
                example, scale = examples[n], slopes[n, s] / lengths[n]
                kernels.chosen_moments(example.frames, example.components, rows[s], scale, moments[s])
            return self.retuning.gradients(speakers, Statistics(moments))

        return scores, backward
