"""Finding the initials and finals in Mandarin speech, with a transcript or without."""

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
from earmark.gaussian.bank import Bank
from earmark.hmm.phones import SILENCE, Network
from earmark.hmm.pinyin import Syllable, transcribe
from earmark.hmm.pitch import is_female
from earmark.hmm.viterbi import HUB, viterbi

SHIPPED = FOLDER / "aligner.npz"

_QUIET = -13.0  # log power; any less is the recorder's or the codec's, not the voice's
_PAUSE_BONUS = 4.0  # for silence where no speech was detected, as one state cannot know every kind of noise
_SHORTEST = 8  # frames in a syllable


def features(clip: Clip) -> Array:
    """13 cepstra less their mean, with deltas and second deltas."""
    static = np.maximum(clip.fbank[:, 1:-1], _QUIET) @ cosine_basis(clip.fbank.shape[1] - 2, 13)
    static -= static[clip.speech].mean(0)
    return np.hstack([static, deltas(static), deltas(deltas(static))])


def search(
    bank: Bank, frames: Array, speech: Array, transcript: Sequence[Syllable | None], *, whole: bool = True
) -> tuple[Array, int]:
    """Each frame's state, and how many items were said: all, if `whole`. No states if they cannot fit."""
    network = Network.of(transcript)
    graph = network.graph()
    states, hubs = graph.columns, graph.columns == HUB
    wanted = np.unique(states[~hubs])
    emissions = bank.log_likelihoods(frames, wanted)
    emissions[SILENCE, ~speech] += _PAUSE_BONUS
    nodes = np.arange(len(states))
    start, end = (np.where(at, 0, -np.inf) for at in (nodes == 0, nodes == len(transcript) if whole else hubs))
    graph = replace(graph, columns=np.where(hubs, HUB, np.searchsorted(wanted, states)))
    _, path = viterbi(graph, np.ascontiguousarray(emissions.T), start, end)
    return states[path], network.done[path[-1]] if len(path) else 0


class Aligner:
    """`arrays` hold every state's components end to end, their `sizes`, and means for men and for women."""

    def __init__(self, arrays: Arrays) -> None:
        weights, means, variances = (arrays[name].astype(float) for name in ("weights", "means", "variances"))
        self.banks = [Bank.of(Mixture(weights, own, variances), arrays["sizes"]) for own in means]

    @staticmethod
    @cache
    def shipped() -> "Aligner":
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
            bank, frames = self.banks[is_female(clip, gender)], features(clip)
            window = remaining[: len(frames) // _SHORTEST + 1]
            states, done = search(bank, frames, clip.speech, window or [None], whole=following is None)
            if not len(states):
                states, _ = search(bank, frames, clip.speech, [None])
            remaining = remaining[done:]
            yield clip, states
