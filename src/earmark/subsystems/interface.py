"""The interface that every subsystem has. Shapes: N clips, S speakers, M terms of a score."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from earmark.arrays import Array, Arrays
from earmark.features import Band, Clip
from earmark.features.front_end import narrowband
from earmark.methods.classifier import Trace
from earmark.subsystems.statistics import DURATIONS, ClipStatistics, durations


class Subsystem(ABC):
    """One way of comparing speech with enrolled speakers, in one band.

    A subsystem is immutable. It starts with nobody enrolled; `enroll` makes one speaker's model from their clips
    alone, and `with_models` gives the subsystem that scores against such models.
    """

    name: ClassVar[str]
    """The subsystem's field in the statistics and in a speaker's model, and the key of its fusion weights."""

    crosses_bands: ClassVar[bool] = False
    """Whether wideband statistics give a rough score against a narrowband model."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What an explanation calls it."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Text that changes whenever stored statistics or models would come out differently."""

    @property
    @abstractmethod
    def statistics_type(self) -> np.dtype[Any]:
        """The type of one clip's statistics, which holds only float32."""

    @property
    @abstractmethod
    def model_type(self) -> np.dtype[Any]:
        """The type of one speaker's model."""

    @abstractmethod
    def extract(self, clips: Sequence[Clip]) -> Array:
        """The statistics [N] of clips that each have some seconds of speech. They add from clip to clip."""

    @abstractmethod
    def enroll(self, statistics: ClipStatistics) -> Array:
        """The model of the speaker of all these clips."""

    @abstractmethod
    def with_models(self, models: Array) -> Self:
        """The same subsystem, scoring against `models` [S]."""

    @abstractmethod
    def score(self, statistics: ClipStatistics) -> Array:
        """Raw scores [N, M, S], higher for a likelier speaker. The back end weights the M terms and sums them."""

    @abstractmethod
    def trace(self, clip: Clip, part: ClipStatistics, whole: ClipStatistics, weights: Array) -> tuple[Array, Trace]:
        """The frames of `clip` that count, as a mask, and the share of each in `weights @ score(whole)`.

        `part` is the clip's own statistics, and `whole` a sum that includes them.
        """

    def extract_narrowband(self, clips: Sequence[Clip]) -> Array:
        """The statistics that wideband `clips` would have had by telephone."""
        return self.extract([narrowband(clip) for clip in clips])

    def approximate_scores(self, statistics: ClipStatistics) -> Array:
        """Scores [S] for one clip that are good enough to pick a shortlist, and may cost less than `score`."""
        return np.asarray(self.score(statistics)[0].sum(0))

    def adaptation(self, speakers: Sequence[ClipStatistics], size: int) -> Arrays:
        """What it learns, for `adapted`, from the clips of some `speakers` of a large gallery of `size`."""
        return {}

    def adapted(self, adaptation: Arrays) -> Self:
        """The same subsystem with what `adaptation` learnt."""
        return self


def layout(subsystems: Sequence[Subsystem]) -> np.dtype[Any]:
    """The type of one clip's statistics under all of `subsystems`."""
    return np.dtype(DURATIONS + [(each.name, each.statistics_type) for each in subsystems])


def extract(subsystems: Sequence[Subsystem], clips: Sequence[Clip], band: Band) -> ClipStatistics:
    """The statistics of `clips`, which all have one bandwidth, under the `subsystems` of `band`."""
    records = np.zeros(len(clips), layout(subsystems))
    if clips:
        records["seconds"], records["wideband_seconds"], records["noisy_seconds"] = np.transpose(
            [durations(clip) for clip in clips]
        )
        records["wideband_seconds"] *= band
        for each in subsystems:
            records[each.name] = each.extract(clips) if clips[0].band is band else each.extract_narrowband(clips)
    return ClipStatistics.from_records(records)
