"""The enrolled speakers in memory. Every interface names speakers through this."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from earmark.arrays import Array
from earmark.backend import FALSE_ACCEPT, Decision
from earmark.corpus import Recording
from earmark.features import Band, Clip, FrontEnd
from earmark.recognition.method import Method
from earmark.recognition.rescorer import Umpire
from earmark.recognition.results import Candidate, Match, Verification
from earmark.recognition.scoring import BandScorer
from earmark.recognition.speech import SpeechStatistics, Window
from earmark.recognition.voting import vote
from earmark.subsystems import Subsystem, extract

_WHOLE_SECONDS = 6.5  # Up to this much speech is analysed at once.
_WINDOW_SECONDS = 3.0  # Longer speech is analysed in windows of this much.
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
    rescorer: Umpire | None = None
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

    def extract(self, clip: Clip) -> SpeechStatistics:
        """The statistics of a clip that has some speech, and at most several seconds of it."""
        ranking = [self.classifier] if self.classifier else []
        bands = {min(clip.band, Band(band)) for band in (self.bands.min(), self.bands.max())}
        rows = {band: extract([*self.scorers[band].subsystems, *ranking], [clip], band) for band in bands}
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

    def identify(
        self, recording: Recording, top: int = 3, false_accept: float = FALSE_ACCEPT, closed_set: bool = False
    ) -> Match:
        """Who speaks in a recording."""
        windows = self.windows(self.front_end.clips(recording.blocks()))
        return self.match(recording, windows, top, false_accept, closed_set)

    def match(
        self,
        recording: Recording,
        windows: Iterable[Window],
        top: int = 3,
        false_accept: float = FALSE_ACCEPT,
        closed_set: bool = False,
    ) -> Match:
        """The answer of `identify`, from the recording's `windows`."""
        decision, seconds, present, only = vote(self.decide, windows, false_accept)
        if only and self.rescorer:
            noisiness = float(only.statistics.bands[only.statistics.band].noisiness[0])
            offsets = self.rescorer.bonuses(only.clip, noisiness, decision.scores)
            decision = decision if offsets is None else decision.rescored(offsets)
        order = np.argsort(-decision.scores, kind="stable")[:top]
        order = order[np.isfinite(decision.scores[order])]
        probabilities = np.minimum.accumulate(decision.probabilities[order])
        candidates = [
            Candidate(self.names[n], round(float(decision.scores[n]), 4), round(float(probability), 4))
            for n, probability in zip(order, probabilities, strict=True)
        ]
        speaker = candidates[0].speaker if closed_set or decision.named(false_accept) is not None else None
        others = [name for n in present if (name := None if n is None else self.names[n]) != speaker]
        answer = speaker, candidates[0].probability, seconds, candidates, others
        return Match(recording.name, *answer, channel=recording.channel, note=None if speaker else self.note)

    def verify(self, claim: int, recording: Recording, false_accept: float = FALSE_ACCEPT) -> Verification:
        """Whether the speaker numbered `claim` speaks in a recording."""
        windows = self.windows(self.front_end.clips(recording.blocks()))
        decision = self.decide(reduce(add, (window.statistics for window in windows)), claim)
        accepted, probability = decision.verified(claim, false_accept)
        answer = self.names[claim], accepted, round(probability, 4)
        return Verification(recording.name, *answer, channel=recording.channel, note=None if accepted else self.note)
