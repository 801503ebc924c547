"""Gaussian mixture models (GMMs) with diagonal covariances: training, adaptation and scoring.

The modules that hold kernels import Numba, which is slow, so this one imports none of them.
"""

from earmark.gaussian.mixture import Mixture, Statistics, expand

__all__ = ["Mixture", "Statistics", "expand"]
