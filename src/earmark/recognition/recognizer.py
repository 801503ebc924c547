"""The enrolled speakers in memory. Every interface names speakers through this."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from earmark.arrays import Array, unit
from earmark.backend import Decision
from earmark.features import Band, Clip, FrontEnd
from earmark.recognition.method import Method
from earmark.recognition.scoring import BandScorer
from earmark.recognition.speech import SpeechStatistics, Window
from earmark.subsystems import ClipStatistics, Subsystem, extract

_WHOLE_SECONDS = 6.5  # Up to this much speech is analysed at once.
_WINDOW_SECONDS = 3.0  # Longer speech is analysed in windows of this much.
_CROSS_BAND_SHARE, _CROSS_BAND_FLOOR = 0.6, 0.15  # of the best wideband speaker's cosine, and as a cosine
_LEAST_WIDEBAND = 5  # With fewer seconds of wideband enrolment, and mostly telephone audio, a speaker is narrowband.


@dataclass(frozen=True, eq=False)
class Recognizer:
    """A method with speakers enrolled, who are numbered in the order of `names`. It never changes.

    `extract` turns a clip into statistics, which add, and `decide` turns statistics into the back end's decision.
    `scorers` are indexed by `Band`. `note` is what to tell a user whose recording gets no name.
    """

    method: Method
    names: list[str]
    scorers: Sequence[BandScorer]
    classifier: Subsystem | None = None
    note: str | None = None

    @property
    def front_end(self) -> FrontEnd:
        """The front end that makes the clips for `extract`."""
        return self.method.front_end

    @cached_property
    def bands(self) -> Array:
        """The widest band in which each speaker is known."""
        narrow, wide = (scorer.models["seconds"] for scorer in self.scorers)
        return np.asarray((wide > 0) & (wide >= np.minimum(_LEAST_WIDEBAND, narrow / 2)), int)

    @cached_property
    def embeddings(self) -> dict[Band, Array]:
        """Each speaker's mean embedding [S, size] in each band, to seed diarisation. Empty without a network."""
        if not self.method.network:
            return {}
        return {band: unit(self.scorers[band].models["embedding"].sum(1)) for band in Band}

    def using(self, front_end: FrontEnd) -> "Recognizer":
        """The same recogniser behind another front end."""
        return replace(self, method=replace(self.method, front_end=front_end))

    def extract(self, clip: Clip) -> SpeechStatistics:
        """The statistics of a clip that has some speech, and at most several seconds of it."""
        ranking = [self.classifier] if self.classifier else []
        band = min(clip.band, Band(self.bands.max()))
        rows = {band: extract([*self.scorers[band].subsystems, *ranking], [clip], band)}
        if band > self.bands.min() and self._may_be_a_caller(rows[band]):
            rows[Band.NARROW] = extract([*self.scorers[Band.NARROW].subsystems, *ranking], [clip], Band.NARROW)
        return SpeechStatistics(rows, clip.speech_seconds)

    def windows(self, clips: Iterable[Clip]) -> Iterator[Window]:
        """The clips' speech in windows of a few seconds, each with its statistics."""
        for clip in clips:
            for window in clip.split(_WHOLE_SECONDS if clip.speech_seconds <= _WHOLE_SECONDS else _WINDOW_SECONDS):
                yield Window(window, self.extract(window))

    def compared_in(self, speech: SpeechStatistics) -> Array:
        """The band in which the speech is compared with each speaker: wide, unless either came by telephone."""
        return np.minimum(self.bands, speech.band)

    def decide(self, speech: SpeechStatistics, claim: int | None = None, without: int | None = None) -> Decision:
        """The decision among all speakers but `without`, or with the threshold for one `claim`."""
        size, favourite = (len(self.names), None) if claim is None else (1, claim)
        ranking = self.classifier.score(speech.bands[speech.band])[0, 0] if self.classifier else None
        if ranking is not None and claim is None:
            favourite = int(ranking.argmax())
        values, compared_in = (
            np.array([-np.inf, 1, -np.inf])[:, None].repeat(len(self.names), 1),
            self.compared_in(speech),
        )
        for band, statistics in speech.bands.items():
            contenders = (compared_in == band) & (np.arange(len(self.names)) != without)
            if contenders.any():
                own_favourite = favourite if favourite is not None and contenders[favourite] else None
                own = self.scorers[band].decide(statistics, contenders, size, own_favourite, without)
                values[:, contenders] = np.array([own.scores, own.rates, own.log_odds])[:, contenders]
        decision = Decision(*values)
        return decision if ranking is None else replace(decision, scores=ranking)

    def _may_be_a_caller(self, wideband: ClipStatistics) -> bool:
        """Whether wideband speech could be from someone enrolled only by telephone.

        Comparing it with them properly means analysing it again, which would double the cost of every clip.
        """
        for narrow, wide in zip(*(scorer.everyone for scorer in self.scorers), strict=True):
            if narrow.crosses_bands:
                caller = narrow.approximate_scores(wideband)[self.bands == Band.NARROW].max()
                rival = wide.approximate_scores(wideband)[self.bands == Band.WIDE].max()
                return bool(caller >= max(_CROSS_BAND_FLOOR, _CROSS_BAND_SHARE * rival))
        return True
