"""Mixtures as unconstrained changes to the original ones, which gradient descent may move freely."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.gaussian.mixture import Mixture, Statistics


@dataclass(frozen=True, eq=False)
class Retuning:
    """Weights and variances change in their logarithms, and means in standard deviations.

    `sizes` cuts the components into states, in each of which the weights sum to 1. A part that is
    missing from the changes stays as it was.
    """

    original: Mixture
    sizes: Array

    def changed(self, changes: Arrays) -> Mixture:
        weights, means, variances = self.original.arrays().values()
        if "weights" in changes:
            weights = weights * np.exp(changes["weights"])
            weights = weights / self._state_totals(weights)
        if "means" in changes:
            means = means + np.sqrt(variances) * changes["means"]
        if "variances" in changes:
            variances = variances * np.exp(changes["variances"])
        return Mixture(weights, means, variances)

    def gradients(self, changed: Mixture, statistics: Statistics) -> Arrays:
        """Of the log-likelihood of the frames that gave `statistics` under `changed`."""
        counts, means, variances = statistics.zeroth[..., None], changed.means, changed.variances
        residual = statistics.first - counts * means
        scatter = statistics.second - means * (statistics.first + residual)
        return {
            "weights": statistics.zeroth - changed.weights * self._state_totals(statistics.zeroth),
            "means": residual / variances * np.sqrt(self.original.variances),
            "variances": (scatter / variances - counts) / 2,
        }

    def _state_totals(self, values: Array) -> Array:
        totals = np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes, axis=-1)
        return np.repeat(totals, self.sizes, axis=-1)
