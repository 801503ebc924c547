"""Training the aligner from transcribed speech alone, with no earlier alignment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.corpus import Recording
from earmark.errors import ListError
from earmark.features import ENERGY_FRONT_END
from earmark.gaussian import Mixture, Statistics, em
from earmark.gaussian.bank import Bank, join
from earmark.hmm.aligner import features, search
from earmark.hmm.phones import FINALS, INITIALS, SILENCE, STATES
from earmark.hmm.pinyin import Syllable, transcribe
from earmark.hmm.pitch import is_female
from earmark.parallel import Pool

SCHEDULE = (1, 1, 1, 1, 1, 1, 2, 2, 2, 4, 4, 8, 8, 16, 32, 32)  # the most components a state, in each round
_FRAMES_A_COMPONENT = 100
_IMAGINED = 2.0
_RELEVANCE = 8.0  # of everyone's means to a gender's


@dataclass(frozen=True, eq=False)
class Utterance:
    frames: Array
    speech: Array
    transcript: list[Syllable]
    female: bool


def utterance(recording: Recording) -> Utterance | None:
    """None unless the recording is one clip with every syllable known."""
    transcript = transcribe(recording.text or "")
    known = [syllable for syllable in transcript if syllable]
    if known != transcript:
        return None
    clip, *more = ENERGY_FRONT_END.clips(recording.blocks())
    return None if more else Utterance(features(clip), clip.speech, known, is_female(clip, recording.gender))


def train(utterances: Sequence[Utterance], pool: Pool, schedule: Sequence[int] = SCHEDULE) -> Arrays:
    """Arrays for `Aligner`: spread the states evenly, then estimate and realign in turn."""
    if not utterances:
        raise ListError("no short recording has a Mandarin transcript; give a list with a 'text' column")
    frames = np.concatenate([u.frames for u in utterances])
    everything = em.train([frames], 1, passes=0)
    mixtures, states = [everything] * STATES, np.concatenate([_evenly(u) for u in utterances])
    for most in pool.track(schedule, len(schedule), "Training the aligner"):
        mixtures = [_estimate(m, frames[states == n], most, everything) for n, m in enumerate(mixtures)]
        bank = Bank.of(join(mixtures), [m.size for m in mixtures])
        states = np.concatenate(list(pool.map(partial(_realign, bank), utterances)))
    female = np.concatenate([np.full(len(u.frames), u.female) for u in utterances])
    means = [
        join([m.adapted(em.accumulate(m, frames[own & (states == n)]), _RELEVANCE) for n, m in enumerate(mixtures)])
        for own in (~female, female)
    ]
    arrays = join(mixtures).arrays() | {"means": Mixture.stack(means).means}
    sizes = np.array([m.size for m in mixtures])
    return {name: array.astype(np.float16) for name, array in arrays.items()} | {"sizes": sizes}


def _evenly(utterance: Utterance) -> Array:
    chain = np.array([s for initial, final in utterance.transcript for s in (*INITIALS[initial], *FINALS[final])])
    spoken = int(utterance.speech.sum())
    states = np.full(len(utterance.frames), SILENCE)
    states[utterance.speech] = chain[np.arange(spoken) * len(chain) // spoken]
    return states


def _estimate(mixture: Mixture, frames: Array, most: int, everything: Mixture) -> Mixture:
    mixture = em.split(mixture, min(most, len(frames) // _FRAMES_A_COMPONENT))
    # A few imagined frames of all speech keep a rare final broad, and an unheard one defined.
    moments = np.hstack([[[1]], everything.means, everything.means**2 + everything.variances])
    for _ in range(3):
        statistics = em.accumulate(mixture, frames) + Statistics(_IMAGINED * moments)
        mixture = em.maximise(statistics, em.VARIANCE_FLOOR * everything.variances[0])
    return mixture


def _realign(bank: Bank, utterance: Utterance) -> Array:
    states, _ = search(bank, utterance.frames, utterance.speech, utterance.transcript)
    return states if len(states) else np.full(len(utterance.frames), -1)
