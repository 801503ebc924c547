"""Voices without a gallery: whether two recordings hold one person, and a vector for each recording."""

from earmark.comparison.api import compare, compare_trials, embed, embed_all
from earmark.comparison.embedding import Embedding
from earmark.comparison.scoring import Comparison, ScoredTrial

__all__ = ["Comparison", "Embedding", "ScoredTrial", "compare", "compare_trials", "embed", "embed_all"]
