"""Background speakers enrolled and tested as a user's would be, for setting weights and thresholds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.arrays import Array
from earmark.backend import Quality
from earmark.backend.backend import fuse
from earmark.backend.fitting import Decisions
from earmark.recognition.scoring import enroll, raw_scores
from earmark.subsystems import ClipStatistics, Subsystem
from earmark.training.examples import ROOM_SIZE, Condition

_SIZES = 1, 2, 3, 5, 10, 25, 60, 120
_BEST = 3  # scores that are kept of each decision
_VERIFYING = 0.15  # the share of decisions that test one claim
_ENROLLING = 4  # recordings, at most
_BLOCK = 256  # clips that are scored at once


@dataclass(frozen=True, eq=False)
class Trials:
    """The `raw` scores of N clips against S models, by subsystem.

    `own` is the number of each clip's own model. A clip is a fair test of that model only if it is `unheard`, and the
    best test if it is from an `other_day`. `peers` [S, S] says which speakers could meet in one gallery.
    """

    raw: Mapping[str, Array]
    own: Array
    unheard: Array
    other_day: Array
    peers: Array
    seconds: Array
    noisiness: Array
    enrolled_seconds: Array
    enrolled_noisiness: Array

    @classmethod
    def of(
        cls, clips: ClipStatistics, labels: Array, subsystems: Sequence[Subsystem], shared_room: bool
    ) -> Self | None:
        """The trials among clips of one band, if there are any. With `shared_room`, all pass through one room."""
        usable = (labels["condition"] == Condition.SHARED_ROOM) == shared_room
        enrolling = usable & (shared_room | (labels["condition"] <= Condition.AUGMENTED))
        speakers, first = np.unique(labels["speaker"][enrolling], return_index=True)
        if len(speakers) < 2:
            return None
        models, tests, facts = [], [], []
        for number, speaker in enumerate(speakers):
            rows = np.flatnonzero(usable & (labels["speaker"] == speaker))
            heard = _enrolling(labels[rows], enrolling[rows])
            models.append(enroll(subsystems, clips[rows[heard & enrolling[rows]]]))
            other_day = ~np.isin(labels["session"][rows], labels["session"][rows[heard]])
            # A speaker with one recording can still be a stranger to the others.
            tested = rows[heard if heard.all() else other_day if other_day.any() else ~heard]
            tests.append(clips[tested])
            if len(clean := tested[enrolling[tested]]) > 1:  # Joined, they stand for a long recording.
                tests.append(clips[clean].total())
            facts += [(number, not heard.all(), other_day.any())] * (len(tested) + (len(clean) > 1))
        enrolled, tried = np.stack(models), ClipStatistics.join(tests)
        holding = [each.with_models(enrolled[each.name]) for each in subsystems]
        blocks = (raw_scores(holding, tried[start : start + _BLOCK]) for start in range(0, len(tried), _BLOCK))
        compact = [{name: scores.astype(np.float16) for name, scores in block.items()} for block in blocks]
        raw = {each.name: np.concatenate([block[each.name] for block in compact]) for each in subsystems}
        # A gallery's speakers share a corpus or a language, as a user's do.
        places = speakers // ROOM_SIZE if shared_room else labels["domain"][enrolling][first]
        own, unheard, other_day = np.array(facts).T
        peers = (places[:, None] == places) & ~np.eye(len(places), dtype=bool)
        measures = tried.seconds, tried.noisiness, enrolled["seconds"], enrolled["noisiness"]
        return cls(raw, own, unheard > 0, other_day > 0, peers, *measures)

    def scores(self, weights: Mapping[str, Array]) -> Array:
        """The fused scores [N, S] under `weights`."""
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(self.own), _BLOCK))
        raws = ({name: self.raw[name][rows].astype(np.float32) for name in weights} for rows in blocks)
        return np.concatenate([fuse(weights, raw) for raw in raws])

    def rivals(self, scores: Array) -> Array:
        """[N, S]: whom each clip is a stranger to.

        Two labels are one person if they score as high against each other as a speaker does against themself. A lower
        bar would also excuse true look-alikes, and so lower the threshold.
        """
        members = self.own == np.arange(len(self.peers))[:, None]
        means = members @ scores / members.sum(1, keepdims=True)
        if not self.unheard.any():
            return np.asarray(self.peers[self.own])
        typical = np.median(means.diagonal()[np.unique(self.own[self.unheard])])
        return np.asarray((self.peers & ((means + means.T) / 2 < typical))[self.own])

    def decisions(self, scores: Array, rivals: Array, rng: np.random.Generator) -> Iterator[Decisions]:
        """Each clip against a random gallery of each size, without its speaker and, if that is fair, with them."""
        shuffled = np.argsort(np.where(rivals, rng.random(rivals.shape, np.float32), 2), axis=1)
        for size in _SIZES:
            possible = rivals.sum(1) >= size
            for clips, as_member in (np.flatnonzero(possible), False), (np.flatnonzero(possible & self.unheard), True):
                if not len(clips):
                    continue
                gallery = shuffled[clips, :size]
                if as_member:
                    gallery[:, 0] = self.own[clips]
                yield self._decided(clips, gallery, np.take_along_axis(scores[clips], gallery, 1), as_member, rng)

    def _decided(
        self, clips: Array, gallery: Array, scores: Array, as_member: bool, rng: np.random.Generator
    ) -> Decisions:
        """`gallery` [N, size] holds each clip's speakers, of whom the first is the one claimed, or the true one."""
        size, verifying = gallery.shape[1], rng.random(len(clips)) < _VERIFYING
        contending = np.where(verifying[:, None] & (np.arange(size) > 0), -np.inf, scores)
        order = np.argsort(-contending, axis=1)
        ranked = np.pad(np.take_along_axis(contending, order, 1), [(0, 0), (0, _BEST)], constant_values=-np.inf)
        best, leaders = ranked[:, :_BEST], gallery[np.arange(len(clips)), order[:, 0]]
        quality = Quality(
            size=np.where(verifying, 1, size),
            seconds=self.seconds[clips],
            noisiness=self.noisiness[clips],
            enrolled_seconds=self.enrolled_seconds[leaders],
            enrolled_noisiness=self.enrolled_noisiness[leaders],
            cohort_size=size - 1,
            cohort_mean=(scores.sum(1) - best[:, 0]) / max(size - 1, 1),
        )
        return Decisions(quality.terms(), best, order.argmin(1) if as_member else np.full(len(clips), -1))


def _enrolling(labels: Array, usable: Array) -> Array:
    """Which of a speaker's clips come from the recordings that enrol. Every fourth speaker enrols from only one."""
    first = labels["session"] == labels["session"][usable][0]
    recordings = np.unique(labels["recording"][first & usable])
    count = max(1, len(recordings) - first.all())  # With one session, a recording is left to test with.
    return np.isin(labels["recording"], recordings[: min(count, _ENROLLING if labels["speaker"][0] % 4 else 1)])
