"""The models in a gallery's file, kept in step with its audio. Everything here runs inside a transaction."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from earmark.arrays import Array, Arrays, nest, pack, section, unpack
from earmark.audio import Sound, decode, read
from earmark.corpus import Recording
from earmark.features import clips
from earmark.gallery import store
from earmark.gallery.recipe import Toolkit
from earmark.methods import CLASSIFIERS, classifier_named
from earmark.methods.classifier import Enrolment, Voice, folds
from earmark.methods.voiceprint.copies import copies, pieces
from earmark.methods.voiceprint.evidence import LENGTH, Evidence
from earmark.methods.voiceprint.extractor import Extractor
from earmark.methods.voiceprint.profile import PROFILE, profiles
from earmark.methods.voiceprint.tuning import FEWEST_SPEAKERS, Tuning
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.voiceprints import BandScorer, Voiceprints

_GROWTH = 1.15  # the tuning is refitted when the gallery has grown by this factor, so adding stays cheap
_TUNED_SPEAKERS, _TUNED_PIECES = 200, 80
_BATCH = 100  # speakers whose evidence is in memory at once


@dataclass(frozen=True)
class StoredRecording(Recording):
    """Its audio stays in the file until it is read."""

    id: int = field(kw_only=True)
    flac: Callable[[], bytes] = field(kw_only=True)

    def blocks(self) -> Iterator[Sound]:
        return decode(self.flac())

    def read(self) -> Sound:
        return read(self.flac())

    def __reduce__(self) -> tuple[Any, ...]:
        labels = [getattr(self, label.name) for label in fields(Recording)[1:] if not label.kw_only]
        return Recording, (self.flac(), *labels)


@dataclass(frozen=True, eq=False)
class Cache:
    db: sqlite3.Connection
    toolkit: Toolkit
    pool: Pool
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def fresh(self) -> bool:
        return bool(store.get(self.db, "pooled", "fingerprint") == self.toolkit.fingerprint)

    def speakers(self) -> dict[int, str]:
        return dict(self.db.execute("SELECT id, name FROM speakers ORDER BY id"))

    def recordings(self, speaker: int) -> list[StoredRecording]:
        query = "SELECT id, path, session, copies, text, gender FROM recordings WHERE speaker = ? ORDER BY id"
        return [
            StoredRecording(
                b"", None, session, group, None, text, gender, title=path, id=n, flac=partial(self._flac, n)
            )
            for n, path, session, group, text, gender in self.db.execute(query, (speaker,)).fetchall()
        ]

    def evidence(self, recordings: Sequence[StoredRecording], *kinds: str) -> tuple[Evidence, Array]:
        """The pieces of the `kinds` "natural" and "copy", and the position of the recording that each is from."""
        query = "SELECT data FROM evidence WHERE recording = ? AND kind = ?"
        found = [
            (n, store.unseal(data, np.float16).reshape(-1, LENGTH))
            for kind in kinds
            for n, recording in enumerate(recordings)
            for (data,) in self.db.execute(query, (recording.id, kind)).fetchall()
        ]
        values = np.concatenate([np.empty((0, LENGTH), np.float16), *(values for _, values in found)])
        return Evidence(values), np.repeat([n for n, _ in found], [len(values) for _, values in found])

    def keep_evidence(self, recording: int, kind: str, values: Array) -> None:
        self.db.execute("INSERT OR REPLACE INTO evidence VALUES (?, ?, ?)", (recording, kind, store.seal(values)))

    def clear(self) -> None:
        for table in store.CACHE:
            self.db.execute(f"DELETE FROM {table}")

    def rebuild(self) -> None:
        self.clear()
        speakers = list(self.speakers())
        recordings = [recording for speaker in speakers for recording in self.recordings(speaker)]
        analysed = self.pool.map(partial(_analyse, self.toolkit.extractor), recordings, "Analysing")
        for values, recording in zip(analysed, recordings, strict=True):
            self.keep_evidence(recording.id, "natural", values)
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

    def refit(self, *, only_if_due: bool = False) -> None:
        """Everything that is pooled over speakers."""
        speakers, method = list(self.speakers()), self.toolkit.recipe.method
        (size,) = self.db.execute("SELECT count(*) FROM recordings").fetchone()
        if not only_if_due or size >= _GROWTH * (store.get(self.db, "pooled", "tuned_at") or 0):
            store.put(self.db, "pooled", "tunings", pack(self._tunings(speakers)))
            store.put(self.db, "pooled", "tuned_at", size)
        self.db.execute("DELETE FROM pooled WHERE key = 'classifier'")
        if method in CLASSIFIERS and speakers:
            settings, kind = self.toolkit.settings, classifier_named(method)
            voices = self.pool.keep(partial(Voice.of, settings), [self.recordings(s) for s in speakers], "Reading")
            store.put(self.db, "pooled", "classifier", pack(kind.train(Enrolment(voices, self.pool), settings)))

    def recognizer(self, known: dict[str, Array]) -> Recognizer:
        """`known` holds profiles by stamp from the last call, and is updated: only changed ones are read."""
        names = self.speakers()
        stamps = dict(self.db.execute("SELECT speaker, stamp FROM profiles"))
        records = np.empty((2, len(names)), PROFILE)
        for n, speaker in enumerate(names):
            if (record := known.get(stamps[speaker])) is None:
                (data,) = self.db.execute("SELECT data FROM profiles WHERE speaker = ?", (speaker,)).fetchone()
                record = store.unseal(data, PROFILE)
            records[:, n] = record
        known.clear()
        known.update((stamps[speaker], records[:, n]) for n, speaker in enumerate(names))
        toolkit, method = self.toolkit, self.toolkit.recipe.method
        trained = store.get(self.db, "pooled", "classifier")
        classifier = classifier_named(method)(unpack(trained)) if trained else None
        voiceprints = Voiceprints(self.scorers(records))
        return Recognizer(method, list(names.values()), toolkit.extractor, voiceprints, toolkit.settings, classifier)

    def scorers(self, records: Array) -> list[BandScorer]:
        """For profile records [2, S]."""
        refined, scorers = unpack(store.get(self.db, "pooled", "tunings")), []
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
            for wide, tuning in enumerate(self.toolkit.tunings):
                arrays |= nest(
                    str(wide),
                    tuning.refined(bands[wide], self.toolkit.background.bands[wide].classes).arrays(),
                )
        return arrays

    def _keep_profile(self, speaker: int, record: Array) -> None:
        self.db.execute(
            "INSERT OR REPLACE INTO profiles VALUES (?, ?, ?)", (speaker, store.stamp(), store.seal(record))
        )

    def _flac(self, recording: int) -> bytes:
        with self._lock:  # the pool's threads share the connection
            return bytes(self.db.execute("SELECT flac FROM audio WHERE recording = ?", (recording,)).fetchone()[0])


def _analyse(extractor: Extractor, recording: Recording) -> Array:
    return pieces(extractor, clips(recording.blocks()))


def _profile(extractor: Extractor, job: tuple[Evidence, Sequence[Recording]]) -> tuple[Array, list[Array]]:
    natural, recordings = job
    copied = copies(extractor, natural[:], recordings)
    return profiles(Evidence(np.concatenate([natural.values, *copied]))), copied
