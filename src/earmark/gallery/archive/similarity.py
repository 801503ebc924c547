"""How alike the voices of different recordings are: the mathematics of linking, which knows no SQL.

A person is the sum of all their embeddings in each band. As in diarisation, each cosine is corrected for the noise of
short speech (Spearman, 1904). Shapes: N voices, P people.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.arrays import Array, unit
from earmark.features import Band
from earmark.recognition.voice_embedding import SUPERVECTOR

_CROWD = 30  # The thresholds were chosen among this many people.
_CROWD_SLOPE = 0.028  # Strangers' cosines are about Gaussian, and this rise makes their tail e times smaller.
_LOG_ODDS_SLOPE = 20.0


@dataclass(frozen=True, eq=False)
class Sums:
    """Embeddings as statistics that add: in each band, their `vectors` [N, 2, size] times their `seconds` [N, 2]."""

    vectors: Array
    seconds: Array

    @classmethod
    def of(cls, vectors: Array, seconds: Array, bands: Array, groups: Array, count: int) -> Self:
        """The sums of unit `vectors` in `count` groups. Those whose group is negative are left out."""
        sums, totals = np.zeros((count, len(Band), vectors.shape[1]), np.float32), np.zeros((count, len(Band)))
        kept = np.flatnonzero(groups >= 0)
        np.add.at(totals, (groups[kept], bands[kept]), seconds[kept])
        for row in kept.tolist():
            sums[groups[row], bands[row]] += seconds[row] * vectors[row]
        return cls(sums, totals)

    def __getitem__(self, rows: Array) -> "Sums":
        return Sums(self.vectors[rows], self.seconds[rows])

    def __sub__(self, other: "Sums") -> "Sums":
        return Sums(self.vectors - other.vectors, self.seconds - other.seconds)


@dataclass(frozen=True)
class Similarity:
    """The scale of one kind of embedding.

    In an embedding of `half_noise` seconds, the noise is as strong as the voice. One of fewer than `least` seconds is
    corrected only as much as one of `least`, so it must be more alike to be linked. `thresholds` are the corrected
    cosines above which two voices are one person, when neither, one or both are wideband.
    """

    half_noise: float
    least: float
    thresholds: tuple[float, float, float]

    def margins(self, voices: Sums, people: Sums, crowd: int) -> Array:
        """[N, P]: how far each pair is above the threshold, where `crowd` people might be matched by chance."""
        cosines = np.tensordot(self._corrected(voices), self._corrected(people), (2, 2)).swapaxes(1, 2)
        return self._best(cosines, voices.seconds[:, None], people.seconds[None], crowd)

    def paired_margins(self, voices: Sums, people: Sums, crowd: int) -> Array:
        """[N]: the margin of each voice to the person in the same row."""
        cosines = self._corrected(voices) @ self._corrected(people).swapaxes(1, 2)
        return self._best(cosines, voices.seconds, people.seconds, crowd)

    def _corrected(self, sums: Sums) -> Array:
        factors = np.sqrt(1 + self.half_noise / np.maximum(sums.seconds, self.least), dtype=np.float32)
        return np.asarray(unit(sums.vectors) * factors[..., None])

    def _best(self, cosines: Array, first: Array, second: Array, crowd: int) -> Array:
        """The highest margin over the pairs of bands [..., 2, 2] in which both were heard."""
        thresholds = np.array(self.thresholds)[[[0, 1], [1, 2]]] + _CROWD_SLOPE * np.log(max(crowd / _CROWD, 1))
        heard = (first[..., :, None] > 1e-3) & (second[..., None, :] > 1e-3)
        return np.asarray(np.where(heard, cosines - thresholds, -np.inf).max((-2, -1)))


_NETWORK = Similarity(half_noise=1.3, least=3.0, thresholds=(0.7, 0.51, 0.6))
_SUPERVECTOR = Similarity(half_noise=30.0, least=15.0, thresholds=(0.72, 0.52, 0.62))


def similarity_of(model: str) -> Similarity:
    """The scale of the embeddings that a `VoiceEmbedder` with this model makes."""
    return _SUPERVECTOR if model.startswith(SUPERVECTOR) else _NETWORK


def probability(margin: float) -> float:
    """A rough probability that a pair with this margin is one person, which is a half at the threshold."""
    return float(1 + np.tanh(_LOG_ODDS_SLOPE * margin / 2)) / 2
