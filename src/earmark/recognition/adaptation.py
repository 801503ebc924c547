"""Back-end adaptation: what a large gallery learns about its own speakers from their held-out clips, in one band."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from earmark.arrays import Array, Arrays, nest, section
from earmark.backend.fusion import stranger_spread, train_weights
from earmark.methods.classifier import FOLDS
from earmark.recognition.scoring import BandScorer, enroll
from earmark.subsystems import ClipStatistics

FEWEST_SPEAKERS = 20

_HALF_TRUST, _REACH, _TESTS = 70, 0.5, 3000
_TRIALS = 600
_TAIL = 1.25  # a Gumbel's distance from its 90th to its 99th percentile, over that from its 50th to its 90th
_FAMILIARITY = 15.0  # over the gallery's size: how much better adaptation keeps apart the speakers that it has met


def adapted(scorer: BandScorer, adaptation: Arrays) -> BandScorer:
    """The scorer with what `adapt` learnt."""
    subsystems = tuple(
        each.adapted(own) if (own := section(each.name, adaptation)) else each for each in scorer.subsystems
    )
    backend = replace(scorer.backend, weights=section("weights", adaptation) or scorer.backend.weights)
    if "threshold" in adaptation:
        offset, scale = adaptation["threshold"]
        backend = replace(backend, threshold_offset=float(offset), tail_scale=float(scale))
    return BandScorer(subsystems, backend, scorer.models)


def adapt(scorer: BandScorer, speakers: Sequence[tuple[ClipStatistics, Array]]) -> Arrays:
    """`speakers` holds each one's clips in the scorer's band, and the fold of each clip."""
    speakers = [(clips, folds) for clips, folds in speakers if len(clips)]
    if (size := len(speakers)) < FEWEST_SPEAKERS:
        return {}
    adaptation = _refined(scorer, [(clips, folds) for clips, folds in speakers if len(np.unique(folds)) > 1])
    models = np.stack([enroll(scorer.subsystems, clips) for clips, _ in speakers])
    scorer = adapted(replace(scorer, models=models), adaptation)
    # With their own model left out, each speaker is a stranger just like those the gallery will meet.
    rng, margins = np.random.default_rng(0), []
    for own, (clips, _) in enumerate(speakers):
        for n in rng.permutation(len(clips))[: _TRIALS // size + 1]:
            margins.append(scorer.decide(clips[[n]], np.arange(size) != own, size - 1, without=own).scores.max())
    # The far tail is extrapolated, as it is too thin to count, and holds anyone enrolled under two names.
    median, high = np.percentile(margins, [50, 90])
    scale = _TAIL * (high - median)
    return adaptation | {"threshold": np.array([(high + scale + _FAMILIARITY / size) * size / (size + 5), scale])}


def _refined(scorer: BandScorer, speakers: Sequence[tuple[ClipStatistics, Array]]) -> Arrays:
    if len(speakers) < FEWEST_SPEAKERS:
        return {}
    adaptation: Arrays = {}
    for each in scorer.subsystems:
        adaptation |= nest(each.name, each.adaptation([clips for clips, _ in speakers]))
    scorer = adapted(scorer, adaptation)
    every = sum(len(clips) for clips, _ in speakers) // _TESTS + 1
    terms, labels = [], []
    for fold in range(FOLDS):
        models = np.stack([enroll(scorer.subsystems, clips[folds != fold]) for clips, folds in speakers])
        tests = [clips[folds == fold][fold % every :: every] for clips, folds in speakers]
        labels.append(np.repeat(np.arange(len(speakers)), [len(rows) for rows in tests]))
        if len(labels[-1]):
            raw = replace(scorer, models=models).raw_scores(ClipStatistics.join(tests))
            terms.append(np.concatenate(list(raw.values()), axis=1))
    held_out, start = (np.concatenate(terms), np.concatenate(labels)), scorer.backend.weights
    flat = np.concatenate(list(start.values()))
    weights = train_weights(*held_out, flat, _REACH * len(speakers) / (len(speakers) + _HALF_TRUST))
    weights *= stranger_spread(*held_out, flat) / stranger_spread(*held_out, weights)
    parts = np.split(weights.astype(np.float32), np.cumsum([len(own) for own in start.values()])[:-1])
    return adaptation | nest("weights", dict(zip(start, parts, strict=True)))
