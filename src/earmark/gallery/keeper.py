"""Opening a gallery, and keeping a recognizer that is never behind the file."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from earmark.decision.background import Background, shipped
from earmark.errors import GalleryError, ModelError
from earmark.gallery import store
from earmark.gallery.cache import Cache
from earmark.gallery.database import Database, log
from earmark.gallery.recipe import PAPERS_METHOD, ModelPath, Recipe, Toolkit, tried
from earmark.gallery.roster import Roster
from earmark.neural import find_model, require_model
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.recognizer import Recognizer


@lru_cache(1)
def _parse_background(data: bytes, name: str) -> Background:
    return tried(Background(data, name), name)


class Keeper:
    def __init__(self, path: str | os.PathLike[str], model: ModelPath, pool: Pool) -> None:
        self.store, self.model, self.pool = store.Store(path), model, pool
        self._lock = threading.Lock()
        self._latest: tuple[str, Recognizer] | None = None
        self._roster = Roster()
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
        if (preset, components, classes) != (None,) * 3:
            return Recipe(PAPERS_METHOD.get(preset or "", "dsw-plus"), preset, components, classes)
        if not background.probe:
            return Recipe("builtin", automatic=True)
        if not find_model(self.model):  # one that is named but missing is an error
            try:
                require_model()
            except ModelError as error:
                log.warning("Using builtin, as %s; then `earmark train` upgrades to fusion.", error)
                return Recipe("builtin", automatic=True)
        return Recipe("fusion", automatic=True)

    def recipe(self, db: Database) -> Recipe:
        try:
            return Recipe(**json.loads(store.get(db, "settings", "recipe")))
        except (ValueError, TypeError) as error:
            raise GalleryError(
                f"{self.store.path}: has a damaged or newer method; set one with `earmark train --method`"
            ) from error

    def background(self, db: Database) -> Background:
        own = store.get(db, "settings", "background")
        return _parse_background(own, f"the background in {self.store.path}") if own else shipped()

    def cache(self, db: Database) -> Cache:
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
            cache.refresh()
            yield cache

    def train(
        self,
        method: str | None,
        preset: str | None,
        components: int | None,
        classes: int | None,
        background: Background | None,
        reanalyse: bool,
    ) -> None:
        if reanalyse:
            self.store.mend()
        with self.store.writing() as db, one_blas_thread():
            if background:
                store.put(db, "settings", "background", background.data)
            if method is None:
                old = self.recipe(db)
                # Only a method named outright replaces fusion, so a missing model never means weaker answers.
                method = "auto" if old.automatic and old.method == "builtin" else old.method
                preset, components, classes = preset or old.preset, components or old.components, classes or old.classes
            recipe = self.choose(method, preset, components, classes, self.background(db))
            store.put(db, "settings", "recipe", recipe.as_json())
            cache = self.cache(db)
            if reanalyse or not cache.fresh:
                cache.rebuild()
            else:
                cache.refit()

    @contextmanager
    def viewing(self) -> Iterator[tuple[Cache, Recognizer]]:
        with self.store.reading() as db:
            if (cache := self.cache(db)).fresh:
                yield cache, self._load(cache)
                return
        with self.store.rebuilding() as db:
            cache = self.cache(db)
            cache.refresh()
            yield cache, self._load(cache)

    def recognizer(self) -> Recognizer:
        with self.store.reading() as db:
            recognizer = self._loaded(db)
        if not recognizer:
            with self.viewing() as (_, recognizer):
                pass
        if not recognizer.names:
            raise GalleryError(f"{self.store.path}: nobody is enrolled yet; enrol a speaker first")
        return recognizer

    def _loaded(self, db: Database) -> Recognizer | None:
        latest = self._latest
        return latest[1] if latest and latest[0] == store.get(db, "settings", "revision") else None

    def _load(self, cache: Cache) -> Recognizer:
        with self._lock, one_blas_thread():
            if not (recognizer := self._loaded(cache.db)):
                recognizer = cache.recognizer(self._roster)
                self._latest = store.get(cache.db, "settings", "revision"), recognizer
            return recognizer
