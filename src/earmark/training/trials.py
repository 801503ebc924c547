"""Background speakers enrolled and tested as a user's would be, for setting weights and thresholds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.arrays import Array
from earmark.backend import Quality
from earmark.recognition.scoring import enroll
from earmark.subsystems import ClipStatistics, Subsystem
from earmark.training.examples import PLAIN, ROOM, ROOM_SIZE

_SIZES = 1, 2, 3, 5, 10, 25, 60, 200
_DRAWS = 25, 125  # decisions for each speaker: in a shared room, and otherwise
_BEST = 3


@dataclass(frozen=True, eq=False)
class Trials:
    """N clips against S profiles. `truth` is a clip's own profile; it is a fair test of it only if `unheard`."""

    terms: Array
    truth: Array
    unheard: Array
    other_day: Array
    seconds: Array
    noisiness: Array
    likeness: Array
    enrolled: Array
    rooms: Array | None

    @classmethod
    def of(cls, evidence: ClipStatistics, labels: Array, subsystems: Sequence[Subsystem], shared_room: bool) -> Self:
        """With `shared_room`, enrolment and tests all pass through the speaker's room."""
        usable = labels["whole"] & (labels["role"] == (ROOM if shared_room else PLAIN))
        speakers = np.unique(labels["speaker"][usable])
        records, tests, facts = [], [], []
        for column, speaker in enumerate(speakers):
            rows = np.flatnonzero((labels["speaker"] == speaker) & ((labels["role"] == ROOM) | (not shared_room)))
            own, heard = labels[rows], _enrolling(labels[rows], usable[rows])
            records.append(enroll(subsystems, evidence[rows[heard & usable[rows]]]))
            other_day = ~np.isin(own["session"], own["session"][heard])
            # A speaker with one recording can still be a stranger to the others.
            chosen = np.flatnonzero(heard if heard.all() else other_day if other_day.any() else ~heard)
            tests.append(evidence.values[rows[chosen]])
            if len(whole := rows[chosen][usable[rows[chosen]]]) > 1:  # joined, they stand for a long recording
                tests.append(evidence[whole].total().values.astype(np.float16))
            facts += [(column, not heard.all(), other_day.any())] * (len(chosen) + (len(whole) > 1))
        models, clips = np.stack(records), ClipStatistics(np.concatenate(tests), evidence.layout)
        enrolled = [each.with_models(models[each.name]) for each in subsystems]
        blocks = [clips[n : n + 256] for n in range(0, len(clips), 256)]
        terms = np.concatenate([np.concatenate([s.score(b) for s in enrolled], 1, dtype="f2") for b in blocks])
        truth, unheard, days = np.array(facts).T
        likeness = np.concatenate([sum(s.channel_similarity(b) for s in enrolled) for b in blocks])
        rooms = speakers // ROOM_SIZE if shared_room else None
        facts_of_clips = clips.seconds.astype(float), clips.noisiness.astype(float), likeness
        return cls(terms, truth, unheard > 0, days > 0, *facts_of_clips, models["seconds"], rooms)

    def decisions(self, weights: Array, twins: Array, rng: np.random.Generator) -> Iterator[tuple[Array, Array, int]]:
        """(circumstances, best scores, which is right) for galleries with and without each clip's speaker."""
        for own in np.unique(self.truth):
            rivals = np.flatnonzero(~twins[own] & (True if self.rooms is None else self.rooms == self.rooms[own]))
            # Each speaker counts alike, however many clips they have.
            for n in rng.choice(np.flatnonzero(self.truth == own), _DRAWS[self.rooms is None] * bool(len(rivals))):
                scores = weights @ self.terms[n].astype(np.float32)
                # Neighbours in the list share a corpus, as a user's speakers share a language and a microphone.
                nearest = rivals[np.argsort(np.abs(rivals - own) * rng.uniform(1, 5, len(rivals)))]
                members = rng.permutation(nearest[: rng.choice(_SIZES)])
                if self.unheard[n] and rng.random() < 0.4:
                    members[0] = own
                contenders = members[:1] if rng.random() < 0.1 else members  # one alone is a verification
                ranked = contenders[np.argsort(-scores[contenders])]
                facts = Quality(
                    size=len(ranked),
                    seconds=float(self.seconds[n]),
                    noisiness=float(self.noisiness[n]),
                    enrolled_seconds=self.enrolled[ranked[0]],
                    channel_similarity=self.likeness[n, ranked[0]],
                    cohort=scores[members[members != ranked[0]]],
                ).terms()
                best = np.append(scores[ranked], [-np.inf] * _BEST)[:_BEST]
                yield facts, best, int(np.argmax(ranked == own)) if own in ranked else -1

    def twins(self, weights: Array) -> Array:
        """[S, S]: labels that seem to be one person, who must not count as a stranger to themself."""
        members = (self.truth == np.arange(len(self.enrolled))[:, None]).astype(np.float32)
        means = members @ np.array([weights @ terms.astype(np.float32) for terms in self.terms])
        means /= np.maximum(members.sum(1, keepdims=True), 1)
        own = np.median(means.diagonal()[np.unique(self.truth[self.unheard])])
        return np.asarray(((means + means.T) / 2 > 0.7 * own) | np.eye(len(means), dtype=bool))


def _enrolling(labels: Array, usable: Array) -> Array:
    """Which of a speaker's clips come from the recordings that enrol: up to five of the first session."""
    first = labels["session"] == labels["session"][usable][0]
    recordings = np.unique(labels["recording"][first & usable])
    count = (len(recordings) + 1) // 2 if first.all() else len(recordings)
    return np.isin(labels["recording"], recordings[: min(count, 5 if labels["speaker"][0] % 4 else 1)])
