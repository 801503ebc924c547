"""The public face of a gallery."""

import copy
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from earmark.backend import require_rate
from earmark.corpus import Recording, speaker_name
from earmark.corpus.sources import given_recordings
from earmark.errors import GalleryError, UsageError
from earmark.gallery import catalogue, checks, editing, enrolling, store
from earmark.gallery.archive import Archive, Discovered, corrections, discovery, erasing
from earmark.gallery.catalogue import Speaker, Stored
from earmark.gallery.checks import Finding
from earmark.gallery.database import log
from earmark.gallery.enrolling import Enrolled
from earmark.gallery.export import export
from earmark.gallery.models import GalleryModels, stored_rate
from earmark.gallery.sources import (
    Channel,
    FilePath,
    Source,
    Sources,
    Time,
    answer_one,
    to_enrol,
    without_spare_failures,
)
from earmark.neural.model_file import ModelPath
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.background import Background, shipped
from earmark.recognition.identification import identify, verify
from earmark.recognition.method import checked
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.results import Failure, Match, Verification, attempt
from earmark.recognition.settings import MethodSettings
from earmark.transcripts import Transcript

if TYPE_CHECKING:
    from earmark.explain import Explanation
    from earmark.timeline import Stream, Turn

R = TypeVar("R")


class Gallery:
    """Enrolled voices in the file at `path`, which is opened or created. Threads and processes may share one.

    `method`, `preset`, `components`, `classes` and `background` set up a new gallery; `train` changes them.
    `model` names the neural model's file. Bulk work runs on `jobs` threads, or on `pool`.
    `archive` holds the recordings that `discover` has added.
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
        self.pool, self.model = pool or Pool(jobs), model
        self._file = store.GalleryFile(path)
        self._models, self.path = GalleryModels(self._file, model, self.pool), self._file.path
        self.archive, self._snapshot = Archive(self._models), self._models.snapshot
        own = _read_background(background)
        if not self._file.exists:
            if not create:
                raise GalleryError(f"{self.path}: no such gallery; check the path, or create it with `earmark enroll`")
            settings = self._models.best(MethodSettings.chosen(method, preset, components, classes), own or shipped())
            self._models.method(settings, own or shipped())  # This fails now if the neural model cannot be had.
            self._file.create(settings.as_json(), own.data if own else None)
        asked = {"preset": preset, "components": components, "classes": classes}
        asked["method"] = None if method == "auto" else method
        with self._file.reading() as db:
            differing = [k for k, value in asked.items() if value and value != getattr(self._models.settings(db), k)]
            if own and own.digest != self._models.background(db).digest:
                differing.append("background")
        if differing:
            raise UsageError(f"{self.path}: has another {differing[0]}; leave that out, or switch with `earmark train`")

    @property
    def method(self) -> str:
        """The name of the method in use."""
        with self._file.reading() as db:
            return self._models.settings(db).method

    @property
    def false_accept(self) -> float:
        """The false-accept rate for calls that name none. Assigning to it stores it in the gallery."""
        with self._file.reading() as db:
            return stored_rate(db)

    @false_accept.setter
    def false_accept(self, rate: float) -> None:
        require_rate(rate)
        with self._file.writing() as db:
            store.set_setting(db, "false_accept", float(rate))

    def recognizer(self) -> Recognizer:
        """The enrolled speakers as they stand now, in memory."""
        return self._recognizer_and_rate(None)[0]

    def pinned(self) -> Self:
        """A view for a few questions in a row. It reads the speakers for the first, and sees no later change."""
        view = copy.copy(self)
        view._snapshot = cache(self._snapshot)
        return view

    def enroll(
        self,
        name: str,
        sources: Sources,
        *,
        channel: Channel = None,
        track: int | None = None,
        start: Time = None,
        end: Time = None,
    ) -> Enrolled:
        """Add a person, or more audio for them. Raises if none of it can be used, and logs any that cannot."""
        enrolled = self.enroll_all(
            sources, speaker=speaker_name(name), channel=channel, track=track, start=start, end=end
        )
        if enrolled.failures and not enrolled.speakers:
            raise enrolled.failures[0].exception()
        for message in [failure.exception() for failure in enrolled.failures] + [n.message for n in enrolled.notes]:
            log.warning("%s", message)
        return enrolled

    def enroll_all(
        self,
        sources: Sources,
        *,
        speaker: str | None = None,
        channel: Channel = None,
        track: int | None = None,
        start: Time = None,
        end: Time = None,
        segments: FilePath | Transcript | None = None,
    ) -> Enrolled:
        """Add everyone in folders or lists, in one transaction. Recordings that fail are returned, not raised.

        `start` and `end` choose a passage of one recording. `segments` is a transcript, whose named speakers are added.
        """
        found = to_enrol(sources, speaker, channel, track, start, end, segments)
        self._models.upgrade()
        enrolled = enrolling.add(self._models, found)
        self.archive.catch_up()
        return enrolled if segments is None else without_spare_failures(enrolled, found)

    def discover(
        self,
        sources: Sources,
        *,
        segments: FilePath | Transcript | None = None,
        channel: Channel = None,
        track: int | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Discovered:
        """Add recordings to the archive, and link their voices to each other and to enrolled people.

        `segments` is a transcript or a folder of them; by default, any that lies beside a file is used. `progress` is
        told how many seconds of the current recording have been read, and may raise to stop. Failures are returned.
        """
        found = given_recordings(sources, channel=channel, track=track)
        self._models.upgrade()
        transcripts = segments if segments is None or isinstance(segments, Transcript) else Path(segments)
        return discovery.discover(self._models, found, transcripts, progress)

    def identify(
        self,
        source: Source,
        *,
        top: int = 3,
        false_accept: float | None = None,
        closed_set: bool = False,
        channel: int | None = None,
        track: int | None = None,
    ) -> Match:
        """Name the speaker. `false_accept` is the share of strangers' clips that may get a name."""
        return answer_one(self._identifier(top, false_accept, closed_set), source, channel, track)

    def identify_all(
        self,
        sources: Sources,
        *,
        top: int = 3,
        false_accept: float | None = None,
        closed_set: bool = False,
        channel: Channel = None,
        track: int | None = None,
    ) -> Iterator[Match | Failure]:
        """`identify` for many recordings, in their order, with a Failure for each that cannot be used."""
        return self._each(self._identifier(top, false_accept, closed_set), sources, channel, track, "Identifying")

    def verify(
        self,
        name: str,
        source: Source,
        *,
        false_accept: float | None = None,
        channel: int | None = None,
        track: int | None = None,
    ) -> Verification:
        """Test the claim that `name` is speaking. The result is falsy when rejected."""
        return answer_one(self._verifier(name, false_accept), source, channel, track)

    def verify_all(
        self,
        name: str,
        sources: Sources,
        *,
        false_accept: float | None = None,
        channel: Channel = None,
        track: int | None = None,
    ) -> Iterator[Verification | Failure]:
        """`verify` for many recordings, in their order, with a Failure for each that cannot be used."""
        return self._each(self._verifier(name, false_accept), sources, channel, track, "Verifying")

    def explain(
        self, source: Source, *, false_accept: float | None = None, channel: int | None = None, track: int | None = None
    ) -> "Explanation":
        """Why `identify` answers as it does."""
        from earmark.explain import explain

        recognizer, rate = self._recognizer_and_rate(false_accept)
        return answer_one(partial(explain, recognizer, false_accept=rate), source, channel, track)

    def timeline(
        self,
        source: Source,
        *,
        speakers: int | None = None,
        false_accept: float | None = None,
        channel: int | None = None,
        track: int | None = None,
    ) -> "list[Turn]":
        """Who spoke when. Turns may overlap. `speakers` is how many people speak, if that is known."""
        from earmark.recognition.voices import diarizer_for
        from earmark.timeline import timeline

        recognizer, rate = self._recognizer_and_rate(false_accept)
        diarizer = diarizer_for(recognizer.method, self._models.model)
        work = partial(timeline, recognizer, false_accept=rate, speakers=speakers, diarizer=diarizer, pool=self.pool)
        return answer_one(work, source, channel, track)

    def stream(self, rate: int, *, false_accept: float | None = None) -> "Stream":
        """For live audio: feed it mono samples at `rate`, in chunks of any size."""
        from earmark.timeline import Stream

        return Stream(self.recognizer, rate, false_accept=self._recognizer_and_rate(false_accept)[1])

    def speakers(self) -> list[Speaker]:
        """Everyone who is enrolled, by name."""
        with self._file.reading() as db:
            return catalogue.speakers(db)

    def recordings(self, name: str) -> list[Stored]:
        """One speaker's enrolled recordings."""
        with self._file.reading() as db:
            return catalogue.stored(db, name)

    def remove(self, name: str, recording: int | None = None) -> None:
        """Erase a person, or one of their recordings, and refit whatever was pooled from that audio.

        A person is erased from the archive too, with their turns and words.
        """
        with self._file.writing(erasing=True) as db:
            erasing.remove(db, self._models, name, recording)
        self._models.upgrade_if_possible()

    def rename(self, name: str, new_name: str) -> None:
        """Give a speaker a name that is not in use."""
        with self._file.writing() as db:
            editing.rename(db, name, new_name)
        self._models.upgrade_if_possible()

    def merge(self, name: str, into: str) -> None:
        """Give all of `name`'s recordings to `into`."""
        with self._models.changing() as (db, trainer, _):
            editing.merge(db, trainer, name, into)
        self._models.upgrade_if_possible()

    def move(self, recording: int, to: str | None = None) -> str:
        """Give an enrolled recording to any name, new or not, or else to a new `Speaker N`. Returns the name."""
        name = corrections.move_enrolled(self._models, recording, to)
        self._models.upgrade_if_possible()
        self.archive.catch_up()
        return name

    def backup(self, path: FilePath) -> None:
        """Write a consistent copy of the gallery to a new file, while others may be using it."""
        self._file.backup(Path(path))

    def export(self, folder: FilePath) -> Path:
        """Write the audio to a new or empty folder. Returns the list there, which `enroll_all` reads."""
        return export(self._file, Path(folder), self.pool)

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
        own = _read_background(background)
        if reanalyse:
            self._file.mend()
        with self._file.reading() as db:
            used = own or self._models.background(db)
            if method is None:
                old = self._models.settings(db)
                # Only a method named outright replaces fusion, so a missing model never means weaker answers.
                method = "auto" if old.awaits_network else old.method
                preset, components, classes = preset or old.preset, components or old.components, classes or old.classes
        settings = self._models.best(MethodSettings.chosen(method, preset, components, classes), used)
        self._models.method(settings, used)  # Any download comes before the lock is taken.
        self._models.train(settings, own, reanalyse=reanalyse)

    def check(self) -> list[Finding]:
        """Mislabelled recordings, one voice under two names, and thin enrolments."""
        with one_blas_thread():
            return list(checks.findings(self._models))

    def _recognizer_and_rate(self, false_accept: float | None) -> tuple[Recognizer, float]:
        """Both come from one transaction, since each costs a tenth of what `builtin` takes for a short clip."""
        if false_accept is not None:
            require_rate(false_accept)
        snapshot = self._snapshot()
        if not snapshot.recognizer.names:
            raise GalleryError(f"{self.path}: nobody is enrolled yet; enrol a speaker first")
        return snapshot.recognizer, false_accept or snapshot.false_accept

    def _identifier(self, top: int, false_accept: float | None, closed_set: bool) -> Callable[[Recording], Match]:
        if top < 1:
            raise UsageError(f"top is 1 or more, not {top}")
        recognizer, rate = self._recognizer_and_rate(false_accept)
        return partial(identify, recognizer, top=top, false_accept=rate, closed_set=closed_set)

    def _verifier(self, name: str, false_accept: float | None) -> Callable[[Recording], Verification]:
        recognizer, rate = self._recognizer_and_rate(false_accept)
        if (name := speaker_name(name)) not in recognizer.names:
            raise catalogue.nobody(name, recognizer.names)
        return partial(verify, recognizer, recognizer.names.index(name), false_accept=rate)

    def _each(
        self, work: Callable[[Recording], R], sources: Sources, channel: Channel, track: int | None, stage: str
    ) -> Iterator[R | Failure]:
        return self.pool.map(partial(attempt, work), given_recordings(sources, channel=channel, track=track), stage)


def _read_background(path: FilePath | None) -> Background | None:
    return checked(Background.read(path)) if path else None
