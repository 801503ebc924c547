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
_BLOCK = 100  # This many clips are scored at once, which keeps the temporary arrays small.
_COHORT = 128  # This many fixed speakers show how a large gallery scores a clip in general.


def model_type(subsystems: Sequence[Subsystem]) -> np.dtype[Any]:
    """The type of a speaker's model: the seconds and noisiness of its speech, and a field for each subsystem."""
    return np.dtype([("seconds", "<f4"), ("noisiness", "<f4"), *((each.name, each.model_type) for each in subsystems)])


def enroll(subsystems: Sequence[Subsystem], statistics: ClipStatistics) -> Array:
    """The model of the speaker of these clips, which are of one band. With no clips, it is all zeros."""
    model = np.zeros((), model_type(subsystems))
    if len(statistics):
        seconds = statistics.condition_weights[0] * statistics.seconds
        model["seconds"], model["noisiness"] = seconds.sum(), np.average(statistics.noisiness, weights=seconds)
        for each in subsystems:
            model[each.name] = each.enroll(statistics)
    return model


def raw_scores(subsystems: Sequence[Subsystem], statistics: ClipStatistics) -> dict[str, Array]:
    """Each subsystem's uncalibrated scores [N, M, S] against the models that it holds."""
    return {each.name: each.score(statistics) for each in subsystems}


@dataclass(frozen=True, eq=False)
class BandScorer:
    """The subsystems and back end of one band, with the `models` [S] of the speakers."""

    subsystems: tuple[Subsystem, ...]
    backend: Backend
    models: Array

    def enrolled(self, speakers: Array | slice | list[int]) -> list[Subsystem]:
        """The subsystems, holding the models of `speakers`."""
        return [each.with_models(self.models[each.name][speakers]) for each in self.subsystems]

    @cached_property
    def everyone(self) -> list[Subsystem]:
        """The subsystems, holding all the models."""
        return self.enrolled(slice(None))

    def scores(self, statistics: ClipStatistics) -> Array:
        """The fused scores [N, S] against everyone, before calibration."""
        blocks = (statistics[start : start + _BLOCK] for start in range(0, len(statistics), _BLOCK))
        return np.concatenate([self._fused(self.everyone, block) for block in blocks])

    def decide(
        self,
        statistics: ClipStatistics,
        contenders: Array,
        size: int,
        favourite: int | None = None,
        without: int | None = None,
    ) -> Decision:
        """The decision on one clip among `size` speakers, of whom this band scores the mask `contenders`.

        The others score -inf. The threshold suits `favourite`, by default the best. The speaker `without` is treated
        as if they were not enrolled.
        """
        scores = np.full(len(self.models), -np.inf)
        scores[self._cohort] = self._fused(self._cohort_subsystems, statistics)[0]
        if len(self._present) > EXHAUSTIVE:
            shortlist = self._shortlist(statistics, contenders, favourite)
            scores[shortlist] = self._fused(self.enrolled(shortlist), statistics)[0]
        contending = np.where(contenders, scores, -np.inf)
        best = int(contending.argmax()) if favourite is None else favourite
        cohort = scores[self._cohort[(self._cohort != best) & (self._cohort != without)]]
        quality = Quality(
            size=size,
            seconds=float(statistics.seconds[0]),
            noisiness=float(statistics.noisiness[0]),
            enrolled_seconds=float(self.models["seconds"][best]),
            enrolled_noisiness=float(self.models["noisiness"][best]),
            cohort_size=len(cohort),
            cohort_mean=cohort.sum() / max(len(cohort), 1),
        )
        return self.backend.decide(contending, quality)

    def _fused(self, subsystems: Sequence[Subsystem], statistics: ClipStatistics) -> Array:
        return self.backend.fuse(raw_scores(subsystems, statistics))

    def _shortlist(self, statistics: ClipStatistics, contenders: Array, favourite: int | None) -> Array:
        cheapest = min(self.everyone, key=lambda each: each.statistics_type.itemsize)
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
