"""Finding what is wrong with an enrolment."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from earmark.arrays import Array
from earmark.gallery.cache import Cache
from earmark.gallery.catalogue import THIN, StoredRecording, advice
from earmark.methods.voiceprint.evidence import Evidence
from earmark.methods.voiceprint.profile import PROFILE, profile
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.voiceprints import BandScorer

_UNLIKE = 0.25  # a recording is suspect if this share of strangers would match its speaker as well
_FALSE_DOUBLES = 0.1  # how many of a gallery's speakers may be taken for another by chance
_LEAST = 1.5  # seconds; less speech than this cannot be called unlike


@dataclass(frozen=True)
class Finding:
    """`recording` is an id, as `remove` takes it; `other` is the speaker that it sounds like."""

    kind: Literal["mislabelled", "duplicate", "thin"]
    speaker: str
    message: str
    recording: int | None = None
    other: str | None = None


def outliers(cache: Cache, speakers: Mapping[int, Collection[int]]) -> Iterator[Finding]:
    """Among the given recordings of each speaker."""
    names, scorers = cache.speakers(), cache.scorers(np.zeros((2, 1), PROFILE))
    for speaker, suspects in speakers.items():
        recordings = cache.recordings(speaker)
        for recording, _, rate in _own_rates(cache, scorers, recordings, suspects):
            if rate > _UNLIKE:
                yield _mislabelled(names[speaker], recording)


def findings(cache: Cache, recognizer: Recognizer) -> Iterator[Finding]:
    voiceprints, names, speakers = recognizer.voiceprints, recognizer.names, cache.speakers()
    pairs, alike = set(), _FALSE_DOUBLES / max(len(names), 10)

    def rival(evidence: Evidence, own: int, rate: float) -> str | None:
        verdict = voiceprints.verdict({bool(evidence.wide): evidence}, size=len(names), without=own)
        return None if (best := verdict.named(rate)) is None else names[best]

    for own, (speaker, name) in enumerate(cache.pool.track(speakers.items(), len(speakers), "Checking")):
        recordings = cache.recordings(speaker)
        for recording, evidence, rate in _own_rates(cache, voiceprints.bands, recordings, {r.id for r in recordings}):
            other = rival(evidence, own, 0.01) if rate > 0.01 else None
            if other or rate > _UNLIKE:
                yield _mislabelled(name, recording, other)
        everything = cache.evidence(recordings, "natural", "copy")[0]
        for wide in np.unique(everything.wide):
            rows = np.flatnonzero(everything.wide == wide)
            judged = voiceprints.wide[own] or not wide
            other = rival(_total(everything, rows), own, alike) if judged else None
            if other and frozenset((name, other)) not in pairs:
                pairs.add(frozenset((name, other)))
                yield Finding(
                    "duplicate",
                    name,
                    f"{name} and {other} sound like one person; if so, merge them",
                    other=other,
                )
        seconds = cache.evidence(recordings, "natural")[0].seconds.sum(dtype=float)
        if seconds < THIN:
            yield Finding("thin", name, f"{name} has {seconds:.1f} s of speech, {advice(seconds)}")


def _own_rates(
    cache: Cache, scorers: Sequence[BandScorer], recordings: list[StoredRecording], suspects: Collection[int]
) -> Iterator[tuple[StoredRecording, Evidence, float]]:
    """Each suspect's evidence, and how many strangers would match the rest of the speaker's recordings as well."""
    natural, origins = cache.evidence(recordings, "natural")
    everything, all_origins = cache.evidence(recordings, "natural", "copy")
    everything = everything[:]
    # Recordings are held out in a few groups, so that the work grows no faster than their number.
    numbers: dict[object, int] = {}
    groups = np.array([numbers.setdefault(r.group or r.id, len(numbers)) % 12 for r in recordings])
    rest: dict[tuple[int, bool], BandScorer] = {}
    for n, recording in enumerate(recordings):
        if recording.id not in suspects:
            continue
        rows = np.flatnonzero(origins == n)
        evidence = _total(natural, rows[natural.wide[rows] == natural.wide[rows[0]]])
        key = group, wide = groups[n], bool(evidence.wide)
        if key not in rest:
            others = everything[(groups[all_origins] != group) & (everything.wide == wide)]
            rest[key] = replace(scorers[wide], records=profile(others)[None])
            rest[key].records["channel"] = 0  # a shared room calls for a higher score to accept, but not to doubt
        if min(evidence.seconds, rest[key].records["seconds"][0]) >= _LEAST:
            yield recording, evidence, float(rest[key].verdict(evidence, np.ones(1, bool), size=1).rates[0])


def _total(evidence: Evidence, rows: Array) -> Evidence:
    return Evidence(evidence[rows].values.sum(0))


def _mislabelled(name: str, recording: StoredRecording, other: str | None = None) -> Finding:
    sounds = f"sounds like {other}, not {name}" if other else f"does not sound like the rest of {name}'s"
    return Finding("mislabelled", name, f"recording {recording.id} ({recording.name}) {sounds}", recording.id, other)
