"""A large gallery's own `dsw-plus`, which settles close calls between its speakers.

Trained on the gallery's audio with nothing normalised away, it knows its speakers' rooms and microphones as well
as their voices. So it only reorders candidates, and never makes a clip likelier to be given a name.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from earmark.arrays import Array, Arrays, section
from earmark.corpus import Recording
from earmark.features import Clip
from earmark.gaussian import Mixture
from earmark.methods.classifier import Classifier, Enrolment, Settings, Voice
from earmark.methods.front_ends import Modern
from earmark.parallel import Pool

SIZES = range(20, 401)  # of the galleries that have one: fewer speakers teach too little, and more cost too much
WEIGHTS = {"builtin": 2.0, "fusion": 1.0}

_FRONT_ENDS = Modern(20, 3850, 24, 12, mask=0, centring=0), Modern(20, 7600, 30, 12, mask=0, centring=0)
_COMPONENTS = 256
_MOST_FRAMES, _MOST_EACH, _MOST_FOR_BACKGROUND = 4_000_000, 20_000, 500_000
_CLOSE = 2.5  # the largest lead, in units of the umpire's weight, that is worth its time


def train(speakers: Mapping[int, Sequence[Recording]], wide: bool, noisiness: float, pool: Pool) -> Arrays:
    """It will judge clips that are `wide` or not, and no noisier than `noisiness`, as the enrolment is."""
    from earmark.gaussian import em
    from earmark.methods.dsw import DswPlus

    enrolment = _enrolment(speakers, wide, min(_MOST_EACH, _MOST_FRAMES // len(speakers)), pool)
    frames = sum(pool.map(len, enrolment.shards))
    thinned = pool.keep(partial(_every, frames // _MOST_FOR_BACKGROUND + 1), enrolment.shards)
    background = em.train(thinned, min(_COMPONENTS, 1 + frames // 300), pool, passes=6, stage="Refining")
    scope = {"ids": np.array(list(speakers)), "wide": np.array(wide), "noisiness": np.array(noisiness)}
    return DswPlus.train(enrolment, Settings(background=background)) | scope


def extend(arrays: Arrays, speakers: Mapping[int, Sequence[Recording]], pool: Pool) -> Arrays:
    """With new means for `speakers`. Until the next training, they get only the weights that all share."""
    from earmark.methods.ubm import adapted_means

    shards = _enrolment(speakers, bool(arrays["wide"]), _MOST_EACH, pool).shards
    means = list(pool.map(partial(adapted_means, Mixture(**section("background", arrays))), shards))
    kept = ~np.isin(arrays["ids"], list(speakers))
    changed = {name: np.pad(arrays[name][:, kept], [(0, 0), (0, len(means))]) for name in ("rule.own", "rule.bias")}
    changed["speakers.means"] = np.concatenate([arrays["speakers.means"][kept], means])
    return arrays | changed | {"ids": np.append(arrays["ids"][kept], list(speakers))}


class Umpire:
    """From the arrays of `train`, for the speakers `ids` in their order, which is ascending."""

    def __init__(self, arrays: Arrays, ids: Sequence[int], weight: float) -> None:
        self._arrays, self._weight = arrays, weight
        self._positions = np.searchsorted(ids, arrays["ids"])

    def bonuses(self, clip: Clip, noisiness: float, scores: Array) -> Array | None:
        """What to add to each speaker's score; None if the call is clear, or the clip unlike the enrolment."""
        second, best = np.partition(scores, -2)[-2:]
        wide, familiar = bool(self._arrays["wide"]), noisiness <= self._arrays["noisiness"]
        if best - second > _CLOSE * self._weight or clip.activity.wide != wide or not familiar:
            return None
        own = self._classifier.scores(Settings(_FRONT_ENDS[wide]).frames(clip))
        bonuses = np.zeros(len(scores))
        # Only standing out counts: on another day or microphone, nobody does by much.
        bonuses[self._positions] = self._weight * np.maximum((own - own.mean()) / own.std() - 1, 0)
        return bonuses

    @cached_property
    def _classifier(self) -> Classifier:
        from earmark.methods.dsw import DswPlus  # loads Numba, which most clips never need

        return DswPlus(self._arrays)


def _enrolment(speakers: Mapping[int, Sequence[Recording]], wide: bool, most: int, pool: Pool) -> Enrolment:
    read = partial(Voice.of, Settings(_FRONT_ENDS[wide]), most=most)
    return Enrolment(pool.keep(read, list(speakers.values()), "Reading"), pool)


def _every(step: int, frames: Array) -> Array:
    return np.ascontiguousarray(frames[::step])
