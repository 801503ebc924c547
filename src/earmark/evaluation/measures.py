"""What a report says of a method's trials, beyond counting them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from earmark.arrays import Array
from earmark.evaluation.trials import Trial

RESAMPLES = 2000
_BINS = 10


def error_interval(trials: Sequence[Trial]) -> tuple[float, float, float]:
    """The closed-set error rate and its 95 % interval.

    Speakers are resampled, not clips: one person's clips fail together, so they are not independent.
    """
    _, speakers = np.unique([trial.speaker for trial in trials], return_inverse=True)
    clips, errors = np.bincount(speakers), np.bincount(speakers, [not trial.right for trial in trials])
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(clips), size=len(clips)) for _ in range(RESAMPLES))
    low, high = np.quantile([errors[draw].sum() / clips[draw].sum() for draw in draws], [0.025, 0.975])
    return errors.sum() / clips.sum(), low, high


def top_k(trials: Sequence[Trial], most: int) -> list[float]:
    """The share of clips whose speaker is among the best 1, 2, ... `most` candidates."""
    return [sum(trial.speaker in trial.ranking[:k] for trial in trials) / len(trials) for k in range(1, most + 1)]


def confusions(trials: Sequence[Trial], most: int = 10) -> list[tuple[str, str, int, int]]:
    """The speaker, whom they were taken for, how often, and of how many clips; commonest first."""
    clips = Counter(trial.speaker for trial in trials)
    pairs = Counter((trial.speaker, trial.ranking[0]) for trial in trials if trial.ranking and not trial.right)
    return [(speaker, other, count, clips[speaker]) for (speaker, other), count in pairs.most_common(most)]


def det_curve(trials: Sequence[Trial], by_probability: bool) -> tuple[Array, Array]:
    """As the threshold falls: the shares of strangers' clips named, and of enrolled clips missed or misnamed."""
    best = [(trial, trial.match.candidates[0]) for trial in trials if trial.match]
    _, levels = np.unique([-(c.probability if by_probability else c.score) for _, c in best], return_inverse=True)
    named = np.cumsum(np.bincount(levels + 1, [trial.stranger for trial, _ in best], minlength=1))
    right = np.cumsum(np.bincount(levels + 1, [trial.right for trial, _ in best], minlength=1))
    strangers = sum(trial.stranger for trial in trials)
    return named / strangers, 1 - right / (len(trials) - strangers)


def equal_error_rate(false_accepts: Array, misses: Array) -> float:
    """Where the curve crosses the diagonal, between its two nearest points; its last miss rate if it never does."""
    return float(np.interp(0, false_accepts - misses, misses))


def reliability(trials: Sequence[Trial]) -> tuple[Array, Array, Array]:
    """For each tenth of `probability` that has clips: its mean, the share that were right, and the clips.

    Strangers are weighted to make up half, as `probability` assumes.
    """
    rows = [(trial.match.probability, trial.right, trial.stranger) for trial in trials if trial.match]
    probability, right, stranger = np.reshape(rows, (-1, 3)).T
    weights = 1 / np.where(stranger, stranger.sum(), len(rows) - stranger.sum())
    bins = np.minimum(probability * _BINS, _BINS - 1).astype(int)
    clips = np.bincount(bins)
    total, stated, observed = (np.bincount(bins, weights * x)[clips > 0] for x in (1, probability, right))
    return stated / total, observed / total, clips[clips > 0]
