"""Back-end adaptation: what a large gallery learns from its own speakers.

The subsystems learn how these people's clips vary. The calibration learns how alike their voices are, by letting each
speaker play a stranger to the rest.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.backend import Quality
from earmark.backend.backend import correction
from earmark.features import Band
from earmark.recognition.method import Method
from earmark.recognition.scoring import BandScorer, enroll
from earmark.subsystems import ClipStatistics

FEWEST_SPEAKERS, MOST_SPEAKERS = 20, 200

_MOST_CLIPS = 80  # of each speaker in each band
_TRIALS = 1200  # clips that are tried as strangers'
_HALF_TRUST = 10  # With this many speakers, a gallery's own trials would count as much as the background's.
_SAME_PERSON = 1.0  # Two names are one voice if their clips pass each other's threshold by this much, on average.


def adapt(method: Method, speakers: Iterable[ClipStatistics]) -> Arrays:
    """What is learnt from each speaker's original and augmented clips. It is nothing in a small gallery."""
    by_band: dict[Band, list[ClipStatistics]] = {band: [] for band in Band}
    for clips in speakers:
        for band, present in by_band.items():
            if len(rows := np.flatnonzero(clips.bands == band)):
                present.append(clips[rows[:: len(rows) // _MOST_CLIPS + 1]])
    adaptation: Arrays = {}
    for band, present in by_band.items():
        if len(present) >= FEWEST_SPEAKERS:
            models = np.stack([enroll(method.subsystems[band], clips) for clips in present])
            scorer = method.scorer(band, models)
            adaptation |= nest(band.name, _of_subsystems(scorer, present, len(present)) | _of_backend(scorer, present))
    return adaptation


def scorers(method: Method, models: Array, adaptation: Arrays) -> list[BandScorer]:
    """Each band's scorer for `models` [2, S], with what `adapt` learnt."""
    return [_adapted(method.scorer(band, models[band]), section(band.name, adaptation)) for band in Band]


def _adapted(scorer: BandScorer, adaptation: Arrays) -> BandScorer:
    subsystems = (each.adapted(own) if (own := section(each.name, adaptation)) else each for each in scorer.subsystems)
    corrections: dict[str, Any] = section("backend", adaptation)
    return BandScorer(tuple(subsystems), replace(scorer.backend, **corrections), scorer.models)


def _of_subsystems(scorer: BandScorer, speakers: Sequence[ClipStatistics], size: int) -> Arrays:
    adaptation: Arrays = {}
    for each in scorer.subsystems:
        adaptation |= nest(each.name, each.adaptation(speakers, size))
    return adaptation


def _of_backend(scorer: BandScorer, speakers: Sequence[ClipStatistics]) -> Arrays:
    size, rng = len(speakers), np.random.default_rng(0)
    trials = [clips[rng.permutation(len(clips))[: _TRIALS // size + 1]] for clips in speakers]
    # The subsystems will not have met a real stranger, so each half is scored with what the other half teaches.
    halves = [list(range(half, size, 2)) for half in (0, 1)]
    scores = []
    for tried, teaching in halves, halves[::-1]:
        adapted = _adapted(scorer, _of_subsystems(scorer, [speakers[n] for n in teaching], size))
        scores.append(adapted.scores(ClipStatistics.join([trials[n] for n in tried])))
    order = halves[0] + halves[1]
    owners = np.repeat(order, [len(trials[n]) for n in order])
    clips = ClipStatistics.join([trials[n] for n in order])
    identifying, verifying = _strangers_positions(scorer, clips, np.concatenate(scores), owners)
    trust = size / (size + _HALF_TRUST)
    return {"backend.identifying": correction(identifying, trust), "backend.verifying": correction(verifying, trust)}


def _strangers_positions(
    scorer: BandScorer, clips: ClipStatistics, scores: Array, owners: Array
) -> tuple[Array, Array]:
    """The tail positions of each clip's best score against the other speakers, and of all its single scores."""
    count = len(scorer.models)
    own = owners[:, None] == np.arange(count)
    cohort_mean = (np.where(own, 0, scores).sum(1, keepdims=True) - scores) / (count - 2)
    enrolment = scorer.models["seconds"], scorer.models["noisiness"]
    measures = clips.seconds[:, None], clips.noisiness[:, None], *enrolment, count - 2, cohort_mean
    alone, among_all = (scorer.backend.positions(scores, Quality(size, *measures)) for size in (1, count - 1))
    mutual = own.T @ among_all / own.sum(0)[:, None]
    mutual = np.where(np.eye(count), -np.inf, (mutual + mutual.T) / 2)
    # One person under two names is no stranger. Only two who are each other's nearest are excused, so that a whole
    # gallery of like voices is not.
    duplicates = (mutual == mutual.max(0)) & (mutual == mutual.max(1)[:, None]) & (mutual > _SAME_PERSON)
    rivals = ~own & ~duplicates[owners]
    return among_all[np.arange(len(scores)), np.where(rivals, scores, -np.inf).argmax(1)], alone[rivals]
