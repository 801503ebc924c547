"""All of a gallery's profiles, from evidence to a calibrated verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from earmark.arrays import Array
from earmark.decision import Calibration, Verdict, circumstances
from earmark.methods.voiceprint.evidence import Evidence, unit
from earmark.methods.voiceprint.panel import Panel
from earmark.methods.voiceprint.tuning import Tuning

EXHAUSTIVE = 256  # speakers; in a larger gallery only a shortlist is scored in full
_SHORTLIST = 64
_CROWD = 128  # fixed speakers who show how a large gallery scores a clip in general


@dataclass(frozen=True, eq=False)
class BandScorer:
    """The profiles of one band."""

    records: Array
    classes: Array
    tuning: Tuning
    calibration: Calibration

    def panel(self, rows: Array | slice) -> Panel:
        return Panel(self.records[rows], self.tuning.metric, self.classes)

    def verdict(
        self,
        evidence: Evidence,
        contenders: Array,
        size: int,
        favourite: int | None = None,
        without: int | None = None,
    ) -> Verdict:
        """Among `size` speakers, of whom this band decides `contenders` (a mask). The rest score -inf."""
        scores = np.full(len(self.records), -np.inf)
        scores[self._crowd] = self.tuning.scores(self._crowd_panel, evidence)
        if np.count_nonzero(self.records["seconds"]) > EXHAUSTIVE:
            rough = np.where(contenders, self._whole_panel.rough_scores(evidence), -np.inf)
            shortlist = np.argpartition(-rough, _SHORTLIST)[:_SHORTLIST]
            shortlist = shortlist if favourite is None else np.append(shortlist, favourite)
            scores[shortlist] = self.tuning.scores(self.panel(shortlist), evidence)
        contending = np.where(contenders, scores, -np.inf)
        best = int(contending.argmax()) if favourite is None else favourite
        facts = circumstances(
            size=size,
            seconds=float(evidence.seconds),
            noisiness=float(evidence.noisiness),
            enrolled=self.records["seconds"][best],
            likeness=unit(evidence.channel) @ self.records["channel"][best],
            others=scores[self._crowd[(self._crowd != best) & (self._crowd != without)]],
        )
        if size == 1:
            return self.calibration(contending, facts)
        return self.calibration(contending - self.tuning.strictness, facts, self.tuning.gap)

    @cached_property
    def _crowd(self) -> Array:
        present = np.flatnonzero(self.records["seconds"])
        return present if len(present) <= EXHAUSTIVE else present[:: -(-len(present) // _CROWD)]

    @cached_property
    def _crowd_panel(self) -> Panel:
        return self.panel(self._crowd)

    @cached_property
    def _whole_panel(self) -> Panel:
        return self.panel(slice(None))


class Voiceprints:
    """A wide clip meets each speaker in the wide band, unless they were enrolled by telephone."""

    def __init__(self, bands: Sequence[BandScorer]) -> None:
        self.bands = bands
        narrow, wide = (band.records["seconds"] for band in bands)
        self.wide = (wide > 0) & (wide >= np.minimum(5, narrow / 2))

    def __len__(self) -> int:
        return len(self.wide)

    def verdict(
        self,
        evidence: Mapping[bool, Evidence],
        *,
        size: int,
        favourite: int | None = None,
        without: int | None = None,
    ) -> Verdict:
        """`evidence` is by band. The threshold suits `favourite`, by default the best; `without` is left out."""
        in_wide = self.wide & (True in evidence)
        parts = np.array([-np.inf, 1, -np.inf])[:, None].repeat(len(self), 1)
        for wide, heard in evidence.items():
            contenders = (in_wide == wide) & (np.arange(len(self)) != without)
            if contenders.any():
                chosen = favourite if favourite is not None and contenders[favourite] else None
                verdict = self.bands[wide].verdict(heard, contenders, size, chosen, without)
                parts[:, contenders] = np.array([verdict.scores, verdict.rates, verdict.log_odds])[:, contenders]
        return Verdict(*parts)
