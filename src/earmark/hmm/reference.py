"""What each Viterbi kernel computes, in plain NumPy: to read, to step through, and to test the kernels against.

They are far slower than the kernels, and nothing in earmark calls them. Shapes: T frames, N states, S speakers.
"""

import numpy as np

from earmark.arrays import Array
from earmark.hmm.two_state import FINAL_FRAMES, INITIAL_FRAMES
from earmark.hmm.viterbi import NON_EMITTING, Graph


def viterbi(graph: Graph, emissions: Array, start: Array | float = 0, end: Array | float = 0) -> tuple[float, Array]:
    """The reference for `viterbi.viterbi` and its two kernels, on a dense matrix of arcs."""
    size, emitting = len(graph.columns), graph.columns != NON_EMITTING
    arcs = np.full((size, size), -np.inf)
    np.maximum.at(arcs, (graph.sources, np.repeat(np.arange(size), np.diff(graph.bounds))), graph.weights)
    # Each state keeps the score of its best path so far, and the path itself.
    scores, paths = np.zeros(size) + start, np.zeros((size, 0), int)
    for t in range(len(emissions) + 1):
        for state in np.flatnonzero(~emitting):
            offers = scores + arcs[:, state]
            if offers.max() > scores[state]:
                scores[state], paths[state] = offers.max(), paths[offers.argmax()]
        if t < len(emissions):
            offers = scores[:, None] + arcs
            scores = np.where(emitting, offers.max(0) + emissions[t, graph.columns], -np.inf)
            paths = np.column_stack([paths[offers.argmax(0)], np.arange(size)])
    scores = scores + end
    return float(scores.max()), paths[scores.argmax()] if scores.max() > -np.inf else np.empty(0, int)


def two_state(emissions: Array) -> tuple[Array, Array]:
    """The reference for `two_state.best_scores` [S] and `best_paths` [T, S], from emissions [2, T, S].

    The model is a ring of three states for the initial and five for the final. Only the last of each may repeat.
    """
    columns = np.repeat([0, 1], [INITIAL_FRAMES, FINAL_FRAMES])
    ring, loops = np.arange(len(columns)), [INITIAL_FRAMES - 1, len(columns) - 1]
    graph = Graph.of(columns, np.r_[ring, loops], np.r_[np.roll(ring, -1), loops], np.zeros(len(ring) + len(loops)))
    scores, paths = zip(*(viterbi(graph, own) for own in emissions.T), strict=True)
    return np.array(scores), columns[np.array(paths).T]
