"""Why a recording got its answer: Suh and Kim's Figure 1, for any method."""

from earmark.explain.explanation import Explanation, explain
from earmark.explain.reasons import Expert

__all__ = ["Expert", "Explanation", "explain"]
