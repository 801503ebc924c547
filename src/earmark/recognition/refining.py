"""A large gallery's own tuning and threshold, in one band."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from earmark.arrays import Array
from earmark.methods.voiceprint.evidence import Evidence
from earmark.methods.voiceprint.profile import profile
from earmark.methods.voiceprint.tuning import FEWEST_SPEAKERS, Tuning
from earmark.recognition.voiceprints import BandScorer

_TRIALS = 600
_TAIL = 1.25  # a Gumbel's distance from its 90th to its 99th percentile, over that from its 50th to its 90th
_FAMILIARITY = 15.0  # over the gallery's size: how much better the tuning keeps apart the speakers that it has met


def refine(shipped: BandScorer, speakers: Sequence[tuple[Evidence, Array]]) -> Tuning:
    """`speakers` holds each one's clips in this band, and the fold of each clip."""
    speakers = [(clips, folds) for clips, folds in speakers if len(clips)]
    if (size := len(speakers)) < FEWEST_SPEAKERS:
        return shipped.tuning
    tuning = shipped.tuning.refined(speakers, shipped.classes)
    scorer = replace(shipped, records=np.stack([profile(clips) for clips, _ in speakers]), tuning=tuning)
    # With their own profile left out, each speaker is a stranger just like those the gallery will meet.
    rng, margins = np.random.default_rng(0), []
    for own, (clips, _) in enumerate(speakers):
        for n in rng.permutation(len(clips))[: _TRIALS // size + 1]:
            margins.append(scorer.verdict(clips[n], np.arange(size) != own, size - 1, without=own).scores.max())
    # The far tail is extrapolated, as it is too thin to count, and holds anyone enrolled under two names.
    median, high = np.percentile(margins, [50, 90])
    gap = float(_TAIL * (high - median))
    excess = high + gap + _FAMILIARITY / size
    return replace(tuning, strictness=float(excess * size / (size + 5)), gap=gap)
