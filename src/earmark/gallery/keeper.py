"""Opening a gallery, and keeping a recognizer that is never behind the file."""

import json
import logging
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from earmark.arrays import Array
from earmark.decision.background import Background, shipped
from earmark.errors import GalleryError, ModelError, UsageError
from earmark.gallery import store
from earmark.gallery.cache import Cache
from earmark.gallery.recipe import PAPERS_METHOD, ModelPath, Recipe, Toolkit
from earmark.neural import find_model, require_model
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.recognizer import Recognizer

log = logging.getLogger("earmark")
_parse_background = lru_cache(1)(Background)


class Keeper:
    def __init__(self, path: str | os.PathLike[str], model: ModelPath, pool: Pool) -> None:
        self.store, self.model, self.pool = store.Store(path), model, pool
        self._lock = threading.Lock()
        self._latest: tuple[str, Recognizer] | None = None
        self._profiles: dict[str, Array] = {}
        self._toolkit: Toolkit | None = None

    def choose(
        self,
        method: str,
        preset: str | None,
        components: int | None,
        classes: int | None,
        background: Background,
    ) -> Recipe:
        """`auto` is `fusion` if the neural model can be had."""
        if method != "auto":
            return Recipe(method, preset, components, classes)
        if preset or components or classes:
            return Recipe(PAPERS_METHOD.get(preset or "", "dsw-plus"), preset, components, classes)
        if not background.probe:
            return Recipe("builtin", automatic=True)
        if not find_model(self.model):
            try:
                require_model()
            except ModelError as error:
                log.warning("Using builtin, as %s; then `earmark train` upgrades to fusion.", error)
                return Recipe("builtin", automatic=True)
        return Recipe("fusion", automatic=True)

    def recipe(self, db: sqlite3.Connection) -> Recipe:
        try:
            return Recipe(**json.loads(store.get(db, "settings", "recipe")))
        except (ValueError, TypeError, UsageError) as error:
            raise sqlite3.DatabaseError("its method cannot be read") from error

    def background(self, db: sqlite3.Connection) -> Background:
        own = store.get(db, "settings", "background")
        return _parse_background(own, f"the background in {self.store.path}") if own else shipped()

    def cache(self, db: sqlite3.Connection) -> Cache:
        recipe, background, toolkit = self.recipe(db), self.background(db), self._toolkit
        if not toolkit or toolkit.recipe != recipe or toolkit.background is not background:
            toolkit = self._toolkit = Toolkit(recipe, background, self.model)
        return Cache(db, toolkit, self.pool)

    @contextmanager
    def changing(self, *, upgrade: bool = False) -> Iterator[Cache]:
        """One transaction, on models that are up to date. With `upgrade`, `auto` takes the model if it is on disk."""
        with self.store.writing() as db, one_blas_thread():
            recipe = self.recipe(db)
            waiting = upgrade and recipe.automatic and recipe.method == "builtin"
            if waiting and find_model(self.model) and self.background(db).probe:
                log.info("The neural model is here, so the gallery moves up to fusion.")
                store.put(db, "settings", "recipe", replace(recipe, method="fusion").as_json())
            cache = self.cache(db)
            if not cache.fresh:
                cache.rebuild()
            yield cache

    @contextmanager
    def viewing(self) -> Iterator[tuple[Cache, Recognizer]]:
        with self.store.reading() as db:
            if (cache := self.cache(db)).fresh:
                yield cache, self._load(cache)
                return
        with self.store.rebuilding() as db:
            if not (cache := self.cache(db)).fresh:
                cache.rebuild()
            yield cache, self._load(cache)

    def recognizer(self) -> Recognizer:
        with self.store.reading() as db:
            revision, latest = store.get(db, "settings", "revision"), self._latest
        if latest and latest[0] == revision:
            recognizer = latest[1]
        else:
            with self.viewing() as (_, recognizer):
                pass
        if not recognizer.names:
            raise GalleryError(f"{self.store.path}: nobody is enrolled yet; enrol a speaker first")
        return recognizer

    def _load(self, cache: Cache) -> Recognizer:
        revision = store.get(cache.db, "settings", "revision")
        with self._lock, one_blas_thread():
            if not self._latest or self._latest[0] != revision:
                self._latest = revision, cache.recognizer(self._profiles)
            return self._latest[1]
