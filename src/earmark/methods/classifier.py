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
    """With a `background`, adapted methods start from it instead of training one on the enrolment data."""

    features: FeatureSet = NARROW
    pauses: bool = False
    components: int | None = None
    classes: int = 32
    background: Mixture | None = None
    front_end: FrontEnd = FRONT_END

    def used(self, clip: Clip) -> Array:
        """Which of the clip's frames are modelled."""
        return clip.speech | self.pauses

    def frames(self, clip: Clip) -> Array:
        return np.asarray(self.features(clip)[self.used(clip)])


PRESETS = {
    "suh-kim": Settings(suh_kim, pauses=True, components=512, front_end=ENERGY_FRONT_END),
    "wang-fan": Settings(wang_fan, components=32, front_end=ENERGY_FRONT_END),
}


@dataclass(frozen=True, eq=False)
class Utterance:
    """Frames [T, D] from `recording`, and the fold in which they are held out."""

    recording: Recording
    frames: Array
    fold: int


@dataclass(frozen=True, eq=False)
class SpeakerFrames:
    """One speaker's enrolment."""

    utterances: Sequence[Utterance]

    @classmethod
    def of(cls, settings: Settings, recordings: Sequence[Recording], most: float = np.inf) -> Self:
        """Stops reading once it has `most` frames."""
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
        vars(voice)["frames"] = frames  # the takes are views of it, so nothing is held twice
        return voice

    @cached_property
    def frames(self) -> Array:
        return np.concatenate([take.frames for take in self.utterances])

    def examples(self, length: int = 1000) -> list[Utterance]:
        """Takes of at most `length` frames in two folds or more: by stretches, if there is one recording."""
        alone = len({take.fold for take in self.utterances}) == 1
        examples = []
        for take in self.utterances:
            count = max(-(-len(take.frames) // length), FOLDS if alone else 1)
            for n, frames in enumerate(np.array_split(take.frames, count)):
                examples.append(replace(take, frames=frames, fold=n * FOLDS // count if alone else take.fold))
        return examples


def folds(recordings: Sequence[Recording]) -> list[int]:
    """By session if there are several, else by group or recording. Copies share their source's fold."""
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
    """Everyone's frames, which `pool` keeps: reach `voices` and `shards` through its `map` or `keep`."""

    def __init__(self, voices: Sequence[SpeakerFrames], pool: Pool) -> None:
        self.voices, self.pool = voices, pool

    @cached_property
    def shards(self) -> Sequence[Array]:
        return self.pool.keep(_frames, self.voices)


def _frames(voice: SpeakerFrames) -> Array:
    return voice.frames


@dataclass(frozen=True, eq=False)
class Trace:
    """A score frame by frame: each frame's class, and [T, S] terms of `weights × scores + bias`."""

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
    """Built from the arrays that `train` returns, which is all that a gallery stores of it."""

    @abstractmethod
    def __init__(self, arrays: Arrays) -> None: ...

    @classmethod
    @abstractmethod
    def train(cls, enrolment: TrainingSet, settings: Settings) -> Arrays: ...

    @abstractmethod
    def scores(self, frames: Array) -> Array:
        """One for each voice, in order; higher is likelier. Averaged over frames, so that clips can be pooled."""

    def trace(self, frames: Array) -> Trace | None:
        """None where a score is no sum over frames."""
        return None
