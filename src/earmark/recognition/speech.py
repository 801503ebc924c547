"""The statistics of some speech that is to be recognised."""

from collections.abc import Mapping
from dataclasses import dataclass

from earmark.features import Band, Clip
from earmark.subsystems import ClipStatistics


@dataclass(frozen=True, eq=False)
class SpeechStatistics:
    """One row of statistics for each band in which `seconds` of speech were analysed. They add.

    Wideband speech is in both bands when it could be from someone who was enrolled only by telephone.
    """

    bands: Mapping[Band, ClipStatistics]
    seconds: float

    def __add__(self, other: "SpeechStatistics") -> "SpeechStatistics":
        shared = {band: self.bands[band] + other.bands[band] for band in self.bands.keys() & other.bands.keys()}
        return SpeechStatistics({**self.bands, **other.bands, **shared}, self.seconds + other.seconds)

    @property
    def band(self) -> Band:
        """The band of most of the speech."""
        mostly_wide = Band.WIDE in self.bands and self.bands[Band.WIDE].seconds[0] >= self.seconds / 2
        return Band.WIDE if mostly_wide else Band.NARROW


@dataclass(frozen=True, eq=False)
class Window:
    """A few seconds of a recording, and their statistics: one step on the way to an answer."""

    clip: Clip
    statistics: SpeechStatistics
