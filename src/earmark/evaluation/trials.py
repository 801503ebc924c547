"""Enrol one list and identify another, through a temporary gallery, so that the figures are what users get."""

import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from earmark.backend import FALSE_ACCEPT, require_rate
from earmark.corpus import Recording, recordings
from earmark.errors import ListError, NoSpeechError
from earmark.gallery import Gallery
from earmark.gallery.sources import FilePath
from earmark.methods import CLASSIFIERS
from earmark.neural import require_model
from earmark.parallel import Pool
from earmark.recognition.results import Failure, Match
from earmark.recognition.settings import MethodSettings

ALL = "all"
TOP = 10
PAPERS_METHODS = {"suh-kim": ("ubm", "dsw", "dsw-plus"), "wang-fan": ("gmm", "gmm-mce", "hmm", "hmm-mce")}

log = logging.getLogger("earmark")


@dataclass(frozen=True)
class Trial:
    """One test clip. `match` is None if it was refused for having too little speech.

    `forced` is then the answer in the closed set, where less sign of speech will do.
    """

    speaker: str
    condition: str | None
    stranger: bool
    match: Match | None
    forced: Match | None = None

    @property
    def ranking(self) -> list[str]:
        """The candidates' names, best first."""
        return [candidate.speaker for candidate in match.candidates] if (match := self.match or self.forced) else []

    @property
    def right(self) -> bool:
        """In the closed set, where the best candidate is always taken."""
        return self.ranking[:1] == [self.speaker]

    @property
    def named(self) -> bool:
        """Whether the clip got any name at the threshold."""
        return self.match is not None and self.match.speaker is not None


@dataclass(frozen=True)
class Outcome:
    """One method's answers, and the inputs of either list that could not be read."""

    method: str
    speakers: int
    trials: Sequence[Trial]
    failures: Sequence[Failure] = ()

    @property
    def has_strangers(self) -> bool:
        """Whether any test clip is from someone who is not enrolled."""
        return any(trial.stranger for trial in self.trials)

    def by_condition(self) -> dict[str, list[Trial]]:
        """In the list's order, then `all`."""
        groups: dict[str, list[Trial]] = {}
        for trial in self.trials:
            if trial.condition and trial.condition != ALL:
                groups.setdefault(trial.condition, []).append(trial)
        return groups | {ALL: list(self.trials)}

    def rows(self) -> list[dict[str, Any]]:
        """The counts that `earmark evaluate --json` prints."""
        rows, open_set = [], self.has_strangers
        for condition, trials in self.by_condition().items():
            enrolled, strangers = [t for t in trials if not t.stranger], [t for t in trials if t.stranger]
            counts = {"trials": len(enrolled), "errors": sum(not t.right for t in enrolled)}
            if open_set:
                counts["missed"] = sum(not t.named for t in enrolled)
                counts["misnamed"] = sum(t.named and not t.right for t in enrolled)
                counts["strangers"] = len(strangers)
                counts["strangers_named"] = sum(t.named for t in strangers)
            rows.append({"method": self.method, "condition": condition, **counts})
        return rows


def evaluate(
    enroll: FilePath,
    test: FilePath,
    methods: Sequence[str] = (),
    *,
    preset: str | None = None,
    components: int | None = None,
    classes: int | None = None,
    background: FilePath | None = None,
    model: FilePath | None = None,
    false_accept: float = FALSE_ACCEPT,
    pool: Pool | None = None,
) -> Iterator[Outcome]:
    """Each method's outcome as it is ready. A test clip's speaker is a stranger if `enroll` does not list them."""
    require_rate(false_accept)
    plans = _plans(methods, preset=preset, components=components, classes=classes)
    known, clips = recordings([enroll], labelled=True), recordings([test], labelled=True, strangers=True)
    names = {recording.speaker for recording in known}
    if names.isdisjoint(clip.speaker for clip in clips):
        log.warning("Nobody in %s is in %s, so every clip is a stranger's.", test, enroll)
    if shared := len(_places(known) & _places(clips)):
        log.warning("%d test recordings are also enrolled, so the figures are too good.", shared)
    if plans.keys() & {"neural", "fusion"}:
        require_model(model)  # fail now, not after the methods before it
    (first, sizes), *further = plans.items()
    with tempfile.TemporaryDirectory(prefix="earmark-") as scratch:
        gallery = Gallery(Path(scratch, "gallery.db"), first, background=background, model=model, pool=pool, **sizes)
        unread = _enroll(gallery, known)

        def outcome() -> Outcome:
            trials, failures = [], list(unread)
            answers = gallery.identify_all(clips, top=TOP, false_accept=false_accept)
            for answer, clip in zip(answers, clips, strict=True):
                if isinstance(answer, Failure) and not _refused(answer):
                    failures.append(answer)
                else:
                    match = answer if isinstance(answer, Match) else None
                    forced = None if match else _closed_set(gallery, clip)
                    trials.append(Trial(str(clip.speaker), clip.condition, clip.speaker not in names, match, forced))
            return Outcome(gallery.method, len(gallery.speakers()), trials, failures)

        yield outcome()
        for method, sizes in further:
            gallery.train(method, reanalyse=False, **sizes)
            yield outcome()


def _plans(methods: Sequence[str], **sizes: Any) -> dict[str, dict[str, Any]]:
    """Each method's settings, checked before any work. A preset and sizes go only to the papers' methods."""
    methods = methods or PAPERS_METHODS.get(sizes["preset"], ["auto"])
    plans = {method: sizes if method in CLASSIFIERS or method == "auto" else {} for method in methods}
    MethodSettings("gmm", **sizes)
    for method in plans.keys() - {"auto"}:
        MethodSettings(method)
    if any(sizes.values()) and (without := [method for method, own in plans.items() if not own]):
        log.info("A preset, components and classes do not apply to %s.", ", ".join(without))
    return plans


def _enroll(gallery: Gallery, known: Sequence[Recording]) -> list[Failure]:
    enrolled = gallery.enroll_all(known)
    if not enrolled.speakers:
        raise ListError(f"nobody could be enrolled; the first failure was {enrolled.failures[0].exception()}")
    for failure in filter(_refused, enrolled.failures):
        log.warning("Not enrolled: %s", failure.exception())
    return [failure for failure in enrolled.failures if not _refused(failure)]


def _closed_set(gallery: Gallery, clip: Recording) -> Match | None:
    with suppress(NoSpeechError):
        return gallery.identify(clip, top=TOP, closed_set=True)
    return None


def _refused(failure: Failure) -> bool:
    return issubclass(failure.kind, NoSpeechError)


def _places(listed: Iterable[Recording]) -> set[tuple[object, ...]]:
    return {(os.path.normpath(Path(str(r.source)).absolute()), r.channel, r.start, r.end) for r in listed}
