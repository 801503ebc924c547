"""What the papers' methods share: they learn from all speakers at once, and choose among them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.corpus import Recording
from earmark.features import ENERGY_FRONT_END, FRONT_END, Clip, FrontEnd
from earmark.gaussian import Mixture
from earmark.methods.feature_sets import NARROW, FeatureSet, suh_kim, wang_fan
from earmark.parallel import Pool

FOLDS = 5


@dataclass(frozen=True)
class Settings:
    """The front end and model sizes with which a classifier is trained.

    `pauses` says whether frames without speech are modelled too. `components` is the size of a GMM, by default the
    method's own, and `classes` is the number of acoustic classes of `dsw`. If `background` holds a UBM, the methods
    that adapt one use it instead of training their own on the enrolment data.
    """

    features: FeatureSet = NARROW
    pauses: bool = False
    components: int | None = None
    classes: int = 32
    background: Mixture | None = None
    front_end: FrontEnd = FRONT_END

    def used(self, clip: Clip) -> Array:
        """The mask of the clip's frames that are modelled."""
        return clip.speech | self.pauses

    def frames(self, clip: Clip) -> Array:
        """The features [T, D] of the clip's frames that are modelled."""
        return np.asarray(self.features(clip)[self.used(clip)])


PRESETS = {
    "suh-kim": Settings(suh_kim, pauses=True, components=512, front_end=ENERGY_FRONT_END),
    "wang-fan": Settings(wang_fan, components=32, front_end=ENERGY_FRONT_END),
}


@dataclass(frozen=True, eq=False)
class Utterance:
    """A training example: frames [T, D] from `recording`, and the cross-validation fold that holds them out."""

    recording: Recording
    frames: Array
    fold: int


@dataclass(frozen=True, eq=False)
class SpeakerFrames:
    """One speaker's enrolment utterances, as features."""

    utterances: Sequence[Utterance]

    @classmethod
    def of(cls, settings: Settings, recordings: Sequence[Recording], most: float = np.inf) -> Self:
        """The features of one speaker's recordings. Reading stops once there are `most` frames."""
        parts: list[Array] = []
        ends = [0]
        for recording in recordings:
            if ends[-1] >= most:
                break
            ends.append(ends[-1])
            for clip in settings.front_end.enrolled_clips(recording):
                parts.append(settings.frames(clip))
                ends[-1] += len(parts[-1])
                if ends[-1] >= most:
                    break
        frames = np.concatenate(parts)
        voice = cls(list(map(Utterance, recordings, np.split(frames, ends[1:-1]), folds(recordings))))
        vars(voice)["frames"] = frames  # The utterances are views of this array, so nothing is held twice.
        return voice

    @cached_property
    def frames(self) -> Array:
        """The frames of all the utterances, end to end, [T, D]."""
        return np.concatenate([utterance.frames for utterance in self.utterances])

    def examples(self, length: int = 1000) -> list[Utterance]:
        """The utterances, cut into examples of at most `length` frames that lie in two folds or more.

        If all the utterances share a fold, as when there is one recording, each is divided among the folds by time.
        """
        alone = len({utterance.fold for utterance in self.utterances}) == 1
        examples = []
        for utterance in self.utterances:
            count = max(-(-len(utterance.frames) // length), FOLDS if alone else 1)
            for n, frames in enumerate(np.array_split(utterance.frames, count)):
                fold = n * FOLDS // count if alone else utterance.fold
                examples.append(replace(utterance, frames=frames, fold=fold))
        return examples


def folds(recordings: Sequence[Recording]) -> list[int]:
    """The cross-validation fold of each of a speaker's recordings.

    Folds go by session if there are several, or else by group or recording. Copies share their source's fold.
    """
    by_session = len({recording.session for recording in recordings}) > 1
    by_group: dict[object, int] = {}
    units: dict[object, int] = {}
    return [
        by_group.setdefault(
            recording.group or n,
            units.setdefault(recording.session if by_session else recording.group or n, len(units)) % FOLDS,
        )
        for n, recording in enumerate(recordings)
    ]


class TrainingSet:
    """The enrolment features of all speakers.

    `pool` keeps them, perhaps in other processes, so `voices` and `shards` are reached through its `map` or `keep`.
    """

    def __init__(self, voices: Sequence[SpeakerFrames], pool: Pool) -> None:
        self.voices, self.pool = voices, pool

    @cached_property
    def shards(self) -> Sequence[Array]:
        """Each speaker's frames as one array [T, D]."""
        return self.pool.keep(_frames, self.voices)


def _frames(voice: SpeakerFrames) -> Array:
    return voice.frames


@dataclass(frozen=True, eq=False)
class Trace:
    """A clip's score, broken down by frame: each frame's class, and the terms [T, S] of `weights × scores + bias`.

    It is `exact` if the mean of those terms over the frames is the clip's score.
    """

    classes: Array
    scores: Array
    weights: Array
    bias: Array | float = 0.0
    exact: bool = True

    @classmethod
    def estimated(cls, scores: Array) -> Self:
        """The trace of a score that is no sum over frames, and has been shared out among them."""
        return cls(np.zeros(len(scores), int), scores, np.ones_like(scores), exact=False)


class Classifier(ABC):
    """A closed-set speaker classifier, which is trained on all speakers at once.

    It is built from the arrays that `train` returns, which are all that a gallery stores of it.
    """

    @abstractmethod
    def __init__(self, arrays: Arrays) -> None: ...

    @classmethod
    @abstractmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays:
        """The arrays of a classifier for the speakers in `enrolment`."""

    @abstractmethod
    def scores(self, frames: Array) -> Array:
        """Each speaker's score [S], where higher is likelier. It is a mean over frames, so clips can be pooled."""

    def trace(self, frames: Array) -> Trace | None:
        """The scores broken down by frame, or None if this classifier's score is not a sum over frames."""
        return None
