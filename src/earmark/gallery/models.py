"""A gallery's method and models, kept in step with its file."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from earmark.backend import FALSE_ACCEPT
from earmark.errors import AudioError, GalleryError, ModelError
from earmark.gallery import catalogue, store
from earmark.gallery.cache import Cache, Spool
from earmark.gallery.database import DamageError, Database, log
from earmark.neural import find_model
from earmark.neural.model_file import ModelPath
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.background import Background, shipped
from earmark.recognition.method import Method, checked
from earmark.recognition.model_table import ModelTable
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.settings import MethodSettings
from earmark.recognition.trainer import Trainer

_RETRY = 1.0  # Creating a gallery and enrolling into it, within this many seconds, make one try at the download.
_NONE_STALE = "UPDATE speakers SET stale = NULL WHERE stale"
WEAKER_METHOD = (
    "This gallery uses the weaker builtin method, because the neural model could not be downloaded, so it often fails "
    "to know its own people. Enrol again or run `earmark train` while online, and it moves up to fusion."
)


class Snapshot(NamedTuple):
    """All that a question needs from a gallery at one `revision`: the speakers, and the stored false-accept rate."""

    revision: str
    recognizer: Recognizer
    false_accept: float


class GalleryModels:
    """The link between a gallery's `file` and the recognition layer. `model` names the neural model's file."""

    def __init__(self, file: store.GalleryFile, model: ModelPath, pool: Pool) -> None:
        self.file, self.model, self.pool = file, model, pool
        self._lock, self._table, self._failed_at = threading.Lock(), ModelTable(), 0.0
        self._method: tuple[Background, Method] | None = None
        self._snapshot: Snapshot | None = None
        self._unsaved: tuple[str, Cache] | None = None

    def settings(self, db: Database) -> MethodSettings:
        """The method's settings, as stored."""
        try:
            return MethodSettings(**json.loads(store.setting(db, "recipe")))
        except (ValueError, TypeError) as error:
            raise GalleryError(
                f"{self.file.path}: has a damaged or newer method; set one with `earmark train --method`"
            ) from error

    def background(self, db: Database) -> Background:
        """The gallery's own background, or else the shipped one."""
        own = store.setting(db, "background")
        return _parsed(own, f"the background in {self.file.path}") if own else shipped()

    def method(self, settings: MethodSettings, background: Background) -> Method:
        """The method for these settings. Raises ModelError if it needs a neural model that cannot be had."""
        known = self._method
        if not known or known[0] is not background or known[1].settings != settings:
            known = self._method = background, Method.build(settings, background, self.model)
        return known[1]

    def stored_method(self) -> Method:
        """The gallery's method. No lock is held while it loads, which may take a download."""
        with self.file.reading() as db:
            settings, background = self.settings(db), self.background(db)
        return self.method(settings, background)

    def best(self, settings: MethodSettings, background: Background) -> MethodSettings:
        """`fusion` if the `settings` only await the neural model and it can be had now, or else the same settings."""
        if not settings.awaits_network or not background.probe or time.monotonic() - self._failed_at < _RETRY:
            return settings
        on_disk = find_model(self.model)
        try:
            return self.method(replace(settings, method="fusion"), background).settings
        except ModelError as error:
            if on_disk:  # A model that is there but will not do is the user's to hear of.
                raise
            if not self._failed_at:
                log.warning(
                    "Using builtin, as %s. Each change to the gallery, and `earmark train`, tries again.", error
                )
            self._failed_at = time.monotonic()
            return settings

    def upgrade(self) -> None:
        """Move a gallery that awaits the neural model up to `fusion`, if the model can be had now."""
        with self.file.reading() as db:
            settings, background = self.settings(db), self.background(db)
        if (best := self.best(settings, background)) != settings:
            log.info("The neural model is here, so the gallery moves up to fusion.")
            self.train(best, None, reanalyse=False)

    def upgrade_if_possible(self) -> None:
        """`upgrade` after a change. That change has been made, so a failure here must not be reported as its own."""
        try:
            self.upgrade()
        except (ModelError, GalleryError) as error:
            log.warning("The gallery keeps its method: %s", error)

    def trainer(
        self, db: Database, cache: Cache, new_audio: Mapping[int, bytes] | None = None, *, with_stale: bool = False
    ) -> Trainer:
        """The trainer of the gallery as `db` has it. `new_audio` is that of recordings still being added, by id."""
        method = self.method(self.settings(db), self.background(db))
        recordings = catalogue.Recordings(db, {} if new_audio is None else new_audio, with_stale=with_stale)
        return Trainer(method, recordings, cache, self.pool)

    @contextmanager
    def changing(self) -> Iterator[tuple[Database, Trainer, Spool[int]]]:
        """One transaction, on models that are up to date. The audio of new recordings goes into the spool, by id."""
        self.stored_method()
        with self.file.writing() as db, one_blas_thread():
            cache, new_audio = Cache(db), Spool[int]()
            trainer = self.trainer(db, cache, new_audio)
            self._refresh(db, trainer)
            yield db, trainer, new_audio
            db.executemany("INSERT INTO audio VALUES (?, ?)", new_audio.items())
            cache.flush()

    def train(self, settings: MethodSettings, background: Background | None, *, reanalyse: bool) -> None:
        """Switch to `settings`, and to `background` if one is given. `reanalyse` makes all statistics anew."""
        with self.file.writing() as db:
            if background:
                store.set_setting(db, "background", background.data)
            store.set_setting(db, "recipe", settings.as_json())
            trainer = self.trainer(db, cache := Cache(db), with_stale=True)
            if reanalyse or not trainer.fresh:
                self._rebuild(db, trainer)
            else:
                trainer.update(catalogue.stale(db))
            db.execute(_NONE_STALE)
            cache.flush()

    def refit_after_erasing(self, db: Database, recordings: list[int], changed: list[int]) -> None:
        """Drop all that was made from erased `recordings`, and make the models of the speakers `changed` again.

        Erasing waits for nothing: models that cannot be refitted now are dropped, and the next use rebuilds them.
        """
        cache = Cache(db)
        try:
            trainer = self.trainer(db, cache) if self._at_hand(db) else None
            if trainer and trainer.fresh:
                trainer.forget(recordings)
                trainer.update(changed)
            else:
                cache.clear()
        except (ModelError, DamageError, AudioError):
            cache.clear()
        cache.flush()

    @contextmanager
    def viewing(self) -> Iterator[tuple[Database, Trainer]]:
        """One reading transaction, on models that are up to date. Writers wait for it to end, so keep it short."""
        while True:
            self.stored_method()
            with self.file.reading() as db:
                revision, unsaved = store.setting(db, "revision"), self._unsaved
                in_memory = unsaved[1].on(db) if unsaved and unsaved[0] == revision else None
                trainer = self.trainer(db, cache := Cache(db) if in_memory is None else in_memory, with_stale=True)
                ready = in_memory is not None or (trainer.fresh and not catalogue.stale(db))
                if not ready and not self.file.writable:
                    self._complete(db, trainer)
                    ready, self._unsaved = True, (revision, cache)
                if ready:
                    yield db, trainer
                    return
            with self.file.writing() as db:
                self._complete(db, self.trainer(db, cache := Cache(db), with_stale=True))
                db.execute(_NONE_STALE)
                cache.flush()

    def snapshot(self) -> Snapshot:
        """The gallery as it stands now, in which nobody may be enrolled."""
        with self.file.reading() as db:
            if snapshot := self._current(db):
                return snapshot
        with self.viewing() as (db, trainer):
            return self.load(db, trainer)

    def load(self, db: Database, trainer: Trainer) -> Snapshot:
        """The snapshot for a transaction of `viewing`."""
        with self._lock, one_blas_thread():
            if not (snapshot := self._current(db)):
                try:
                    recognizer = trainer.recognizer(catalogue.names(db), self._table)
                except KeyError:
                    raise DamageError("its models do not match its speakers") from None
                if trainer.method.settings.awaits_network and self.background(db).probe:
                    recognizer = replace(recognizer, note=WEAKER_METHOD)
                snapshot = self._snapshot = Snapshot(store.setting(db, "revision"), recognizer, stored_rate(db))
            return snapshot

    def _current(self, db: Database) -> Snapshot | None:
        latest = self._snapshot
        return latest if latest and latest.revision == store.setting(db, "revision") else None

    def _at_hand(self, db: Database) -> bool:
        """Whether the method can be loaded with no download."""
        return self.settings(db).method not in ("neural", "fusion") or bool(find_model(self.model))

    def _refresh(self, db: Database, trainer: Trainer) -> None:
        if not trainer.fresh:
            if trainer.recordings:
                log.info("Rebuilding the gallery's models from its audio.")
            self._rebuild(db, trainer)

    def _complete(self, db: Database, trainer: Trainer) -> None:
        """Bring all models up to date, including those that the archive has left to be made at their first use."""
        if trainer.fresh and (stale := catalogue.stale(db)):
            trainer.update(stale)
        self._refresh(db, trainer)

    def _rebuild(self, db: Database, trainer: Trainer) -> None:
        names = catalogue.names(db)
        for speaker in trainer.recordings:  # Those whose models are left for later are not read now.
            for recording in catalogue.recordings(db, speaker):
                if not catalogue.intact(recording):
                    raise GalleryError(
                        f"{db.path.name}: recording {recording.id} of {names[speaker]} ({recording.name}) is damaged; "
                        f"drop it with `earmark remove GALLERY NAME --recording {recording.id}`"
                    )
        trainer.rebuild()


def stored_rate(db: Database) -> float:
    """The false-accept rate for questions that name none."""
    rate = store.setting(db, "false_accept") or FALSE_ACCEPT
    if not (isinstance(rate, float) and 0 < rate < 1):
        raise GalleryError(f"{db.path.name}: has a damaged false-accept rate; store one with `earmark configure`")
    return rate


@lru_cache(1)
def _parsed(data: bytes, name: str) -> Background:
    return checked(Background(data, name))
