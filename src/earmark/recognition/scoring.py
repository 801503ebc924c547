"""The enrolled speakers of one band, from a clip's statistics to the back end's decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from earmark.arrays import Array
from earmark.backend import Backend, Decision, Quality
from earmark.subsystems import ClipStatistics, Subsystem

EXHAUSTIVE = 256  # In a gallery of more speakers than this, only a shortlist is scored in full.
_SHORTLIST = 64
_COHORT = 128  # This many fixed speakers show how a large gallery scores a clip in general.


def model_type(subsystems: Sequence[Subsystem]) -> np.dtype[Any]:
    """The type of a speaker's model: the seconds of speech behind it, and then a field for each subsystem."""
    return np.dtype([("seconds", "<f4"), *((each.name, each.model_type) for each in subsystems)])


def enroll(subsystems: Sequence[Subsystem], statistics: ClipStatistics) -> Array:
    """The model of the speaker of these clips, which are of one band. With no clips, it is all zeros."""
    model = np.zeros((), model_type(subsystems))
    if len(statistics):
        model["seconds"] = statistics.by_condition().seconds[0]
        for each in subsystems:
            model[each.name] = each.enroll(statistics)
    return model


@dataclass(frozen=True, eq=False)
class BandScorer:
    """The subsystems and back end of one band, with the `models` [S] of the speakers."""

    subsystems: tuple[Subsystem, ...]
    backend: Backend
    models: Array

    def enrolled(self, speakers: Array | slice | list[int]) -> list[Subsystem]:
        """The subsystems, holding the models of `speakers`."""
        return [each.with_models(self.models[each.name][speakers]) for each in self.subsystems]

    def raw_scores(self, statistics: ClipStatistics) -> dict[str, Array]:
        """Each subsystem's uncalibrated scores [N, M, S] against everyone."""
        return _raw_scores(self._everyone, statistics)

    def decide(
        self,
        statistics: ClipStatistics,
        contenders: Array,
        size: int,
        favourite: int | None = None,
        without: int | None = None,
        same_channel: bool = True,
    ) -> Decision:
        """The decision on one clip among `size` speakers, of whom this band scores the mask `contenders`.

        The others score -inf. The threshold suits `favourite`, by default the best. The speaker `without` is treated
        as if they were not enrolled.
        """
        scores = np.full(len(self.models), -np.inf)
        scores[self._cohort] = self.backend.fuse(_raw_scores(self._cohort_subsystems, statistics))[0]
        if len(self._present) > EXHAUSTIVE:
            shortlist = self._shortlist(statistics, contenders, favourite)
            scores[shortlist] = self.backend.fuse(_raw_scores(self.enrolled(shortlist), statistics))[0]
        contending = np.where(contenders, scores, -np.inf)
        best = int(contending.argmax()) if favourite is None else favourite
        quality = Quality(
            size=size,
            seconds=float(statistics.seconds[0]),
            noisiness=float(statistics.noisiness[0]),
            enrolled_seconds=float(self.models["seconds"][best]),
            channel_similarity=same_channel
            * sum(each.channel_similarity(statistics).item() for each in self.enrolled([best])),
            cohort=scores[self._cohort[(self._cohort != best) & (self._cohort != without)]],
        )
        return self.backend.decide(contending, quality)

    def _shortlist(self, statistics: ClipStatistics, contenders: Array, favourite: int | None) -> Array:
        cheapest = min(self._everyone, key=lambda each: each.statistics_type.itemsize)
        approximate = np.where(contenders, cheapest.approximate_scores(statistics), -np.inf)
        shortlist = np.argpartition(-approximate, _SHORTLIST)[:_SHORTLIST]
        return shortlist if favourite is None else np.append(shortlist, favourite)

    @cached_property
    def _present(self) -> Array:
        return np.flatnonzero(self.models["seconds"])

    @cached_property
    def _cohort(self) -> Array:
        present = self._present
        return present if len(present) <= EXHAUSTIVE else present[:: -(-len(present) // _COHORT)]

    @cached_property
    def _cohort_subsystems(self) -> list[Subsystem]:
        return self.enrolled(self._cohort)

    @cached_property
    def _everyone(self) -> list[Subsystem]:
        return self.enrolled(slice(None))


def _raw_scores(subsystems: Sequence[Subsystem], statistics: ClipStatistics) -> dict[str, Array]:
    return {each.name: each.score(statistics) for each in subsystems}
