"""N-best rescoring: a large gallery's own `dsw-plus`, which settles close calls between its speakers.

Trained on the gallery's audio with nothing normalised away, it knows its speakers' rooms and microphones as well
as their voices. So it only reorders candidates, and never makes a clip likelier to be given a name.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays, section
from earmark.corpus import Recording
from earmark.features import Clip
from earmark.gaussian import Mixture, expand
from earmark.methods.class_weights import FreeRule
from earmark.methods.classifier import Settings, SpeakerFrames, TrainingSet
from earmark.methods.feature_sets import PartlyNormalisedMfcc
from earmark.parallel import Pool

SIZES = range(20, 401)  # of the galleries that have one: fewer speakers teach too little, and more cost too much
SAY = {"builtin": (1.5, 32), "fusion": (0.6, 8)}  # its weight, and how many of the leading candidates it hears

_FRONT_ENDS = (
    PartlyNormalisedMfcc(20, 3850, 24, 12, mask=0, centring=0),
    PartlyNormalisedMfcc(20, 7600, 30, 12, mask=0, centring=0),
)
_COMPONENTS = 256
_MOST_FRAMES, _MOST_EACH, _MOST_FOR_BACKGROUND = 4_000_000, 20_000, 500_000
_CLOSE = 3.0  # the largest lead, in units of the umpire's weight, that is worth its time
_FULL_SAY = 2.5  # seconds of speech; with less, its weight is lower
_BEST = 5  # components for each frame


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
    """From the arrays of `train`. Speakers are numbered in the order of their ids."""

    def __init__(self, arrays: Arrays, method: str) -> None:
        self._arrays, (self._weight, self._heard) = arrays, SAY[method]
        self._background, self._classes = (Mixture(**section(name, arrays)) for name in ("background", "classes"))
        self._rule = FreeRule.linear(section("rule", arrays))
        self._rows = np.argsort(arrays["ids"])

    def bonuses(self, clip: Clip, noisiness: float, scores: Array) -> Array | None:
        """What to add to each speaker's score; None if the call is clear, or the clip unlike the enrolment."""
        leaders, wide = np.argsort(-scores)[: self._heard], bool(self._arrays["wide"])
        weight = self._weight * min(1, clip.speech_seconds / _FULL_SAY) ** 0.5
        close = scores[leaders[0]] - scores[leaders[1]] < _CLOSE * weight
        if not close or bool(clip.band) != wide or noisiness > self._arrays["noisiness"]:
            return None
        own = self.scores(Settings(_FRONT_ENDS[wide]).frames(clip), leaders)
        bonuses = np.zeros(len(scores))
        bonuses[leaders] = weight * (own - own.min()) / (own.std() + 1e-9)
        return bonuses

    def scores(self, frames: Array, speakers: Array) -> Array:
        """`DswPlus.scores` for a few speakers, which NumPy gives long before Numba would have loaded."""
        background, rows, terms = self._background, self._rows[speakers], expand(frames)
        densities = terms @ background.coefficients
        best = np.argpartition(-densities, min(_BEST, background.size) - 1)[:, :_BEST].T
        densities = np.take_along_axis(densities.T, best, 0)[..., None]
        means, centres = self._arrays["speakers.means"][rows].swapaxes(0, 1), background.means[:, None]
        slopes = np.subtract(means, centres, dtype=np.float32, order="C") / background.variances[:, None].astype("f4")
        middles = np.vecdot(slopes, np.add(means, centres, dtype=np.float32)) / 2
        gains = np.stack([(slopes[chosen] @ frames[..., None])[..., 0] - middles[chosen] for chosen in best])
        ratios = _log_sum(densities + gains) - _log_sum(densities)
        members = (terms @ self._classes.coefficients).argmax(1)
        weights, bias = (array[:, rows][members] for array in self._rule)
        return np.asarray((weights * ratios + bias).mean(0))


def _log_sum(logs: Array) -> Array:
    top = logs.max(0)
    return np.asarray(top + np.log(np.exp(logs - top).sum(0)))


def _enrolment(speakers: Mapping[int, Sequence[Recording]], wide: bool, most: int, pool: Pool) -> TrainingSet:
    read = partial(SpeakerFrames.of, Settings(_FRONT_ENDS[wide]), most=most)
    return TrainingSet(pool.keep(read, list(speakers.values()), "Reading"), pool)


def _every(step: int, frames: Array) -> Array:
    return np.ascontiguousarray(frames[::step])
