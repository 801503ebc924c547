"""Finding what is wrong with an enrolment: stray, mixed or empty recordings, one voice under two names, thin speech."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np

from earmark.arrays import Array
from earmark.backend import FALSE_ACCEPT
from earmark.corpus import Recording
from earmark.errors import AudioError, NoSpeechError
from earmark.features import Band
from earmark.gallery import catalogue
from earmark.gallery.catalogue import THIN, advice
from earmark.gallery.database import Database
from earmark.gallery.models import GalleryModels
from earmark.recognition.main_voice import DOMINANT, describe, main_share
from earmark.recognition.method import Method
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.scoring import BandScorer, enroll
from earmark.recognition.screening import several_voices
from earmark.recognition.speech import SpeechStatistics
from earmark.recognition.trainer import AUGMENTED, ORIGINAL, Trainer
from earmark.subsystems import ClipStatistics

_UNLIKE = 0.25  # A recording is suspect if this share of strangers would match its speaker as well as it does.
_FALSE_DUPLICATES = 0.1  # how many of a gallery's speakers may be taken for another by chance
_LEAST_SECONDS = 1.5  # Less speech than this cannot be called unlike.
_APART = 0.3  # Two clusters are two voices if they score less than this share, across, of what each does within.
_GROUPS = 12  # Recordings are compared in this many groups, so that the work grows no faster than their number.


@dataclass(frozen=True)
class Finding:
    """Something to look at. `recording` is an id, as `remove` takes it; `other` is the speaker that it sounds like.

    A `mixed` recording holds several voices, and an `empty` one no speech. Only enrolment notes one that it `trimmed`.
    """

    kind: Literal["mislabelled", "duplicate", "thin", "mixed", "empty", "trimmed"]
    speaker: str
    message: str
    recording: int | None = None
    other: str | None = None


def outliers(db: Database, trainer: Trainer, speakers: Mapping[int, Collection[int]]) -> Iterator[Finding]:
    """Those of the given recordings of each speaker that are unlike the rest of that speaker's."""
    names, scorers = catalogue.names(db), trainer.scorers(np.zeros((2, 0), trainer.method.model_type))
    for speaker, suspects in speakers.items():
        enrolment = _Enrolment(trainer, speaker)
        for number, _, _, unlike in enrolment.rates(scorers, enrolment.main_voice(scorers), suspects):
            if unlike:
                yield _mislabelled(names[speaker], number, enrolment.recordings[number])


def findings(models: GalleryModels) -> Iterator[Finding]:
    """All that is worth a look. Each speaker is read in a transaction of their own, so that writers hardly wait."""
    with models.viewing() as (db, trainer):
        recognizer, names = replace(models.load(db, trainer).recognizer, classifier=None), catalogue.names(db)
    resembles: dict[str, str | None] = {}
    for own, (speaker, name) in enumerate(models.pool.track(names.items(), len(names), "Checking")):
        with models.viewing() as (db, trainer):
            if speaker not in trainer.recordings or trainer.method.fingerprint != recognizer.method.fingerprint:
                continue  # Another program has changed the gallery meanwhile.
            enrolment = _Enrolment(trainer, speaker)
        clean = set(enrolment.recordings)
        for number, recording in enrolment.recordings.items():
            if finding := _unclean(models, recognizer.method, name, number, recording.name):
                clean.remove(number)
                yield finding
        main = enrolment.main_voice(recognizer.scorers)
        for number, statistics, rate, unlike in enrolment.rates(recognizer.scorers, main, clean):
            other = _rival(recognizer, statistics, own, FALSE_ACCEPT) if rate > FALSE_ACCEPT else None
            if other or unlike:
                yield _mislabelled(name, number, enrolment.recordings[number], other)
        # Strays make a model resemble their true speaker, so each of two main voices must point to the other.
        rate = _FALSE_DUPLICATES / max(len(names), 10)
        rows = enrolment.statistics[main[enrolment.groups]]
        other = resembles[name] = _rival(recognizer, rows[rows.bands <= recognizer.bands[own]], own, rate)
        if other and resembles.get(other) == name:
            message = f"{other} and {name} sound like one person; if so, merge them"
            yield Finding("duplicate", other, message, other=name)
        if (seconds := enrolment.original.seconds.sum()) < THIN:
            yield Finding("thin", name, f"{name} has {seconds:.1f} s of speech, {advice(seconds)}")


def _unclean(models: GalleryModels, method: Method, name: str, number: int, title: str) -> Finding | None:
    """A finding if a recording holds several voices or none. No transaction is open while its audio is analysed."""
    with models.file.reading() as db:
        stored = Recording(catalogue.flac(db, number), title=title)
    subject = f"recording {number} ({title}) of {name}"
    try:
        voices = several_voices(method, stored)
    except NoSpeechError:
        return Finding("empty", name, f"{subject} holds no speech; remove it", number)
    except AudioError:  # Another program has just removed it, or it is damaged, which `train` reports.
        return None
    if not voices:
        return None
    remedy = "it again, which keeps only the main voice" if main_share(voices) >= DOMINANT else "one voice's passage"
    message = f"{subject} holds {len(voices)} voices ({describe(stored, voices)}); remove it, and enrol {remedy}"
    return Finding("mixed", name, message, number)


class _Enrolment:
    """One speaker's statistics. `groups` gives each row's group, and copies of one recording share a group."""

    def __init__(self, trainer: Trainer, speaker: int) -> None:
        self.recordings = dict(trainer.recordings[speaker])
        self.statistics, origins = trainer.statistics(speaker, ORIGINAL, AUGMENTED)
        self.original, self._origins = trainer.statistics(speaker, ORIGINAL)
        numbers: dict[object, int] = {}
        keys = (recording.group or number for number, recording in self.recordings.items())
        self._group_of = np.array([numbers.setdefault(key, len(numbers)) % _GROUPS for key in keys])
        self.groups = self._group_of[origins]

    def main_voice(self, scorers: Sequence[BandScorer]) -> Array:
        """A mask of the groups that hold the voice which has most of the speech.

        Comparing each recording with all the rest would let two strays of one person vouch for each other.
        """
        count = self._group_of.max() + 1
        if count < 4:
            return np.ones(count, bool)
        # Everyone has copies in the narrow band, but the wide band tells more.
        wide = np.unique(self.groups[self.statistics.bands == Band.WIDE])
        band = Band.WIDE if len(wide) == count else Band.NARROW
        groups = [self.statistics[(self.groups == n) & (self.statistics.bands == band)] for n in range(count)]
        if len(heard := np.flatnonzero(list(map(len, groups)))) < 2:
            return np.ones(count, bool)
        scorer = replace(scorers[band], models=np.stack([enroll(scorers[band].subsystems, groups[n]) for n in heard]))
        scores = scorer.scores(ClipStatistics.join([groups[n].total() for n in heard]))
        main = np.ones(count, bool)
        main[heard] = _main_cluster((scores + scores.T) / 2, np.array([groups[n].seconds.sum() for n in heard]))
        return main

    def rates(
        self, scorers: Sequence[BandScorer], main: Array, suspects: Collection[int]
    ) -> Iterator[tuple[int, ClipStatistics, float, bool]]:
        """Each suspect's id and statistics, the share of strangers who would match the `main` voice as well, and
        whether that makes it unlike the rest.
        """
        against = {}
        for position, number in enumerate(self.recordings):
            if number not in suspects:
                continue
            rows = self.original[self._origins == position]
            band, group = Band(rows.bands[0]), self._group_of[position]
            if (group, band) not in against:
                rest = self.statistics[main[self.groups] & (self.groups != group)].in_band(band)
                against[group, band] = self._rate(scorers[band], rest) if rest.seconds.sum() >= _LEAST_SECONDS else None
            statistics = rows.in_band(band).total()
            if (rate_of := against[group, band]) and statistics.seconds[0] >= _LEAST_SECONDS:
                rate = rate_of(statistics)
                yield number, statistics, rate, rate > (_UNLIKE if main[group] else FALSE_ACCEPT)

    @staticmethod
    def _rate(scorer: BandScorer, enrolled: ClipStatistics) -> Callable[[ClipStatistics], float]:
        scorer = replace(scorer, models=enroll(scorer.subsystems, enrolled)[None])
        return lambda clip: float(scorer.decide(clip, np.ones(1, bool), size=1).rates[0])


def _main_cluster(scores: Array, sizes: Array) -> Array:
    """A mask of the larger of the two clusters that average linkage leaves, or of both if they are not far apart."""
    clusters = [[n] for n in range(len(sizes))]
    while len(clusters) > 2:
        first, second = max(combinations(clusters, 2), key=lambda pair: scores[np.ix_(*pair)].mean())
        first += second
        clusters.remove(second)
    smaller, larger = sorted(clusters, key=lambda members: sizes[members].sum())
    within = [scores[pair] for members in clusters for pair in combinations(members, 2)]
    apart = bool(within) and scores[np.ix_(smaller, larger)].mean() < _APART * np.mean(within)
    return np.isin(np.arange(len(sizes)), smaller if apart else [], invert=True)


def _rival(recognizer: Recognizer, rows: ClipStatistics, own: int, rate: float) -> str | None:
    """The speaker other than `own` who would be named for these clips together."""
    bands = {band: rows.in_band(band).total() for band in map(Band, np.unique(rows.bands))}
    if not bands or len(recognizer.names) < 2:
        return None
    best = recognizer.decide(SpeechStatistics(bands, float(bands[max(bands)].seconds[0])), without=own).named(rate)
    return None if best is None else recognizer.names[best]


def _mislabelled(name: str, number: int, recording: Recording, other: str | None = None) -> Finding:
    sounds = f"sounds like {other}, not {name}" if other else f"does not sound like the rest of {name}'s"
    return Finding("mislabelled", name, f"recording {number} ({recording.name}) {sounds}", number, other)
