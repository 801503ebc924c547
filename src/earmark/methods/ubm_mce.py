"""`ubm-mce`: the speakers of `ubm`, retrained by MCE (the MCE-GMM of Suh and Kim, 2014)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.gaussian import Mixture, Statistics, kernels
from earmark.gaussian.adapted import AdaptedSpeakers, Selection, coefficients, select
from earmark.gaussian.reparameterisation import Reparameterisation
from earmark.mce import Backward, Loss, SoftRivals, descend
from earmark.methods.classifier import Settings, SpeakerFrames, TrainingSet
from earmark.methods.ubm import Ubm, adapted_means, at_most, means_without_each_fold

LOSS = Loss(SoftRivals(eta=100), gamma=5)
STEPS = {"weights": 0.06, "means": 0.005, "variances": 0.005}
PARTS = tuple(STEPS)
PASSES = 2
MOST_EXAMPLES = 15_000  # Beyond this many examples in all, they are thinned.
_NEGLIGIBLE = 1e-3  # A slope below this share of its batch's steepest is not worth a backward pass.


class UbmMce(Ubm):
    """`Ubm` with MCE training after MAP adaptation. It scores in the same way."""

    @classmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        """The UBM and every speaker's weights, means and variances, by MAP and then by MCE."""
        return cls.retrain(super().train(enrolment, settings), enrolment)

    @classmethod
    def retrain(cls, arrays: Arrays, enrolment: TrainingSet, parts: Sequence[str] = PARTS) -> Arrays:
        """The arrays of `ubm` after MCE training of `parts`, which are any of weights, means and variances."""
        background, means = Mixture(**section("background", arrays)), arrays["speakers.means"]
        prepare = partial(_examples, background, max(1, MOST_EXAMPLES // len(means)))
        by_voice = list(enrolment.pool.map(prepare, enrolment.voices, "Scoring held-out clips"))
        examples, optimism = zip(*chain.from_iterable(by_voice), strict=True)
        labels = np.repeat(np.arange(len(means)), [len(own) for own in by_voice])
        scorer = AdaptedDiscriminant(background, means, examples, labels, np.array(optimism))
        steps = {part: STEPS[part] for part in parts}
        changes = descend(scorer, scorer.unchanged(parts), labels, LOSS, steps=steps, passes=PASSES)
        speakers = scorer.reparameterisation.changed(changes).arrays()
        return arrays | nest("speakers", {part: speakers[part].astype(np.float32) for part in parts})


def _examples(background: Mixture, most: int, voice: SpeakerFrames) -> list[tuple[Selection, float]]:
    """A speaker's examples, each with its optimism: what its score gains because the model was adapted to it."""
    means = np.concatenate([means_without_each_fold(background, voice)[0], [adapted_means(background, voice.frames)]])
    models = AdaptedSpeakers(background, Mixture(background.weights, means, background.variances))
    examples = []
    for example in at_most(most, voice.examples()):
        selection = select(background, example.frames)
        scores = models.ratios(selection)[0] / len(example.frames)
        examples.append((selection, float(scores[-1] - scores[example.fold])))
    return examples


@dataclass(frozen=True, eq=False)
class AdaptedDiscriminant:
    """The discriminant functions of `ubm`, whose parameters are changes to the speakers with `means` [S, C, D].

    Each example's `optimism` is taken off its true speaker's score, so that training meets the errors that new clips
    will cause.
    """

    background: Mixture
    means: Array
    examples: Sequence[Selection]
    labels: Array
    optimism: Array

    @property
    def reparameterisation(self) -> Reparameterisation:
        """The speakers' GMMs as functions of the parameters."""
        speakers = Mixture(self.background.weights, self.means, self.background.variances)
        return Reparameterisation(speakers, np.array([self.background.size]))

    def unchanged(self, parts: Sequence[str]) -> Arrays:
        """The parameters for `parts` that give the original models."""
        return {part: np.zeros(self.means.shape[: 2 if part == "weights" else 3], np.float32) for part in parts}

    def __call__(self, parameters: Arrays, batch: Array) -> tuple[Array, Backward]:
        speakers, examples = self.reparameterisation.changed(parameters), [self.examples[n] for n in batch]
        lengths = np.array([len(example.frames) for example in examples])
        bins = np.repeat(np.arange(len(batch)), lengths)
        scores = AdaptedSpeakers(self.background, speakers).ratios(Selection.join(examples), bins, len(batch))
        scores = scores / lengths[:, None]
        scores[np.arange(len(batch)), self.labels[batch]] -= self.optimism[batch]

        def backward(slopes: Array) -> Arrays:
            rows = np.ascontiguousarray(coefficients(speakers).swapaxes(1, 2))
            moments = np.zeros_like(rows)
            for s, n in np.argwhere(np.abs(slopes.T) > _NEGLIGIBLE * np.abs(slopes).max()):
                example, scale = examples[n], slopes[n, s] / lengths[n]
                kernels.chosen_moments(example.frames, example.components, rows[s], scale, moments[s])
            return self.reparameterisation.gradients(speakers, Statistics(moments))

        return scores, backward
