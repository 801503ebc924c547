"""Why a recording got its answer: Suh and Kim's Figure 1, for any method."""

from earmark.explain.explanation import Expert, Explanation, explain

__all__ = ["Expert", "Explanation", "explain"]
