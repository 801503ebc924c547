"""Flat-start training of the aligner, from transcribed speech with no earlier alignment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.corpus import Recording
from earmark.errors import ListError
from earmark.features import ENERGY_FRONT_END
from earmark.gaussian import Mixture, Statistics, em
from earmark.gaussian.mixture_set import MixtureSet, join
from earmark.hmm.aligner import features, search
from earmark.hmm.phones import FINALS, INITIALS, SILENCE, STATES
from earmark.hmm.pinyin import Syllable, transcribe
from earmark.hmm.pitch import is_female
from earmark.parallel import Pool

SCHEDULE = (1, 1, 1, 1, 1, 1, 2, 2, 2, 4, 4, 8, 8, 16, 32, 32)  # the most components a state, in each round
_FRAMES_A_COMPONENT = 100
_PRIOR_FRAMES = 2.0
_RELEVANCE = 8.0  # This is the relevance factor with which the means are adapted to each gender.


@dataclass(frozen=True, eq=False)
class TranscribedClip:
    """A training example: the aligner's features, the VAD's marks, the syllables said, and the gender set."""

    frames: Array
    speech: Array
    transcript: list[Syllable]
    female: bool


def utterance(recording: Recording) -> TranscribedClip | None:
    """A recording as a training example, or None unless it is one clip in which every syllable is known."""
    transcript = transcribe(recording.text or "")
    known = [syllable for syllable in transcript if syllable]
    if known != transcript:
        return None
    clip, *more = ENERGY_FRONT_END.clips(recording.blocks())
    return None if more else TranscribedClip(features(clip), clip.speech, known, is_female(clip, recording.gender))


def train(utterances: Sequence[TranscribedClip], pool: Pool, schedule: Sequence[int] = SCHEDULE) -> Arrays:
    """The arrays of an `Aligner`, by Viterbi training.

    The states start evenly spread over the speech. Each round of `schedule` then estimates their GMMs and realigns. At
    the end, the means are adapted to each gender by MAP.
    """
    if not utterances:
        raise ListError("no short recording has a Mandarin transcript; give a list with a 'text' column")
    frames = np.concatenate([u.frames for u in utterances])
    overall = em.train([frames], 1, passes=0)
    mixtures, states = [overall] * STATES, np.concatenate([_evenly(u) for u in utterances])
    for most in pool.track(schedule, len(schedule), "Training the aligner"):
        mixtures = [_estimate(m, frames[states == n], most, overall) for n, m in enumerate(mixtures)]
        mixture_set = MixtureSet.of(join(mixtures), [m.size for m in mixtures])
        states = np.concatenate(list(pool.map(partial(_realign, mixture_set), utterances)))
    female = np.concatenate([np.full(len(u.frames), u.female) for u in utterances])
    means = [
        join([m.adapted(em.accumulate(m, frames[own & (states == n)]), _RELEVANCE) for n, m in enumerate(mixtures)])
        for own in (~female, female)
    ]
    arrays = join(mixtures).arrays() | {"means": Mixture.stack(means).means}
    sizes = np.array([m.size for m in mixtures])
    return {name: array.astype(np.float16) for name, array in arrays.items()} | {"sizes": sizes}


def _evenly(utterance: TranscribedClip) -> Array:
    chain = np.array([s for initial, final in utterance.transcript for s in (*INITIALS[initial], *FINALS[final])])
    spoken = int(utterance.speech.sum())
    states = np.full(len(utterance.frames), SILENCE)
    states[utterance.speech] = chain[np.arange(spoken) * len(chain) // spoken]
    return states


def _estimate(mixture: Mixture, frames: Array, most: int, overall: Mixture) -> Mixture:
    mixture = em.split(mixture, min(most, len(frames) // _FRAMES_A_COMPONENT))
    # A prior worth a few frames of all speech keeps a rare final broad, and an unheard one defined.
    moments = np.hstack([[[1]], overall.means, overall.means**2 + overall.variances])
    for _ in range(3):
        statistics = em.accumulate(mixture, frames) + Statistics(_PRIOR_FRAMES * moments)
        mixture = em.maximise(statistics, em.VARIANCE_FLOOR * overall.variances[0])
    return mixture


def _realign(mixture_set: MixtureSet, utterance: TranscribedClip) -> Array:
    states, _ = search(mixture_set, utterance.frames, utterance.speech, utterance.transcript)
    return states if len(states) else np.full(len(utterance.frames), -1)
