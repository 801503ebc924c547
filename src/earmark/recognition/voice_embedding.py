"""One vector for a voice, by which it is found again in other recordings without enrolling anyone."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from earmark.arrays import Array, unit
from earmark.diarization.subsegments import SECONDS
from earmark.features import MIN_SPEECH, Band, Clip
from earmark.neural import Network
from earmark.recognition.method import SEGMENT_SECONDS, Method
from earmark.recognition.settings import MethodSettings
from earmark.subsystems import ClipStatistics, Subsystem, extract

SUPERVECTOR = "gmm:"
"""How the `model` of embeddings that no network made begins."""

ENOUGH = 40.0  # More seconds of one recording say little more about a voice.
_RELEVANCE = 16.0  # of MAP adaptation


class VoiceEmbedding(NamedTuple):
    """The unit `vector` of so many `seconds` of speech, which were heard in `band`."""

    vector: Array
    seconds: float
    band: Band


@dataclass(frozen=True, eq=False)
class VoiceEmbedder:
    """Embeds voices with a `network`, or without one as the supervectors of a `gmm` (Campbell et al., 2006)."""

    network: Network | None
    gmm: Subsystem | None

    @classmethod
    def using(cls, network: Network | None) -> Self:
        """The embedder for a method that has this network, or none."""
        if network:
            return cls(network, None)
        # Every recording has the narrow band, so these supervectors can all be compared.
        (gmm,) = Method.build(MethodSettings("builtin")).subsystems[Band.NARROW]
        return cls(None, gmm)

    @property
    def model(self) -> str:
        """A checksum of what makes the vectors. Only those of one model can be compared."""
        return self.network.spec.checksum if self.network else f"{SUPERVECTOR}{self.gmm and self.gmm.fingerprint}"

    def __call__(self, clips: Iterable[Clip]) -> VoiceEmbedding | None:
        """The embedding of the first `ENOUGH` seconds of speech in one person's clips, or None if they have none."""
        parts: list[Clip] = []
        seconds = 0.0
        # The network hears parts as long as the diariser's, so that the vectors of both are alike.
        for part in (part for clip in clips for part in clip.split(SECONDS if self.network else SEGMENT_SECONDS)):
            if part.speech_seconds >= MIN_SPEECH:
                parts.append(part)
                if (seconds := seconds + part.speech_seconds) >= ENOUGH:
                    break
        if not parts:
            return None
        band = max(Band, key=lambda band: sum(part.speech_seconds for part in parts if part.band is band))
        return VoiceEmbedding(unit(self._vector(parts)), seconds, band)

    def _vector(self, parts: list[Clip]) -> Array:
        if network := self.network:
            return np.asarray(sum(p.speech_seconds * network(network.features(p)[p.activity.context]) for p in parts))
        assert self.gmm
        rows = ClipStatistics.join([extract([self.gmm], [part], Band.NARROW) for part in parts])
        (total,) = rows.total().records[self.gmm.name]
        return np.asarray(total["offsets"] / np.sqrt(total["counts"] + _RELEVANCE)[:, None]).ravel()
