"""The public face of a gallery."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar

from earmark.audio import AudioInput
from earmark.corpus import Recording, recordings, speaker_name
from earmark.decision import FALSE_ACCEPT, require_rate
from earmark.decision.background import Background, shipped
from earmark.errors import GalleryError, NotEnrolledError, UsageError
from earmark.gallery import checks, enrolling, store
from earmark.gallery.checks import Finding
from earmark.gallery.keeper import Keeper, log
from earmark.gallery.recipe import ModelPath, Toolkit
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Failure, Match, Verification, attempt

if TYPE_CHECKING:
    from earmark.explain import Explanation
    from earmark.timeline import Stream, Turn

R = TypeVar("R")
FilePath = str | os.PathLike[str]
Source = AudioInput | Recording
Sources = Source | Iterable[Source]
Channel = int | Literal["each"] | None


@dataclass(frozen=True)
class Speaker:
    speaker: str
    recordings: int
    speech_seconds: float

    @property
    def advice(self) -> str:
        """Whether more speech would help."""
        return checks.advice(self.speech_seconds)


@dataclass(frozen=True)
class Stored:
    """One enrolled recording."""

    id: int
    speaker: str
    path: str
    speech_seconds: float


@dataclass(frozen=True)
class Enrolled:
    """The speakers concerned as they now stand, and how many recordings were `added` or were there already."""

    speakers: list[Speaker]
    added: int
    repeats: int
    failures: list[Failure] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)


class Gallery:
    """Opens or creates the gallery at `path`. Threads and processes may share one.

    `method`, `preset`, `components`, `classes` and `background` set up a new gallery; `train` changes them.
    `model` names the neural model's file. Bulk work runs on `jobs` threads, or on `pool`.
    """

    def __init__(
        self,
        path: FilePath,
        method: str = "auto",
        *,
        preset: str | None = None,
        components: int | None = None,
        classes: int | None = None,
        background: FilePath | None = None,
        model: ModelPath = None,
        jobs: int | None = None,
        pool: Pool | None = None,
        create: bool = True,
    ) -> None:
        self.pool = pool or Pool(jobs)
        self._keeper = keeper = Keeper(path, model, self.pool)
        self._store, self.path = keeper.store, keeper.store.path
        own = Background.read(background) if background else None
        if not self._store.exists:
            if not create:
                raise GalleryError(f"{self.path}: no such gallery; check the path, or create it with `earmark enroll`")
            recipe = keeper.choose(method, preset, components, classes, own or shipped())
            _ = Toolkit(recipe, own or shipped(), model).extractor  # fails now if the model cannot be had
            self._store.create(recipe.as_json(), own.data if own else None)
        with self._store.reading() as db:
            recipe, same_background = keeper.recipe(db), not own or own.digest == keeper.background(db).digest
        asked = None if method == "auto" else method, preset, components, classes
        stored = recipe.method, recipe.preset, recipe.components, recipe.classes
        if not same_background or any(a not in (None, b) for a, b in zip(asked, stored, strict=True)):
            raise UsageError(f"{self.path}: was set up otherwise, with {recipe.method}; `earmark train` changes that")

    @property
    def method(self) -> str:
        with self._store.reading() as db:
            return self._keeper.recipe(db).method

    def recognizer(self) -> Recognizer:
        """The enrolled speakers as they stand now, in memory."""
        return self._keeper.recognizer()

    def enroll(self, name: str, sources: Sources, *, channel: Channel = None) -> Enrolled:
        """Add a person, or more audio for them. Raises if none of it can be used, and logs any that cannot."""
        enrolled = self.enroll_all(sources, speaker=speaker_name(name), channel=channel)
        if enrolled.failures and not enrolled.speakers:
            raise enrolled.failures[0].exception()
        for message in [failure.exception() for failure in enrolled.failures] + [n.message for n in enrolled.notes]:
            log.warning("%s", message)
        return enrolled

    def enroll_all(self, sources: Sources, *, speaker: str | None = None, channel: Channel = None) -> Enrolled:
        """Add everyone in folders or lists, in one transaction. Recordings that fail are returned, not raised."""
        found = _expand(sources, speaker=speaker, channel=channel, labelled=True)
        with self._keeper.changing(upgrade=True) as cache:
            added, failures, repeats = enrolling.add(cache, found)
            notes = list(checks.outliers(cache, {speaker: set(new) for speaker, new in added.items() if new}))
            speakers = [_speakers(cache.db, speaker)[0] for speaker in added]
        return Enrolled(speakers, sum(map(len, added.values())), repeats, failures, notes)

    def identify(
        self,
        source: Source,
        *,
        top: int = 3,
        false_accept: float = FALSE_ACCEPT,
        closed_set: bool = False,
        channel: int | None = None,
    ) -> Match:
        """Name the speaker. `false_accept` is the share of strangers' clips that may get a name."""
        return _one(self._identifier(top, false_accept, closed_set), source, channel)

    def identify_all(
        self,
        sources: Sources,
        *,
        top: int = 3,
        false_accept: float = FALSE_ACCEPT,
        closed_set: bool = False,
        channel: Channel = None,
    ) -> Iterator[Match | Failure]:
        return self._each(self._identifier(top, false_accept, closed_set), sources, channel, "Identifying")

    def verify(
        self, name: str, source: Source, *, false_accept: float = FALSE_ACCEPT, channel: int | None = None
    ) -> Verification:
        """Test the claim that `name` is speaking. The result is falsy when rejected."""
        return _one(self._verifier(name, false_accept), source, channel)

    def verify_all(
        self, name: str, sources: Sources, *, false_accept: float = FALSE_ACCEPT, channel: Channel = None
    ) -> Iterator[Verification | Failure]:
        return self._each(self._verifier(name, false_accept), sources, channel, "Verifying")

    def explain(
        self, source: Source, *, false_accept: float = FALSE_ACCEPT, channel: int | None = None
    ) -> "Explanation":
        """Why `identify` answers as it does."""
        from earmark.explain import explain

        return _one(partial(explain, self.recognizer(), false_accept=require_rate(false_accept)), source, channel)

    def timeline(
        self, source: Source, *, false_accept: float = FALSE_ACCEPT, channel: int | None = None
    ) -> "list[Turn]":
        """Who spoke when. Pauses are left out, and overlapping speech gets one name."""
        from earmark.timeline import timeline

        return _one(partial(timeline, self.recognizer(), false_accept=require_rate(false_accept)), source, channel)

    def stream(self, rate: int, *, false_accept: float = FALSE_ACCEPT) -> "Stream":
        """For live audio: feed it mono samples at `rate`, in chunks of any size."""
        from earmark.timeline import Stream

        return Stream(self.recognizer, rate, false_accept=require_rate(false_accept))

    def speakers(self) -> list[Speaker]:
        with self._store.reading() as db:
            return _speakers(db)

    def recordings(self, name: str) -> list[Stored]:
        query = "SELECT id, ?, path, round(speech_seconds, 2) FROM recordings WHERE speaker = ? ORDER BY id"
        with self._store.reading() as db:
            return [Stored(*row) for row in db.execute(query, (speaker_name(name), self._id(db, name)))]

    def remove(self, name: str, recording: int | None = None) -> None:
        """Erase a person, or one of their recordings, and refit whatever was pooled from that audio."""
        with self._store.writing() as db:
            speaker, cache = self._id(db, name), self._keeper.cache(db)
            owned = [stored.id for stored in cache.recordings(speaker)]
            if recording is not None and recording not in owned:
                raise NotEnrolledError(f"{name} has no recording {recording}; `earmark list` with the name shows them")
            doomed = [(n,) for n in owned if recording in (None, n)]
            db.executemany("DELETE FROM evidence WHERE recording = ?", doomed)
            db.executemany("DELETE FROM recordings WHERE id = ?", doomed)
            if len(doomed) == len(owned):
                _forget(db, speaker)
            if not cache.fresh:
                cache.clear()  # the next use rebuilds; erasing must not wait for the neural model
                return
            cache.reprofile([speaker] if len(doomed) < len(owned) else [])
            cache.refit()

    def rename(self, name: str, new_name: str) -> None:
        with self._store.writing() as db:
            speaker, new_name = self._id(db, name), speaker_name(new_name)
            if db.execute("SELECT 1 FROM speakers WHERE name = ? AND id != ?", (new_name, speaker)).fetchone():
                raise GalleryError(f"{new_name} is enrolled already; choose another name, or merge the two")
            db.execute("UPDATE speakers SET name = ? WHERE id = ?", (new_name, speaker))

    def merge(self, name: str, into: str) -> None:
        """Give all of `name`'s recordings to `into`."""
        with self._keeper.changing() as cache:
            source, target = self._id(cache.db, name), self._id(cache.db, into)
            if source == target:
                raise UsageError("name two different speakers to merge")
            cache.db.execute("UPDATE recordings SET speaker = ? WHERE speaker = ?", (target, source))
            _forget(cache.db, source)
            cache.reprofile([target])
            cache.refit()

    def train(
        self,
        method: str | None = None,
        *,
        preset: str | None = None,
        components: int | None = None,
        classes: int | None = None,
        background: FilePath | None = None,
        reanalyse: bool = True,
    ) -> None:
        """Refit everything from the stored audio. Naming a `method` starts afresh from its defaults."""
        with self._store.writing() as db:
            if background:
                store.put(db, "settings", "background", Background.read(background).data)
            if method is None:
                old = self._keeper.recipe(db)
                method = "auto" if old.automatic and old.method == "builtin" else old.method
                preset, components, classes = (
                    preset or old.preset,
                    components or old.components,
                    classes or old.classes,
                )
            recipe = self._keeper.choose(method, preset, components, classes, self._keeper.background(db))
            store.put(db, "settings", "recipe", recipe.as_json())
            cache = self._keeper.cache(db)
            if reanalyse or not cache.fresh:
                cache.rebuild()
            else:
                cache.refit()

    def check(self) -> list[Finding]:
        """Mislabelled recordings, one voice under two names, and thin enrolments."""
        with self._keeper.viewing() as (cache, recognizer), one_blas_thread():
            return list(checks.findings(cache, recognizer))

    def _identifier(self, top: int, false_accept: float, closed_set: bool) -> Callable[[Recording], Match]:
        if top < 1:
            raise UsageError(f"top is 1 or more, not {top}")
        require_rate(false_accept)
        return partial(self.recognizer().identify, top=top, false_accept=false_accept, closed_set=closed_set)

    def _verifier(self, name: str, false_accept: float) -> Callable[[Recording], Verification]:
        require_rate(false_accept)
        recognizer, name = self.recognizer(), speaker_name(name)
        if name not in recognizer.names:
            raise self._nobody(name)
        return partial(recognizer.verify, recognizer.names.index(name), false_accept=false_accept)

    def _each(
        self, work: Callable[[Recording], R], sources: Sources, channel: Channel, stage: str
    ) -> Iterator[R | Failure]:
        return self.pool.map(partial(attempt, work), _expand(sources, channel=channel), stage)

    def _id(self, db: sqlite3.Connection, name: str) -> int:
        if row := db.execute("SELECT id FROM speakers WHERE name = ?", (speaker_name(name),)).fetchone():
            return int(row[0])
        raise self._nobody(name)

    def _nobody(self, name: str) -> NotEnrolledError:
        return NotEnrolledError(f"{name} is not enrolled; `earmark list` shows who is")


def _expand(
    sources: Sources, *, speaker: str | None = None, channel: Channel = None, labelled: bool = False
) -> list[Recording]:
    if hasattr(sources, "shape"):
        raise UsageError("give samples together with their rate, as (samples, rate)")
    pair = isinstance(sources, tuple) and len(sources) == 2 and hasattr(sources[0], "shape")
    single = pair or isinstance(sources, str | bytes) or hasattr(sources, "read") or not isinstance(sources, Iterable)
    listed: list[Source] = [sources] if single else list(sources)  # type: ignore[list-item, arg-type]
    if not listed:
        raise UsageError("no recordings were given")
    return recordings(listed, speaker=speaker, channel=channel, labelled=labelled)


def _one(work: Callable[[Recording], R], source: Source, channel: int | None) -> R:
    recording, *more = _expand(source, channel=channel)
    if more:
        raise UsageError(f"that is {1 + len(more)} recordings, and this takes one; the `_all` methods take many")
    with one_blas_thread():
        result = attempt(work, recording)
    if isinstance(result, Failure):
        raise result.exception()
    return result


def _speakers(db: sqlite3.Connection, only: int | None = None) -> list[Speaker]:
    query = f"""SELECT name, count(*), round(sum(speech_seconds), 2) FROM speakers JOIN recordings
        ON speaker = speakers.id {"WHERE speaker = :only" if only else ""} GROUP BY speaker ORDER BY name"""
    return [Speaker(*row) for row in db.execute(query, {"only": only})]


def _forget(db: sqlite3.Connection, speaker: int) -> None:
    db.execute("DELETE FROM profiles WHERE speaker = ?", (speaker,))
    db.execute("DELETE FROM speakers WHERE id = ?", (speaker,))
