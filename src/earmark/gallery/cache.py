"""The models in a gallery's file, kept in step with its audio. Everything here runs inside a transaction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays, nest, pack, section, unpack
from earmark.corpus import Recording
from earmark.errors import GalleryError
from earmark.features import FRONT_END
from earmark.gallery import catalogue, store
from earmark.gallery.catalogue import StoredRecording
from earmark.gallery.database import DamageError, Database, log, seal, unseal
from earmark.gallery.recipe import Toolkit
from earmark.gallery.roster import Roster
from earmark.methods import CLASSIFIERS, classifier_named, umpire
from earmark.methods.classifier import SpeakerFrames, TrainingSet, folds
from earmark.methods.voiceprint.copies import copies, pieces
from earmark.methods.voiceprint.evidence import LENGTH, Evidence
from earmark.methods.voiceprint.extractor import Extractor
from earmark.methods.voiceprint.profile import PROFILE, profiles
from earmark.methods.voiceprint.tuning import FEWEST_SPEAKERS, Tuning
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.refining import refine
from earmark.recognition.results import Failure, attempt
from earmark.recognition.voiceprints import BandScorer, Voiceprints

_GROWTH = 1.15  # the tuning is refitted when the gallery has grown by this factor, so adding stays cheap
_TUNED_SPEAKERS, _TUNED_PIECES = 200, 80
_NOISIER = 0.2  # how much noisier than the enrolment a clip may be for the umpire to judge it
_BATCH = 100  # speakers whose evidence is in memory at once


@dataclass(frozen=True, eq=False)
class Cache:
    db: Database
    toolkit: Toolkit
    pool: Pool

    @property
    def fresh(self) -> bool:
        present = self.db.value("SELECT 1 FROM sqlite_master WHERE name = 'pooled'")
        return bool(present and store.get(self.db, "pooled", "fingerprint") == self.toolkit.fingerprint)

    def speakers(self) -> dict[int, str]:
        return catalogue.names(self.db)

    def recordings(self, speaker: int) -> list[StoredRecording]:
        if not (found := catalogue.recordings(self.db, speaker)):
            raise DamageError("a speaker has no recordings")
        return found

    def evidence(self, recordings: Sequence[StoredRecording], *kinds: str) -> tuple[Evidence, Array]:
        """The pieces of the `kinds` "natural" and "copy", and the position of the recording that each is from."""
        query = "SELECT data FROM evidence WHERE recording = ? AND kind = ?"
        found = [
            (n, np.frombuffer(unseal(self.db.value(query, recording.id, kind)), np.float16).reshape(-1, LENGTH))
            for kind in kinds
            for n, recording in enumerate(recordings)
        ]
        values = np.concatenate([np.empty((0, LENGTH), np.float16), *(values for _, values in found)])
        return Evidence(values), np.repeat([n for n, _ in found], [len(values) for _, values in found])

    def keep_evidence(self, recording: int, kind: str, values: Array) -> None:
        self.db.execute("INSERT OR REPLACE INTO evidence VALUES (?, ?, ?)", (recording, kind, seal(values.tobytes())))

    def clear(self) -> None:
        for table in store.CACHE:
            self.db.execute(f"DELETE FROM {table}")

    def refresh(self) -> None:
        if not self.fresh:
            if self.speakers():
                log.info("Rebuilding the gallery's models from its audio.")
            self.rebuild()

    def rebuild(self) -> None:
        self.clear()
        names = self.speakers()
        speakers = list(names)
        owned = [(names[speaker], recording) for speaker in speakers for recording in self.recordings(speaker)]
        work = partial(attempt, partial(analyse, self.toolkit.extractor))
        for result, (name, stored) in zip(self.pool.map(work, [r for _, r in owned], "Analysing"), owned, strict=True):
            if isinstance(result, Failure) or result[0] != stored.digest:
                raise GalleryError(
                    f"{self.db.path.name}: recording {stored.id} of {name} ({stored.name}) is damaged or holds no "
                    f"speech; drop it with `earmark remove GALLERY NAME --recording {stored.id}`"
                )
            self.keep_evidence(stored.id, "natural", result[1])
        store.put(self.db, "pooled", "fingerprint", self.toolkit.fingerprint)
        self.reprofile(speakers)
        self.refit()

    def reprofile(self, speakers: Sequence[int]) -> None:
        def results() -> Iterator[None]:
            for start in range(0, len(speakers), _BATCH):
                batch = {speaker: self.recordings(speaker) for speaker in speakers[start : start + _BATCH]}
                jobs = [(self.evidence(recordings, "natural")[0], recordings) for recordings in batch.values()]
                made = self.pool.map(partial(_profile, self.toolkit.extractor), jobs)
                for (record, copied), (speaker, recordings) in zip(made, batch.items(), strict=True):
                    for recording, values in zip(recordings, copied, strict=True):
                        self.keep_evidence(recording.id, "copy", values)
                    self._keep_profile(speaker, record)
                    yield

        for _ in self.pool.track(results(), len(speakers), "Profiling"):
            pass

    def refit(self, grown: Sequence[int] = ()) -> None:
        """Everything that is pooled over speakers. If some have only `grown`, what is costly may wait."""
        speakers, method = list(self.speakers()), self.toolkit.recipe.method
        size = self.db.value("SELECT count(*) FROM recordings")
        tuned_at = self.db.value("SELECT CAST(value AS INTEGER) FROM pooled WHERE key = 'tuned_at'") or 0
        if due := not grown or size >= _GROWTH * tuned_at:
            self._keep_pooled("tunings", self._tunings(speakers))
            store.put(self.db, "pooled", "tuned_at", size)
        if method not in umpire.SAY or len(speakers) not in umpire.SIZES:
            self._keep_pooled("umpire", {})
        elif due or not (earlier := self._pooled("umpire")):
            self._keep_pooled("umpire", self._umpire(speakers))
        else:
            self._keep_pooled("umpire", umpire.extend(earlier, {s: self.recordings(s) for s in grown}, self.pool))
        self.db.execute("DELETE FROM pooled WHERE key = 'classifier'")
        if method in CLASSIFIERS and speakers:
            settings, kind = self.toolkit.settings, classifier_named(method)
            voices = self.pool.keep(
                partial(SpeakerFrames.of, settings), [self.recordings(s) for s in speakers], "Reading"
            )
            self._keep_pooled("classifier", kind.train(TrainingSet(voices, self.pool), settings))

    def recognizer(self, roster: Roster) -> Recognizer:
        names, toolkit, method = self.speakers(), self.toolkit, self.toolkit.recipe.method
        speakers, stamps = list(names), dict(self.db.execute("SELECT speaker, stamp FROM profiles"))
        if stamps.keys() != names.keys():
            raise DamageError("its models do not match its speakers")

        def read(position: int) -> Array:
            data = self.db.value("SELECT data FROM profiles WHERE speaker = ?", speakers[position])
            return np.frombuffer(unseal(data), PROFILE)

        records = roster.update([stamps[speaker] for speaker in speakers], read)
        classifier = classifier_named(method)(self._pooled("classifier")) if method in CLASSIFIERS and names else None
        voiceprints = Voiceprints(self.scorers(records))
        trained = self._pooled("umpire")
        referee = umpire.Umpire(trained, method) if trained else None
        return Recognizer(
            method, list(names.values()), toolkit.extractor, voiceprints, toolkit.settings, classifier, referee
        )

    def scorers(self, records: Array) -> list[BandScorer]:
        """For profile records [2, S]."""
        return self._scorers(records, self._pooled("tunings"))

    def _scorers(self, records: Array, refined: Arrays) -> list[BandScorer]:
        scorers = []
        for wide, (band, tuning) in enumerate(zip(self.toolkit.background.bands, self.toolkit.tunings, strict=True)):
            tuning = Tuning.of(arrays) if (arrays := section(str(wide), refined)) else tuning
            calibration = band.calibrations[self.toolkit.recipe.voiceprint]
            scorers.append(BandScorer(records[wide], band.classes, tuning, calibration))
        return scorers

    def _tunings(self, speakers: list[int]) -> Arrays:
        if len(speakers) < FEWEST_SPEAKERS:
            return {}
        bands: list[list[tuple[Evidence, Array]]] = [[], []]
        for n in np.unique(np.linspace(0, len(speakers) - 1, _TUNED_SPEAKERS).round().astype(int)):
            recordings = self.recordings(speakers[n])
            evidence, origins = self.evidence(recordings, "natural", "copy")
            by_piece = np.array(folds(recordings))[origins]
            for wide, band in enumerate(bands):
                rows = np.flatnonzero(evidence.wide == wide)
                rows = rows[:: len(rows) // _TUNED_PIECES + 1]
                band.append((Evidence(evidence.values[rows]), by_piece[rows]))
        arrays: Arrays = {}
        with one_blas_thread():
            for wide, shipped in enumerate(self._scorers(np.empty((2, 0), PROFILE), {})):
                arrays |= nest(str(wide), refine(shipped, bands[wide]).arrays())
        return arrays

    def _umpire(self, speakers: list[int]) -> Arrays:
        recordings = {speaker: self.recordings(speaker) for speaker in speakers}
        heard = (self.evidence(own, "natural")[0] for own in recordings.values())
        wide, noisiest = np.median([(own.wide.mean(), own.noisiness.max()) for own in heard], axis=0)
        return umpire.train(recordings, bool(wide > 0.5), noisiest + _NOISIER, self.pool)

    def _keep_profile(self, speaker: int, record: Array) -> None:
        self.db.execute(
            "INSERT OR REPLACE INTO profiles VALUES (?, ?, ?)", (speaker, store.stamp(), seal(record.tobytes()))
        )

    def _keep_pooled(self, key: str, arrays: Arrays) -> None:
        store.put(self.db, "pooled", key, seal(pack(arrays)))

    def _pooled(self, key: str) -> Arrays:
        return unpack(unseal(store.get(self.db, "pooled", key)))


def analyse(extractor: Extractor, recording: Recording) -> tuple[bytes, Array]:
    """The digest and the evidence of audio as a gallery stores it."""
    return catalogue.audio_digest(recording), pieces(extractor, FRONT_END.clips(recording.blocks()))


def _profile(extractor: Extractor, job: tuple[Evidence, Sequence[Recording]]) -> tuple[Array, list[Array]]:
    natural, recordings = job
    copied = copies(extractor, natural[:], recordings)
    return profiles(Evidence(np.concatenate([natural.values, *copied]))), copied
