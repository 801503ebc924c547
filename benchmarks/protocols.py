"""The accuracy protocols, and what is costly to compute from them, cached on disk."""

import hashlib
import pickle
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from peers import Peers

from earmark.arrays import Array, unit
from earmark.corpus import Recording, recordings
from earmark.errors import NoSpeechError
from earmark.features import ENERGY_FRONT_END
from earmark.features.vad_network import WEIGHTS
from earmark.parallel import Pool
from earmark.recognition.adaptation import adapt, scorers
from earmark.recognition.augmentation import augmented
from earmark.recognition.method import Method
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.speech import SpeechStatistics
from earmark.subsystems import ClipStatistics

NAMES = "books", "far", "languages", "mandarin", "phone200"
SAMPLE = {"speakers": 60, "recordings": 13, "tests": 700}
"""The most speakers, enrolment recordings of each, and test clips that `--sample` takes of a protocol."""


@dataclass(frozen=True)
class Protocol:
    """A folder with enroll.csv and test.csv, whole or as a seeded `sample`. `cache` keeps what is computed from it."""

    folder: Path
    cache: Path
    sample: bool = False

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def speakers(self) -> list[str]:
        return self._some("speakers", list(self._listed))

    @cached_property
    def enrolment(self) -> list[list[Recording]]:
        """Each speaker's recordings."""
        return [self._some("recordings", self._listed[name], seed) for seed, name in enumerate(self.speakers)]

    @cached_property
    def tests(self) -> list[Recording]:
        found = recordings([self.folder / "test.csv"])
        return self._some("tests", [r for r in found if r.speaker in self.speakers or r.speaker not in self._listed])

    @cached_property
    def owners(self) -> Array:
        """The number of each test clip's speaker, which is -1 for a stranger."""
        numbers = {name: n for n, name in enumerate(self.speakers)}
        return np.array([numbers.get(test.speaker, -1) for test in self.tests])

    def enrolled(self, method: Method, pool: Pool, variant: str = "") -> "Enrolled":
        """The statistics of the enrolment and the tests. `variant` names any change that no fingerprint shows."""
        key = variant, WEIGHTS.read_bytes(), [each.fingerprint for band in method.subsystems for each in band]
        everyone = [recording for own in self.enrolment for recording in own]
        speakers = self._cached(key, everyone, lambda: list(pool.map(partial(_enrolment, method), self.enrolment)))
        enrolled = Enrolled(method, self.speakers, speakers, [], np.empty(0, bool))
        recognizer = replace(enrolled, adapting=False).recognizer(np.arange(len(speakers)))
        tests = self._cached(key, self.tests, lambda: list(pool.map(partial(_test, recognizer), self.tests)))
        refused = np.array([speech is None for speech in tests])
        lenient = recognizer.using(ENERGY_FRONT_END)  # This is what `identify --closed-set` falls back on.
        tests = [speech or _test(lenient, clip) for speech, clip in zip(tests, self.tests, strict=True)]
        return replace(enrolled, tests=tests, refused=refused)

    def plain_cosines(self, peers: Peers) -> Array:
        """[tests, speakers]: sherpa-onnx's embedding of the whole clip against each speaker's mean embedding."""
        model = peers.model()

        def embeddings(clips: list[Recording]) -> Array:
            with tempfile.TemporaryDirectory() as scratch:
                paths, out = Path(scratch, "paths.txt"), Path(scratch, "embeddings.npy")
                paths.write_text("\n".join(str(clip.source) for clip in clips), "utf-8")
                peers.seconds("sherpa-onnx", "sherpa_embeddings.py", model, paths, out)
                return unit(np.load(out))

        key, everyone = hashlib.sha256(model.read_bytes()).digest(), [r for own in self.enrolment for r in own]
        enrolled, tests = (self._cached(key, clips, partial(embeddings, clips)) for clips in (everyone, self.tests))
        by_speaker = np.split(enrolled, np.cumsum(list(map(len, self.enrolment)))[:-1])
        return tests @ unit(np.array([own.mean(0) for own in by_speaker])).T

    @cached_property
    def _listed(self) -> dict[str, list[Recording]]:
        by_speaker: dict[str, list[Recording]] = {}
        for recording in recordings([self.folder / "enroll.csv"]):
            by_speaker.setdefault(recording.speaker, []).append(recording)
        return by_speaker

    def _some(self, what: str, items: list[Any], seed: int = 0) -> list[Any]:
        chosen = np.random.default_rng(seed).permutation(len(items))[: SAMPLE[what] if self.sample else None]
        return [items[n] for n in sorted(chosen)]

    def _cached(self, key: object, clips: Sequence[Recording], compute: Callable[[], Any]) -> Any:
        """What `compute` gave for this `key` and the audio of `clips`. The cache is our own, and trusted."""
        digest = hashlib.sha256(repr(key).encode())
        for clip in clips:
            digest.update(Path(clip.source).read_bytes())
        path = self.cache / f"{digest.hexdigest()[:20]}.pickle"
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".part").write_bytes(pickle.dumps(compute()))
            path.with_suffix(".part").replace(path)
        return pickle.loads(path.read_bytes())


@dataclass(frozen=True, eq=False)
class Enrolled:
    """Each speaker's original and augmented statistics, and each test clip's, which is None if it has no speech.

    A clip that is `refused` has too little speech to be named, though it may have enough for the closed set.

    The statistics also serve any other `method` whose subsystems are among those that made them.
    """

    method: Method
    names: list[str]
    speakers: list[tuple[ClipStatistics, ClipStatistics]]
    tests: list[SpeechStatistics | None]
    refused: Array
    adapting: bool = True

    def recognizer(self, members: Array) -> Recognizer:
        """What a gallery of these speakers would hold."""
        adaptation = adapt(self.method, (ClipStatistics.join(self.speakers[n]) for n in members if self.adapting))
        names = [self.names[n] for n in members]
        return Recognizer(self.method, names, scorers(self.method, self._models[:, members], adaptation))

    @cached_property
    def _models(self) -> Array:
        return np.stack([self.method.enroll(ClipStatistics.join(own)) for own in self.speakers], axis=1)


def _enrolment(method: Method, own: list[Recording]) -> tuple[ClipStatistics, ClipStatistics]:
    usable, parts = [], []
    for recording in own:
        with suppress(NoSpeechError):
            parts.append(method.extract(method.front_end.clips(recording.blocks())))
            usable.append(recording)
    original = ClipStatistics.join(parts)
    return original, ClipStatistics.join(augmented(method, original, usable))


def _test(recognizer: Recognizer, recording: Recording) -> SpeechStatistics | None:
    try:
        windows = recognizer.windows(recognizer.front_end.clips(recording.blocks()))
        return reduce(add, (window.statistics for window in windows))
    except NoSpeechError:
        return None
