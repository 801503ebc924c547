"""`hmm`: a two-state HMM for each speaker, with one GMM for initials and one for finals.

This is the system of Wang and Fan (2002, section 2.3).
"""

import numpy as np

from earmark.arrays import Array
from earmark.errors import UsageError
from earmark.gaussian import Mixture, em
from earmark.gaussian.mixture_set import MixtureSet, join
from earmark.hmm import two_state
from earmark.methods import gmm
from earmark.methods.classifier import Settings, SpeakerFrames, Utterance

REALIGNMENTS = 3
_FEWEST = 10  # A state with fewer frames than this learns from all of the speaker's.


class Hmm(gmm.Gmm):
    """The classifier that picks the speaker whose two-state HMM has the best Viterbi path through a clip."""

    best_scores = staticmethod(two_state.best_scores)
    best_paths = staticmethod(two_state.best_paths)

    @staticmethod
    def divide(components: int) -> list[int]:
        """The components for initials and for finals, which include the paper's 2 + 6, 4 + 12 and 10 + 22."""
        if components < 2:
            raise UsageError("hmm needs a component for each of its two states; give --components 2 or more")
        initials = max(1, components // 4 if components < 32 else components * 5 // 16)
        return [initials, components - initials]

    @staticmethod
    def fit(settings: Settings, sizes: list[int], voice: SpeakerFrames) -> Mixture:
        """One speaker's two GMMs, starting from the aligner's division of the speech."""
        return from_states(
            sizes, voice, np.concatenate([aligned(settings, utterance) for utterance in voice.utterances])
        )


def aligned(settings: Settings, utterance: Utterance) -> Array:
    """Whether the aligner puts each frame in a final. The edges of pauses, like a stop's closure, count as initial."""
    from earmark.hmm.aligner import Aligner  # It imports pypinyin, which scoring can do without.
    from earmark.hmm.phones import in_final

    recording = utterance.recording
    alignment = Aligner.shipped().align(settings.front_end.enrolled_clips(recording), recording.text, recording.gender)
    return np.concatenate([in_final(states)[settings.used(clip)] for clip, states in alignment])


def from_states(sizes: list[int], voice: SpeakerFrames, states: Array) -> Mixture:
    """The two GMMs, trained on the frames that `states` gives to each and then re-estimated by Viterbi training."""
    frames = voice.frames
    floor = gmm.VARIANCE_FLOOR * frames.var(0) + 1e-6

    def members(state: int) -> Array:
        return frames[states == state] if (states == state).sum() >= _FEWEST else frames

    mixtures = [em.train([members(n)], size, floor=gmm.VARIANCE_FLOOR) for n, size in enumerate(sizes)]
    for _ in range(REALIGNMENTS):
        mixture_set = MixtureSet.of(join(mixtures), sizes)
        paths = [
            two_state.best_paths(mixture_set.log_likelihoods(utterance.frames)[..., None])
            for utterance in voice.utterances
        ]
        states = np.concatenate(paths)[:, 0]
        mixtures = [em.maximise(em.accumulate(m, members(n)), floor) for n, m in enumerate(mixtures)]
    return join(mixtures)
