"""Wang and Fan's syllable: an initial of 3 frames or more, then a final of 5 or more, over and over.

Emissions are [2, T, S], initials first, and the search runs for all S speakers at once. Arcs cost nothing,
so a final that follows a final is one long final. A clip may begin and end anywhere in a syllable.
"""

import numpy as np

from earmark.arrays import Array
from earmark.jit import kernel, wide_vectors

INITIAL_FRAMES, FINAL_FRAMES = 3, 5

# A minimum duration is a chain of places, of which only the last may repeat; the two chains form a ring.
_PLACES = INITIAL_FRAMES + FINAL_FRAMES
_LAST_INITIAL, _LAST_FINAL = INITIAL_FRAMES - 1, _PLACES - 1


def best_scores(emissions: Array) -> Array:
    """[S]."""
    return np.asarray(_forward(np.ascontiguousarray(emissions))[0].max(0))


def best_paths(emissions: Array) -> Array:
    """[T, S]: 0 in an initial and 1 in a final."""
    scores, stayed = _forward(np.ascontiguousarray(emissions))
    return _trace_back(stayed, scores.argmax(0))


@kernel
def _forward(emissions: Array) -> tuple[Array, Array]:
    wide_vectors()
    _, frames, speakers = emissions.shape
    scores, before = np.zeros((_PLACES, speakers), np.float32), np.zeros((_PLACES, speakers), np.float32)
    stayed = np.empty(emissions.shape, np.bool_)
    for t in range(frames):
        scores, before = before, scores
        for place in range(_PLACES):
            state = int(place > _LAST_INITIAL)
            out, moving, staying = scores[place], before[place - 1], before[place]
            emitted, choices = emissions[state, t], stayed[state, t]
            if place in (_LAST_INITIAL, _LAST_FINAL):
                for s in range(speakers):
                    stay = staying[s] > moving[s]
                    out[s], choices[s] = (staying[s] if stay else moving[s]) + emitted[s], stay
            else:
                for s in range(speakers):
                    out[s] = moving[s] + emitted[s]
    return scores, stayed


@kernel
def _trace_back(stayed: Array, ends: Array) -> Array:
    paths = np.empty(stayed.shape[1:], np.int64)
    for s, place in enumerate(ends):
        for t in range(len(paths) - 1, -1, -1):
            paths[t, s] = place > _LAST_INITIAL
            if not (place in (_LAST_INITIAL, _LAST_FINAL) and stayed[paths[t, s], t, s]):
                place = (place - 1) % _PLACES
    return paths
