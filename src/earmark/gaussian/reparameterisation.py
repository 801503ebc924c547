"""The reparameterisation that lets MCE training move a GMM's parameters without constraints."""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.gaussian.mixture import Mixture, Statistics


@dataclass(frozen=True, eq=False)
class Reparameterisation:
    """GMMs expressed as unconstrained changes to the `original` ones.

    Weights and variances change in their logarithms, so they stay positive, and means change in units of the original
    standard deviation. `sizes` cuts the components into states, in each of which the weights sum to 1.
    """

    original: Mixture
    sizes: Array

    def changed(self, changes: Arrays) -> Mixture:
        """The GMMs after `changes` to any of "weights", "means" and "variances". The others stay as they were."""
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
        """The gradient, with respect to each kind of change, of the log-likelihood of some frames.

        `statistics` are those of the frames under the `changed` GMMs.
        """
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
