"""The aligner, which finds the initials and finals in Mandarin speech (Wang and Fan, 2002, section 2.3).

It does forced alignment where there is a transcript, and decodes with a free loop of syllables where there is none.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise

import numpy as np

from earmark.arrays import Array, Arrays, unpack
from earmark.data import FOLDER
from earmark.features import Clip
from earmark.features.cepstra import cosine_basis, deltas
from earmark.gaussian import Mixture
from earmark.gaussian.mixture_set import MixtureSet
from earmark.hmm.phones import SILENCE, GraphBuilder
from earmark.hmm.pinyin import Syllable, transcribe
from earmark.hmm.pitch import is_female
from earmark.hmm.viterbi import NON_EMITTING, viterbi

SHIPPED = FOLDER / "aligner.npz"

_QUIET = -13.0  # Any log power below this is the recorder's or the codec's, not the voice's.
_PAUSE_BONUS = 4.0  # Silence gains this where the VAD finds no speech, as one state cannot model every noise.
_SHORTEST = 8  # A syllable has eight states, so it lasts at least this many frames.


def features(clip: Clip) -> Array:
    """The aligner's features [T, 39]: 13 MFCCs with mean normalisation, their deltas and their second deltas."""
    static = np.maximum(clip.fbank[:, 1:-1], _QUIET) @ cosine_basis(clip.fbank.shape[1] - 2, 13)
    static -= static[clip.speech].mean(0)
    return np.hstack([static, deltas(static), deltas(deltas(static))])


def search(
    mixture_set: MixtureSet, frames: Array, speech: Array, transcript: Sequence[Syllable | None], *, whole: bool = True
) -> tuple[Array, int]:
    """Forced alignment of one clip: each frame's state, and the number of the transcript's items that were said.

    If `whole`, the path must reach the end of the transcript. There are no states if the clip is too short for that.
    `speech` marks the frames in which the VAD found speech.
    """
    builder = GraphBuilder.of(transcript)
    graph = builder.graph()
    states, non_emitting = graph.columns, graph.columns == NON_EMITTING
    wanted = np.unique(states[~non_emitting])
    emissions = mixture_set.log_likelihoods(frames, wanted)
    emissions[SILENCE, ~speech] += _PAUSE_BONUS
    nodes = np.arange(len(states))
    start, end = (np.where(at, 0, -np.inf) for at in (nodes == 0, nodes == len(transcript) if whole else non_emitting))
    graph = replace(graph, columns=np.where(non_emitting, NON_EMITTING, np.searchsorted(wanted, states)))
    _, path = viterbi(graph, np.ascontiguousarray(emissions.T), start, end)
    return states[path], builder.done[path[-1]] if len(path) else 0


class Aligner:
    """Speaker-independent HMMs of Mandarin's initials and finals, in two gender-dependent sets.

    `arrays` hold every state's components end to end, the `sizes` of the states, and means for men and for women.
    """

    def __init__(self, arrays: Arrays) -> None:
        weights, means, variances = (arrays[name].astype(float) for name in ("weights", "means", "variances"))
        self.mixture_sets = [MixtureSet.of(Mixture(weights, own, variances), arrays["sizes"]) for own in means]

    @staticmethod
    @cache
    def shipped() -> "Aligner":
        """The aligner that comes with earmark, which is read once."""
        return Aligner(unpack(SHIPPED.read_bytes()))

    def align(
        self, clips: Iterable[Clip], text: str | None = None, gender: str | None = None
    ) -> Iterator[tuple[Clip, Array]]:
        """Each of a recording's clips with the state of every frame.

        A clip takes as much of the transcript as it holds and leaves the rest to the next, so memory does
        not grow with the recording. Where the transcript is too long for the audio, the free loop decides.
        """
        remaining = transcribe(text or "")
        for clip, following in pairwise(chain(clips, [None])):
            assert clip
            mixture_set, frames = self.mixture_sets[is_female(clip, gender)], features(clip)
            window = remaining[: len(frames) // _SHORTEST + 1]
            states, done = search(mixture_set, frames, clip.speech, window or [None], whole=following is None)
            if not len(states):
                states, _ = search(mixture_set, frames, clip.speech, [None])
            remaining = remaining[done:]
            yield clip, states
