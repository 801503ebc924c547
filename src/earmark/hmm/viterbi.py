"""Viterbi search through a sparse graph of states. `reference.viterbi` is the same in plain NumPy.

Shapes: T steps, N states, K columns of emission scores.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from earmark.arrays import Array
from earmark.jit import kernel

NON_EMITTING = -1


@dataclass(frozen=True, eq=False)
class Graph:
    """An HMM's states and arcs, with the arcs sorted by the state that they lead to.

    State n emits column `columns[n]`, and is reached by the arcs `bounds[n]` up to `bounds[n + 1]`. A state whose
    column is `NON_EMITTING` takes no time, so that through it every state can lead to every other by 2N arcs. An arc
    between two such states must lead to the higher number.
    """

    columns: Array
    bounds: Array
    sources: Array
    weights: Array

    @classmethod
    def of(cls, columns: ArrayLike, sources: ArrayLike, targets: ArrayLike, weights: ArrayLike) -> Self:
        """A graph from arcs in any order. Weights are added to a path's score, and a tie goes to the earlier arc."""
        columns, order = np.asarray(columns, np.int64), np.argsort(targets, kind="stable")
        bounds = np.searchsorted(np.asarray(targets)[order], np.arange(len(columns) + 1))
        return cls(columns, bounds, np.asarray(sources, np.int64)[order], np.asarray(weights, float)[order])

    @classmethod
    def loop(cls, size: int, switch: float) -> Self:
        """An ergodic HMM in which state n emits column n, staying is free, and any change of state costs `switch`."""
        states, hub = np.arange(size), np.full(size, size)
        weights = np.repeat([0, 0, -switch], size)
        return cls.of([*states, NON_EMITTING], np.r_[states, states, hub], np.r_[states, hub, states], weights)


def viterbi(
    graph: Graph, emissions: Array, start: Array | None = None, end: Array | None = None
) -> tuple[float, Array]:
    """The best path's score and its emitting state at each step, or -inf and nothing if there is no path.

    `emissions` is [T, K]. `start` [N] scores where the path stands before its first arc, and `end` [N]
    where it stops; by default anywhere, for nothing. Keeps T × N pointers, of two bytes for most graphs.
    """
    size = len(graph.columns)
    scores = np.zeros(size) if start is None else start.astype(float)
    pointers = np.empty((len(emissions) + 1, size), np.uint16 if size <= 2**16 else np.uint32)
    _forward(graph.columns, graph.bounds, graph.sources, graph.weights, emissions, scores, pointers)
    scores += 0 if end is None else end
    last = int(scores.argmax())
    if scores[last] == -np.inf:
        return -np.inf, np.empty(0, np.int64)
    return float(scores[last]), _trace_back(graph.columns, pointers, last)


@kernel
def _forward(
    columns: Array,
    bounds: Array,
    sources: Array,
    weights: Array,
    emissions: Array,
    scores: Array,
    pointers: Array,
) -> None:
    """The forward pass, which advances `scores` to the last step and notes each best origin in `pointers`."""
    emitting, non_emitting = np.flatnonzero(columns != NON_EMITTING), np.flatnonzero(columns == NON_EMITTING)
    before = scores.copy()
    for t in range(len(pointers)):
        if t:
            for n in range(len(scores)):
                before[n], scores[n] = scores[n], -np.inf
            for state in emitting:
                best, origin = -np.inf, state
                for arc in range(bounds[state], bounds[state + 1]):
                    if before[sources[arc]] + weights[arc] > best:
                        best, origin = before[sources[arc]] + weights[arc], sources[arc]
                scores[state], pointers[t, state] = best + emissions[t - 1, columns[state]], origin
        for state in non_emitting:
            for arc in range(bounds[state], bounds[state + 1]):
                if scores[sources[arc]] + weights[arc] > scores[state]:
                    scores[state], pointers[t, state] = scores[sources[arc]] + weights[arc], sources[arc]


@kernel
def _trace_back(columns: Array, pointers: Array, state: int) -> Array:
    """The emitting states that `pointers` lead through, back from the last `state`."""
    path = np.empty(len(pointers) - 1, np.int64)
    for t in range(len(path), 0, -1):
        while columns[state] == NON_EMITTING:
            state = int(pointers[t, state])
        path[t - 1] = state
        state = int(pointers[t, state])
    return path
