"""Hidden Markov models (HMMs): Viterbi search, the two-state speaker model, and the Mandarin aligner.

Its modules import Numba, which is slow, so this one imports none of them.
"""
