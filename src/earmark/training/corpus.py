"""The recordings that train a background, divided so that whole corpora, languages and rooms can be left out."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import TypeVar

import numpy as np

from earmark.audio import Sound
from earmark.corpus import Recording
from earmark.errors import UsageError
from earmark.training.examples import ROOM_SIZE, Source, Surroundings, speech

K = TypeVar("K")

FOLDS = 3
FEWEST_SPEAKERS = FOLDS * 8
_MOST_EACH = 8  # recordings of one speaker
_BABBLE_SOURCES = 40


def sources(recordings: Sequence[Recording]) -> list[Source]:
    """The recordings in order of domain and speaker, each in the fold of its domain.

    A speaker's domain is the `condition` of their first recording. With too few of those, runs of neighbours in the
    list stand in for domains.
    """
    by_speaker: dict[str | None, list[Recording]] = {}
    for recording in recordings:
        by_speaker.setdefault(recording.speaker, []).append(recording)
    if (repeated := sum(len(own) > 1 for own in by_speaker.values())) < FEWEST_SPEAKERS:
        raise UsageError(
            f"a background needs {FEWEST_SPEAKERS} speakers with two recordings or more, and there are {repeated}; "
            "add speakers, or use the shipped background"
        )
    speakers = sorted(by_speaker.values(), key=lambda own: own[0].condition or "")
    domains = np.unique([own[0].condition or "" for own in speakers], return_inverse=True)[1]
    repeats = np.array([len(own) > 1 for own in speakers])
    if (np.bincount(domains, repeats) >= 2).sum() < FOLDS:
        domains = np.minimum((np.cumsum(repeats) - repeats) * FOLDS // repeated, FOLDS - 1)
    folds = _balanced(Counter(domains[repeats].tolist()) + Counter(set(domains.tolist())))
    sessions: dict[str | None, int] = {}
    found: list[Source] = []
    for speaker, (own, domain) in enumerate(zip(speakers, domains.tolist(), strict=True)):
        for recording in _spread_over_sessions(own)[:_MOST_EACH]:
            session = sessions.setdefault(recording.session, len(sessions))
            found.append(Source(recording, speaker, len(found), session, domain, folds[domain]))
    return found


def surroundings(listed: Sequence[Source], rooms: Sequence[Recording]) -> Surroundings:
    """Voices for babble from among the sources, and the impulse responses `rooms`, each room in one fold.

    A response's `speaker` names its room, as its subfolder does.
    """
    clips = [clip for source in listed[:: len(listed) // _BABBLE_SOURCES + 1] for clip in speech(source)]
    if not clips:
        raise UsageError("these recordings hold no speech to train a background on")
    folds = _balanced(Counter(response.speaker for response in rooms))
    responses = [[_from_onset(r.read().at(16000)) for r in rooms if folds[r.speaker] == n] for n in range(FOLDS)]
    return Surroundings([clip.sound.at(16000).samples[:64000] for clip in clips], responses)


def sample(listed: Sequence[Source], most: int) -> list[Source]:
    """About `most` of the sources, as whole runs of the neighbours who share a room."""
    every = -(-len(listed) // most) | 1  # The stride is odd, because odd and even rooms are of different bands.
    return [source for source in listed if source.speaker // ROOM_SIZE % every == 0]


def _balanced(sizes: Counter[K]) -> dict[K, int]:
    """A fold for each key, such that the folds' total sizes are about equal."""
    totals, folds = np.zeros(FOLDS), {}
    for key, size in sizes.most_common():
        folds[key] = int(totals.argmin())
        totals[folds[key]] += size
    return folds


def _spread_over_sessions(recordings: list[Recording]) -> list[Recording]:
    """Three recordings of the first session, which will enrol, then the other sessions' in turn, then the rest."""
    first = [recording for recording in recordings if recording.session == recordings[0].session]
    others: dict[str | None, list[Recording]] = {}
    for recording in recordings:
        if recording.session != recordings[0].session:
            others.setdefault(recording.session, []).append(recording)
    return first[:3] + [r for turn in zip_longest(*others.values()) for r in turn if r] + first[3:]


def _from_onset(response: Sound) -> Sound:
    """Without the silence before the direct sound, which would push a short clip past its own end."""
    return Sound(response.samples[max(0, int(np.abs(response.samples).argmax()) - 32) :], response.rate)
