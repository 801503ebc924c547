"""The training schedule: which models are made, and when, as speakers come and go. It knows no SQL."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from earmark.arrays import Array, Arrays, pack, unpack
from earmark.corpus import Recording
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.adaptation import FEWEST_SPEAKERS, MOST_SPEAKERS, adapt, scorers
from earmark.recognition.augmentation import augmented
from earmark.recognition.method import Method
from earmark.recognition.model_table import ModelTable
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.scoring import BandScorer
from earmark.subsystems import ClipStatistics

ORIGINAL, AUGMENTED = "original", "augmented"
"""The two kinds of statistics that are kept for each recording."""

_GROWTH = 1.15  # Adaptation is redone when the gallery has grown by this factor, so that adding stays cheap.
_BATCH = 100  # speakers whose statistics are in memory at once


@dataclass(frozen=True, eq=False)
class Trainer:
    """Keeps a method's models in `cache` in step with `recordings`, which are by speaker's id and then their own id.

    The cache is any mapping: a dict will do, and a gallery gives one that is kept in its file.
    """

    method: Method
    recordings: Mapping[int, Mapping[int, Recording]]
    cache: MutableMapping[str, bytes] = field(default_factory=dict)
    pool: Pool = field(default_factory=Pool)

    @property
    def fresh(self) -> bool:
        """Whether the cache was made by this method."""
        return self.cache.get("fingerprint") == self.method.fingerprint.encode()

    def rebuild(self) -> None:
        """Make everything from the audio."""
        self.cache.clear()
        self.cache["fingerprint"] = self.method.fingerprint.encode()
        self.update(list(self.recordings))

    def add_statistics(self, recording: int, statistics: ClipStatistics) -> None:
        """Keep what `method.extract` gave for a new recording, so that `update` need not read it again."""
        self.cache[f"{ORIGINAL}/{recording}"] = statistics.to_bytes()

    def forget(self, recordings: Iterable[int]) -> None:
        """Drop the statistics of recordings that are gone. `update` must follow."""
        for recording in recordings:
            for kind in ORIGINAL, AUGMENTED:
                del self.cache[f"{kind}/{recording}"]

    def update(self, changed: Sequence[int] = (), *, grown: bool = False) -> None:
        """Make the models of the speakers `changed`, drop those of speakers who are gone, and refit what is pooled.

        If the gallery has only `grown`, costly refitting may wait. Otherwise nothing of the old audio is kept.
        """
        with one_blas_thread():
            self._extract(changed)
            for _ in self.pool.track(self._enroll(changed), len(changed), "Making models"):
                pass
            stamps = self._stamps() | {speaker: secrets.randbits(63) for speaker in changed}
            for speaker in stamps.keys() - set(self.recordings):
                del self.cache[f"model/{speaker}"], stamps[speaker]
            self.cache["stamps"] = np.array(sorted(stamps.items()), "<i8").tobytes()
            self._refit(list(self.recordings), grown)

    def statistics(self, speaker: int, *kinds: str) -> tuple[ClipStatistics, Array]:
        """A speaker's statistics of `kinds`, and for each row the position of its recording among theirs."""
        recordings, layout = list(self.recordings[speaker]), self.method.layout
        parts = [ClipStatistics.from_bytes(self.cache[f"{kind}/{n}"], layout) for kind in kinds for n in recordings]
        origins = np.repeat(np.tile(np.arange(len(recordings)), len(kinds)), list(map(len, parts)))
        return ClipStatistics.join(parts), origins

    def scorers(self, models: Array) -> list[BandScorer]:
        """The adapted scorer of each band, for `models` [2, S]."""
        return scorers(self.method, models, self._arrays("adaptation"))

    def recognizer(self, names: Mapping[int, str], table: ModelTable | None = None) -> Recognizer:
        """The recogniser of the speakers, whose `names` are by id. `table` saves reading models that it has."""
        speakers, stamps, kind = list(names), self._stamps(), self.method.model_type
        models = (table or ModelTable()).update(
            [stamps[speaker] for speaker in speakers],
            kind,
            lambda position: np.frombuffer(self.cache[f"model/{speakers[position]}"], kind),
        )
        classifier = self.method.classifier if names else None
        classifier = classifier and classifier.trained(self._arrays("classifier"), len(names))
        return Recognizer(self.method, list(names.values()), self.scorers(models), classifier)

    def _extract(self, speakers: Sequence[int]) -> None:
        missing = {
            number: recording
            for speaker in speakers
            for number, recording in self.recordings[speaker].items()
            if f"{ORIGINAL}/{number}" not in self.cache
        }
        extracted = self.pool.map(partial(_statistics, self.method), list(missing.values()), "Analysing")
        for statistics, number in zip(extracted, missing, strict=True):
            self.add_statistics(number, statistics)

    def _enroll(self, speakers: Sequence[int]) -> Iterator[None]:
        """Yields once for each speaker."""
        for start in range(0, len(speakers), _BATCH):
            batch = {speaker: self.recordings[speaker] for speaker in speakers[start : start + _BATCH]}
            jobs = [(self.statistics(speaker, ORIGINAL)[0], list(own.values())) for speaker, own in batch.items()]
            made = self.pool.map(partial(_models, self.method), jobs)
            for (models, copies), (speaker, own) in zip(made, batch.items(), strict=True):
                for number, statistics in zip(own, copies, strict=True):
                    self.cache[f"{AUGMENTED}/{number}"] = statistics.to_bytes()
                self.cache[f"model/{speaker}"] = models.tobytes()
                yield

    def _refit(self, speakers: list[int], grown: bool) -> None:
        """Everything that is pooled over speakers."""
        size = sum(len(self.recordings[speaker]) for speaker in speakers)
        if not grown or size >= _GROWTH * self._arrays("adaptation")["recordings"]:
            self.cache["adaptation"] = pack(self._adaptation(speakers) | {"recordings": np.array(size)})
        parameters: Arrays = {}
        if self.method.classifier and speakers:
            audio = [list(self.recordings[speaker].values()) for speaker in speakers]
            parameters = self.method.classifier.train(audio, self.pool)
        self.cache["classifier"] = pack(parameters)

    def _adaptation(self, speakers: list[int]) -> Arrays:
        if len(speakers) < FEWEST_SPEAKERS:
            return {}
        sample = np.unique(np.linspace(0, len(speakers) - 1, MOST_SPEAKERS).round().astype(int))
        return adapt(self.method, (self.statistics(speakers[n], ORIGINAL, AUGMENTED)[0] for n in sample))

    def _stamps(self) -> dict[int, int]:
        """By speaker, a random number that is replaced whenever their model is."""
        return dict(np.frombuffer(self.cache.get("stamps", b""), "<i8").reshape(-1, 2).tolist())

    def _arrays(self, key: str) -> Arrays:
        return unpack(self.cache[key])


def train_recognizer(method: Method, recordings: Iterable[Recording], pool: Pool | None = None) -> Recognizer:
    """A recogniser of the speakers of labelled recordings, built in memory with no gallery."""
    by_name: dict[str, dict[int, Recording]] = {}
    for number, recording in enumerate(recordings):
        by_name.setdefault(str(recording.speaker), {})[number] = recording
    trainer = Trainer(method, dict(enumerate(by_name.values())), pool=pool or Pool())
    trainer.rebuild()
    return trainer.recognizer(dict(enumerate(by_name)))


def _statistics(method: Method, recording: Recording) -> ClipStatistics:
    return method.extract(method.front_end.enrolled_clips(recording))


def _models(method: Method, job: tuple[ClipStatistics, Sequence[Recording]]) -> tuple[Array, list[ClipStatistics]]:
    original, recordings = job
    copies = augmented(method, original, recordings)
    return method.enroll(ClipStatistics.join([original, *copies])), copies
