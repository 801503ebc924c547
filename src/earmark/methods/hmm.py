"""`hmm`: Wang and Fan's two states, a mixture for a speaker's initials and another for their finals."""

import numpy as np

from earmark.arrays import Array
from earmark.errors import UsageError
from earmark.gaussian import Mixture, em
from earmark.gaussian.bank import Bank, join
from earmark.hmm import two_state
from earmark.methods import gmm
from earmark.methods.classifier import Settings, SpeakerFrames, Utterance

REALIGNMENTS = 3
_FEWEST = 10  # frames; a state with fewer learns from all of the speaker's


class Hmm(gmm.Gmm):
    best_scores = staticmethod(two_state.best_scores)
    best_paths = staticmethod(two_state.best_paths)

    @staticmethod
    def divide(components: int) -> list[int]:
        """The paper's 2 + 6, 4 + 12 and 10 + 22."""
        if components < 2:
            raise UsageError("hmm needs a component for each of its two states; give --components 2 or more")
        initials = max(1, components // 4 if components < 32 else components * 5 // 16)
        return [initials, components - initials]

    @staticmethod
    def fit(settings: Settings, sizes: list[int], voice: SpeakerFrames) -> Mixture:
        return from_states(sizes, voice, np.concatenate([aligned(settings, take) for take in voice.utterances]))


def aligned(settings: Settings, take: Utterance) -> Array:
    """Each frame's state by the aligner. The edges of pauses, like a stop's closure, count as initial."""
    from earmark.hmm.aligner import Aligner  # with pypinyin, which scoring can do without
    from earmark.hmm.phones import in_final

    recording = take.recording
    alignment = Aligner.shipped().align(settings.front_end.enrolled_clips(recording), recording.text, recording.gender)
    return np.concatenate([in_final(states)[settings.used(clip)] for clip, states in alignment])


def from_states(sizes: list[int], voice: SpeakerFrames, states: Array) -> Mixture:
    """Train each state on its frames, then re-estimate along the model's own best paths."""
    frames = voice.frames
    floor = gmm.VARIANCE_FLOOR * frames.var(0) + 1e-6

    def members(state: int) -> Array:
        return frames[states == state] if (states == state).sum() >= _FEWEST else frames

    mixtures = [em.train([members(n)], size, floor=gmm.VARIANCE_FLOOR) for n, size in enumerate(sizes)]
    for _ in range(REALIGNMENTS):
        bank = Bank.of(join(mixtures), sizes)
        paths = [two_state.best_paths(bank.log_likelihoods(take.frames)[..., None]) for take in voice.utterances]
        states = np.concatenate(paths)[:, 0]
        mixtures = [em.maximise(em.accumulate(m, members(n)), floor) for n, m in enumerate(mixtures)]
    return join(mixtures)
