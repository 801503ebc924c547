"""Mixtures of diagonal Gaussians. Modules with kernels import Numba, so this one imports none of them."""

from earmark.gaussian.mixture import Mixture, Statistics, expand

__all__ = ["Mixture", "Statistics", "expand"]
