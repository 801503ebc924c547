"""The public face of a gallery."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from earmark.audio import AudioInput
from earmark.corpus import Recording, recordings, speaker_name
from earmark.decision import FALSE_ACCEPT, require_rate
from earmark.decision.background import shipped
from earmark.errors import GalleryError, UsageError
from earmark.gallery import catalogue, checks, editing, enrolling
from earmark.gallery.catalogue import Speaker, Stored
from earmark.gallery.checks import Finding
from earmark.gallery.database import log
from earmark.gallery.enrolling import Enrolled
from earmark.gallery.export import export
from earmark.gallery.keeper import Keeper
from earmark.gallery.recipe import ModelPath, Toolkit, read_background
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
        own = read_background(background)
        if not self._store.exists:
            if not create:
                raise GalleryError(f"{self.path}: no such gallery; check the path, or create it with `earmark enroll`")
            recipe = keeper.choose(method, preset, components, classes, own or shipped())
            _ = Toolkit(recipe, own or shipped(), model).extractor  # fails now if the model cannot be had
            self._store.create(recipe.as_json(), own.data if own else None)
        asked = {"preset": preset, "components": components, "classes": classes}
        asked["method"] = None if method == "auto" else method
        with self._store.reading() as db:
            differing = [key for key, value in asked.items() if value and value != getattr(keeper.recipe(db), key)]
            if own and own.digest != keeper.background(db).digest:
                differing.append("background")
        if differing:
            raise UsageError(f"{self.path}: has another {differing[0]}; leave that out, or switch with `earmark train`")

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
            return enrolling.add(cache, found)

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
            return catalogue.speakers(db)

    def recordings(self, name: str) -> list[Stored]:
        with self._store.reading() as db:
            return catalogue.stored(db, name)

    def remove(self, name: str, recording: int | None = None) -> None:
        """Erase a person, or one of their recordings, and refit whatever was pooled from that audio."""
        with self._store.writing(erasing=True) as db, one_blas_thread():
            editing.remove(self._keeper.cache(db), name, recording)

    def rename(self, name: str, new_name: str) -> None:
        with self._store.writing() as db:
            editing.rename(db, name, new_name)

    def merge(self, name: str, into: str) -> None:
        """Give all of `name`'s recordings to `into`."""
        with self._keeper.changing() as cache:
            editing.merge(cache, name, into)

    def export(self, folder: FilePath) -> Path:
        """Write the audio to a new or empty folder. Returns the list there, which `enroll_all` reads."""
        with self._store.reading() as db:
            return export(db, Path(folder), self.pool)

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
        self._keeper.train(method, preset, components, classes, read_background(background), reanalyse)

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
            raise catalogue.nobody(name)
        return partial(recognizer.verify, recognizer.names.index(name), false_accept=false_accept)

    def _each(
        self, work: Callable[[Recording], R], sources: Sources, channel: Channel, stage: str
    ) -> Iterator[R | Failure]:
        return self.pool.map(partial(attempt, work), _expand(sources, channel=channel), stage)


def _expand(
    sources: Sources, *, speaker: str | None = None, channel: Channel = None, labelled: bool = False
) -> list[Recording]:
    pair = isinstance(sources, tuple) and len(sources) == 2 and isinstance(sources[1], Real)
    single = pair or isinstance(sources, str | bytes) or hasattr(sources, "read") or hasattr(sources, "shape")
    listed: list[Any] = list(sources) if isinstance(sources, Iterable) and not single else [sources]
    if not listed:
        raise UsageError("no recordings were given")
    for source in listed:
        if not isinstance(source, str | os.PathLike | bytes | tuple | Recording) and not hasattr(source, "read"):
            raise UsageError(f"give a path, a binary file, or (samples, rate); not {type(source).__name__} alone")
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
