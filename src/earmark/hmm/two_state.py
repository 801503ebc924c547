"""Viterbi search in the two-state HMM of Wang and Fan (2002, sections 2.3 and 3.2).

Speech is an initial of 3 frames or more, then a final of 5 or more, over and over. Emissions are [2, T, S], initials
first, and the search runs for all S speakers at once. Arcs cost nothing, so a final that follows a final is one long
final. A clip may begin and end anywhere in a syllable. `reference.two_state` is the same in plain NumPy.
"""

import numpy as np

from earmark.arrays import Array
from earmark.jit import kernel, wide_vectors

INITIAL_FRAMES, FINAL_FRAMES = 3, 5

# A minimum duration is a chain of substates, of which only the last may repeat; the two chains form a ring.
_SUBSTATES = INITIAL_FRAMES + FINAL_FRAMES
_LAST_INITIAL, _LAST_FINAL = INITIAL_FRAMES - 1, _SUBSTATES - 1
_LANES = 16  # This many speakers are searched together, one in each lane of a vector register.


def best_scores(emissions: Array) -> Array:
    """The log-likelihood of each speaker's best path, [S]."""
    return np.asarray(_forward(emissions, None).max(0))


def best_paths(emissions: Array) -> Array:
    """Each speaker's best path, [T, S], which is 0 in an initial and 1 in a final."""
    stayed = np.empty(emissions.shape, bool)
    return _trace_back(stayed, _forward(emissions, stayed).argmax(0))


@kernel
def _forward(emissions: Array, stayed: Array | None) -> Array:
    """The best score that ends in each substate: [substates, S]. `stayed` notes where a last substate repeated."""
    wide_vectors()
    _, frames, speakers = emissions.shape
    out = np.empty((_SUBSTATES, speakers), np.float32)
    scores, emitted = np.empty(_SUBSTATES * _LANES, np.float32), np.zeros((frames, 2 * _LANES), np.float32)
    for first in range(0, speakers, _LANES):
        lanes = min(_LANES, speakers - first)
        for state in range(2):
            for s in range(lanes):
                for t in range(frames):
                    emitted[t, state * _LANES + s] = emissions[state, t, first + s]
        scores[:] = 0
        for t in range(frames):
            if stayed is not None:
                for state, last in enumerate((_LAST_INITIAL * _LANES, _LAST_FINAL * _LANES)):
                    for s in range(lanes):
                        stayed[state, t, first + s] = scores[last + s] > scores[last - _LANES + s]
            for s in range(_LANES):
                moving = scores[_LAST_FINAL * _LANES + s]
                for substate in range(_SUBSTATES):
                    staying = scores[substate * _LANES + s]
                    if substate in (_LAST_INITIAL, _LAST_FINAL) and staying > moving:
                        moving = staying
                    scores[substate * _LANES + s] = moving + emitted[t, (substate > _LAST_INITIAL) * _LANES + s]
                    moving = staying
        out[:, first : first + lanes] = scores.reshape(_SUBSTATES, _LANES)[:, :lanes]
    return out


@kernel
def _trace_back(stayed: Array, ends: Array) -> Array:
    """The paths [T, S] that lead to each speaker's last substate, `ends`."""
    paths = np.empty(stayed.shape[1:], np.int64)
    for s, substate in enumerate(ends):
        for t in range(len(paths) - 1, -1, -1):
            paths[t, s] = substate > _LAST_INITIAL
            if not (substate in (_LAST_INITIAL, _LAST_FINAL) and stayed[paths[t, s], t, s]):
                substate = (substate - 1) % _SUBSTATES
    return paths
