"""The aligner's HMM states, and the decoding graph that a transcript allows.

Silence has one state, each initial three and each final five (Wang and Fan, 2002, section 2.3).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from earmark.arrays import Array
from earmark.hmm.pinyin import Syllable, syllables
from earmark.hmm.viterbi import NON_EMITTING, Graph

_INITIALS = ["", *"b p m f d t n l g k h j q x zh ch sh r z c s".split()]  # noqa: SIM905
_FINALS = (
    "a ai an ang ao e ei en eng er i i(z) i(zh) ia ian iang iao ie in ing iong iou n o ong ou "  # noqa: SIM905
    "u ua uai uan uang uei uen ueng uo v van ve vn".split()
)
SILENCE = 0
INITIALS = {name: range(1 + 3 * n, 4 + 3 * n) for n, name in enumerate(_INITIALS)}
_FIRST_FINAL = 1 + 3 * len(INITIALS)
FINALS = {name: range(_FIRST_FINAL + 5 * n, _FIRST_FINAL + 5 * n + 5) for n, name in enumerate(_FINALS)}
STATES = _FIRST_FINAL + 5 * len(FINALS)

_OPENS = {SILENCE: ""} | {states[0]: name.split("(")[0] for name, states in [*INITIALS.items(), *FINALS.items()]}
_NULL = INITIALS[""]

SYLLABLE_COST = 25.0  # This is the insertion penalty of a free loop, which would otherwise hear too many syllables.
GUESS_COST = 2.0  # A loop inside a transcript pays this for each frame, or it would take the known syllables' frames.


def in_final(states: Array) -> Array:
    """Whether each state belongs to a final. The null initial does, because it is only the onset of its final."""
    return np.asarray((states >= _FIRST_FINAL) | np.isin(states, _NULL))


def phones(states: Array) -> Iterator[tuple[int, str]]:
    """The first frame and the pinyin of each initial, final and silence (empty) in a path of states."""
    onset = None
    for frame in np.flatnonzero(np.diff(states, prepend=-1)).tolist():
        if states[frame] == _NULL[0]:
            onset = frame
        elif states[frame] in _OPENS:
            yield frame if onset is None else onset, _OPENS[states[frame]]
            onset = None


@dataclass
class GraphBuilder:
    """A decoding graph in the making.

    Each node has its HMM state in `states`, and in `done` the number of the transcript's items that are said on
    reaching it. An arc is a source, a target and a weight.
    """

    states: list[int] = field(default_factory=list)
    done: list[int] = field(default_factory=list)
    arcs: list[tuple[int, int, float]] = field(default_factory=list)

    @classmethod
    def of(cls, transcript: Sequence[Syllable | None]) -> "GraphBuilder":
        """The graph of a transcript, in which None stands for any syllables.

        Node n is the non-emitting state before item n, where a silence may fall.
        """
        gaps = range(len(transcript) + 1)
        builder = cls([NON_EMITTING] * len(gaps), list(gaps))
        for gap in gaps:
            silence, _ = builder._chain([SILENCE], gap)
            builder.arcs += [(gap, silence, 0), (silence, gap, 0)]
        for gap, syllable in enumerate(transcript):
            if syllable:
                first, last = builder._chain([*INITIALS[syllable.initial], *FINALS[syllable.final]], gap + 1)
                builder.arcs += [(gap, first, 0), (last, gap + 1, 0)]
            else:
                builder._loop(gap, GUESS_COST if len(transcript) > 1 else 0)
        return builder

    def graph(self) -> Graph:
        """The graph in the form that `viterbi` takes, with HMM states as its columns."""
        return Graph.of(self.states, *zip(*self.arcs, strict=True))

    def _chain(self, states: Sequence[int], done: int, cost: float = 0) -> tuple[int, int]:
        """Add a left-to-right HMM that pays `cost` for each frame, and return its first and last nodes."""
        nodes = range(len(self.states), len(self.states) + len(states))
        self.states += states
        self.done += [done] * len(states)
        self.arcs += [(node, node, -cost) for node in nodes] + [(*pair, -cost) for pair in pairwise(nodes)]
        return nodes[0], nodes[-1]

    def _loop(self, gap: int, cost: float) -> None:
        """Add a free loop of all syllables at node `gap`. They share one copy of each initial and final."""
        initials = {name: self._chain(states, gap, cost) for name, states in INITIALS.items()}
        finals = {name: self._chain(states, gap, cost) for name, states in FINALS.items()}
        self.arcs += [(gap, first, -SYLLABLE_COST) for first, _ in initials.values()]
        self.arcs += [(initials[initial][1], finals[final][0], 0) for initial, final in syllables().values()]
        self.arcs += [(last, gap, 0) for _, last in finals.values()]
        self.arcs.append((gap, gap + 1, 0))
