"""Minimum classification error (MCE) training (Juang and Katagiri, 1992), for any scorer that has a gradient."""

from earmark.mce.descent import Backward, Discriminant, descend
from earmark.mce.loss import BestRivals, Loss, SoftRivals, softmax

__all__ = ["Backward", "BestRivals", "Discriminant", "Loss", "SoftRivals", "descend", "softmax"]
