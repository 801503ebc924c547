"""`builtin`, `neural` and `fusion`: one design, in which each speaker's profile depends on no other.

A clip becomes `Evidence`; a speaker's evidence becomes a profile; a `Panel` of profiles gives a term for
each acoustic class and one for the embedding; and weights trained by MCE sum the terms to a score.
Nothing here imports Numba, which takes longer to load than a clip takes to identify.
"""
