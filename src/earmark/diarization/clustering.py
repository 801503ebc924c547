"""Agglomerative clustering of embeddings by centroid linkage, in time that is linear in their number.

An embedding of little speech is noisy, so its cosine to anything is low. Each cosine is therefore corrected for that
attenuation (Spearman, 1904), which lets one threshold serve clusters of a second and of an hour.
"""

from dataclasses import dataclass

import numpy as np

from earmark.arrays import Array, unit

_HALF_NOISE = 1.3  # In an embedding of this many seconds, the noise is as strong as the voice.
_DOUBT = 0.6  # A cluster of s seconds is a voice of its own only if it is this much / s^1.5 below the threshold.
_SEED_MARGIN = 0.1  # How far the threshold moves for two clusters that resemble the same seed, or different ones.
_ONE_VOICE = 0.8  # Different people are hardly ever more alike than this.
_BLOCK = 256  # This many embeddings are added at a time, to at most as many clusters.


def reliability(seconds: Array) -> Array:
    """The cosine to expect between an embedding of so many seconds and the true centroid of its voice."""
    return np.asarray(np.sqrt(seconds / (seconds + _HALF_NOISE)))


@dataclass(frozen=True, eq=False)
class Clusters:
    """Clusters as statistics that add: the `sums` [K, size] of embeddings times their seconds, and `seconds` [K]."""

    sums: Array
    seconds: Array

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, rows: Array | slice) -> "Clusters":
        return Clusters(self.sums[rows], self.seconds[rows])

    def __add__(self, other: "Clusters") -> "Clusters":
        return Clusters(np.concatenate([self.sums, other.sums]), np.concatenate([self.seconds, other.seconds]))

    @property
    def centroids(self) -> Array:
        """The clusters' mean directions, as unit vectors."""
        return unit(self.sums)

    @property
    def corrected(self) -> Array:
        """Centroids whose dot products estimate the cosines that unlimited speech would give."""
        return np.asarray(self.centroids / reliability(self.seconds)[:, None])


def cluster(points: Clusters, threshold: float, count: int | None = None, seeds: Array | None = None) -> Clusters:
    """Merges `points` into voices, whose corrected cosines to each other are below `threshold`.

    `count` is the number of voices, if known. `seeds` [S, size] are unit vectors of people who may be speaking.
    """
    voices = _voices(points, threshold, seeds, _DOUBT)
    if count is None:
        return voices
    # A stricter threshold parts the voices that are most alike. Where it would only cut one voice in half, those who
    # are missing have said little, and the outliers are the best guess at them.
    while len(voices) < min(count, len(points)):
        threshold += 0.1 * max(1, threshold)
        voices = _voices(points, threshold, seeds, _DOUBT if threshold < _ONE_VOICE else 0.0)
    return _merge(voices, threshold, seeds, doubt=_DOUBT, count=count)


def _voices(points: Clusters, threshold: float, seeds: Array | None, doubt: float) -> Clusters:
    clusters = points[:0]
    for first in range(0, len(points), _BLOCK):
        largest = clusters[np.argsort(-clusters.seconds, kind="stable")[:_BLOCK]]
        clusters = _merge(largest + points[first : first + _BLOCK], threshold, seeds)
    # Small clusters get the benefit of the doubt only now, when each has had its chance to grow.
    return _merge(clusters, threshold, seeds, doubt)


def _merge(
    clusters: Clusters, threshold: float, seeds: Array | None, doubt: float = 0.0, count: int | None = None
) -> Clusters:
    """Joins the most alike pair, until `count` clusters are left or, without that, none is above `threshold`."""
    merged = Clusters(clusters.sums.copy(), clusters.seconds.copy())
    centroids, left = merged.corrected, np.ones(len(merged), bool)
    people = _nearest_seeds(centroids, seeds, threshold)

    def similarities(row: int) -> Array:
        known = (people >= 0) & (people[row] >= 0)
        same = np.where(people == people[row], _SEED_MARGIN, -_SEED_MARGIN)
        smaller = np.minimum(merged.seconds, merged.seconds[row])
        values = centroids @ centroids[row] + known * same + doubt / smaller**1.5
        return np.where(left & (np.arange(len(left)) != row), values, -np.inf)

    table = np.array([similarities(row) for row in range(len(merged))])
    for _ in range(len(merged) - (count or 1)):
        kept, gone = divmod(int(table.argmax()), len(table))
        if count is None and table[kept, gone] < threshold:
            break
        merged.sums[kept] += merged.sums[gone]
        merged.seconds[kept] += merged.seconds[gone]
        left[gone] = False
        centroids[kept] = merged[kept : kept + 1].corrected[0]
        people[kept] = _nearest_seeds(centroids[kept : kept + 1], seeds, threshold)[0]
        table[gone] = table[:, gone] = -np.inf
        table[kept] = table[:, kept] = similarities(kept)
    return merged[left]


def _nearest_seeds(centroids: Array, seeds: Array | None, threshold: float) -> Array:
    """For each centroid, the number of the seed that it resembles, or -1."""
    if seeds is None or not len(seeds):
        return np.full(len(centroids), -1)
    cosines = centroids @ seeds.T
    return np.where(cosines.max(1) >= threshold, cosines.argmax(1), -1)
