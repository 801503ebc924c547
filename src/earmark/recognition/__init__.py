"""Enrolled speakers in memory, and the answers that they give."""
