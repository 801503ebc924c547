"""Hidden Markov models: Viterbi search and the Mandarin aligner. Its modules import Numba; this does not."""
