"""One band's parameters, from the examples' statistics.

Weights and thresholds come from trials on corpora, languages and rooms that the ISV and WCCN behind those trials
never met, so that they hold for a user's recordings too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from earmark.arrays import Array
from earmark.backend import Backend
from earmark.backend.fitting import Decisions, fit
from earmark.backend.fusion import train_weights
from earmark.features import Band
from earmark.neural import Network
from earmark.recognition.background import BandParameters
from earmark.recognition.method import SUBSYSTEMS
from earmark.subsystems import ClipStatistics
from earmark.subsystems.embedding import EmbeddingSubsystem
from earmark.subsystems.gmm import GmmSubsystem
from earmark.subsystems.isv import Isv
from earmark.subsystems.wccn import within_covariance
from earmark.training.corpus import FOLDS
from earmark.training.examples import Condition
from earmark.training.trials import Trials

GMM_WEIGHT = 0.02
"""The weight of the GMM's score beside the embedding's cosine. More helps within one sitting, and harms across days."""

_BLOCK = 512  # clips that are compensated at once
_SAME_DAY_STRIDE = 3  # Clips from the enrolment's own sitting flatter the GMM, so only every third trains its weights.


@dataclass(frozen=True, eq=False)
class Examples:
    """The `statistics` and `labels` of all examples, with the `gmms` of both bands and the `network` that made them."""

    gmms: Sequence[GmmSubsystem]
    network: Network | None
    statistics: ClipStatistics
    labels: Array


def fit_band(examples: Examples, band: Band) -> BandParameters:
    """The parameters of one band, for each method that the examples allow."""
    gmm, rows = examples.gmms[band], np.flatnonzero(examples.statistics.bands == band)
    held_out = list(held_out_trials(examples, band))
    backends = fit_backends(held_out)
    del held_out
    return BandParameters(gmm.ubm, gmm.classes, *_compensation(examples, rows), backends)


def held_out_trials(examples: Examples, band: Band) -> Iterator[Trials]:
    """Each fold's trials, apart and in shared rooms, with the ISV and WCCN of the other folds."""
    rows = np.flatnonzero(examples.statistics.bands == band)
    for fold in range(FOLDS):
        labels = examples.labels[rows]
        isv, within = _compensation(examples, rows[labels["fold"] != fold])
        inside = (labels["fold"] == fold) & (labels["complete"] > 0)
        gmm, clips = replace(examples.gmms[band], isv=isv), examples.statistics[rows[inside]]
        for start in range(0, len(clips), _BLOCK):
            block = clips[start : start + _BLOCK].records
            gmm.compensate(block[gmm.name])
            clips.values[start : start + _BLOCK] = ClipStatistics.from_records(block).values
        subsystems = [gmm, *([EmbeddingSubsystem.of(examples.network, within)] if examples.network else [])]
        both = (Trials.of(clips, labels[inside], subsystems, shared) for shared in (False, True))
        yield from filter(None, both)


def fit_backends(held_out: Sequence[Trials]) -> dict[str, Backend]:
    """The back end of each method whose subsystems the trials have."""
    class_weights = _class_weights(held_out)
    available = {"gmm": GMM_WEIGHT * class_weights, "embedding": np.ones(1)}
    methods = {
        method: {name: available[name].astype(np.float32) for name in names}
        for method, names in SUBSYSTEMS.items()
        if held_out[0].raw.keys() >= set(names)
    }
    strongest = max(methods.values(), key=len)
    rivals = [trials.rivals(trials.scores(strongest)) for trials in held_out]
    backends = {}
    for method, weights in methods.items():
        scores = [trials.scores(weights) for trials in held_out]
        spread = float(np.concatenate([own[mask] for own, mask in zip(scores, rivals, strict=True)]).std())
        rng = np.random.default_rng(0)
        parts = [
            vars(decisions).values()
            for trials, own, mask in zip(held_out, scores, rivals, strict=True)
            for decisions in trials.decisions(own / spread, mask, rng)
        ]
        calibration = fit(Decisions(*map(np.concatenate, zip(*parts, strict=True))))
        backends[method] = Backend({name: own / spread for name, own in weights.items()}, calibration)
    return backends


def _class_weights(held_out: Sequence[Trials]) -> Array:
    """The mean of the weights that MCE finds in each set of trials, by the number of its clips."""
    found, counts = [], []
    for trials in held_out:
        rows = np.union1d(np.flatnonzero(trials.unheard)[::_SAME_DAY_STRIDE], np.flatnonzero(trials.other_day))
        if len(rows):
            found.append(train_weights(trials.raw["gmm"][rows].astype(np.float32), trials.own[rows]))
            counts.append(len(rows))
    return np.asarray(np.average(found, axis=0, weights=counts))


def _compensation(examples: Examples, rows: Array) -> tuple[Isv, Array]:
    """The ISV, and the embeddings' within-speaker covariance, which is empty without a network."""
    labels, statistics = examples.labels, examples.statistics
    speakers = [rows[labels["speaker"][rows] == speaker] for speaker in np.unique(labels["speaker"][rows])]
    # A very short clip differs from its speaker's mean by what is said, which is no channel.
    long = [own[labels["condition"][own] != Condition.SHORT] for own in speakers]
    gmm = (statistics[own].records["gmm"] for own in long if len(own))
    isv = Isv.train(((own["counts"], own["offsets"]) for own in gmm), sum(map(len, long)))
    if not examples.network:
        return isv, np.empty((0, 0), np.float32)
    embedded = (own[labels["complete"][own] > 0] for own in speakers)
    return isv, within_covariance([statistics[own].records["embedding"].copy() for own in embedded if len(own) > 1])
