"""Adding recordings to a gallery."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from earmark.arrays import Array
from earmark.audio import Sound, encode_flac
from earmark.corpus import Recording
from earmark.errors import AudioError, GalleryError
from earmark.gallery import catalogue, checks
from earmark.gallery.cache import Cache, analyse
from earmark.methods.voiceprint.evidence import Evidence
from earmark.methods.voiceprint.extractor import Extractor
from earmark.recognition.results import Failure, attempt

MOST_SPEAKERS = 10_000
LONGEST_HOURS = 4  # the audio of one recording has to fit in memory, and in one SQLite value


@dataclass(frozen=True)
class Enrolled:
    """The speakers concerned as they now stand, and how many recordings were `added` or were there already."""

    speakers: list[catalogue.Speaker]
    added: int
    repeats: int
    failures: list[Failure] = field(default_factory=list)
    notes: list[checks.Finding] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Analysed:
    flac: bytes
    digest: bytes
    evidence: Array


def add(cache: Cache, recordings: Sequence[Recording]) -> Enrolled:
    db = cache.db
    if len({*cache.speakers().values(), *(recording.speaker for recording in recordings)}) > MOST_SPEAKERS:
        raise GalleryError(f"a gallery holds at most {MOST_SPEAKERS:,} speakers; remove some, or start another")
    added: dict[int, set[int]] = {}
    failures, repeats = [], 0
    work = partial(attempt, partial(_analyse, cache.toolkit.extractor))
    for result, recording in zip(cache.pool.map(work, recordings, "Enrolling"), recordings, strict=True):
        if isinstance(result, Failure):
            failures.append(result)
            continue
        query = "SELECT speaker, name FROM recordings JOIN speakers ON speaker = speakers.id WHERE digest = ?"
        match db.execute(query, (result.digest,)).fetchone():
            case None:
                speaker, stored = _insert(cache, recording, result)
                added.setdefault(speaker, set()).add(stored)
            case speaker, recording.speaker:
                added.setdefault(speaker, set())
                repeats += 1
            case _, owner:
                error = f"already enrolled as {owner}; remove it there first, or merge the two speakers"
                failures.append(Failure(recording.name, error, channel=recording.channel))
    if changed := {speaker: new for speaker, new in added.items() if new}:
        cache.reprofile(list(changed))
        cache.refit(grown=list(changed))
    speakers = [found for speaker in added for found in catalogue.speakers(db, speaker)]
    notes = list(checks.outliers(cache, changed))
    return Enrolled(speakers, sum(map(len, changed.values())), repeats, failures, notes)


def _analyse(extractor: Extractor, recording: Recording) -> _Analysed:
    """From the audio as stored, so that a rebuild gives the same models."""
    flac = encode_flac(_limited(recording.blocks()))
    return _Analysed(flac, *analyse(extractor, Recording(flac)))


def _limited(blocks: Iterable[Sound]) -> Iterator[Sound]:
    seconds = 0.0
    for block in blocks:
        if (seconds := seconds + block.seconds) > LONGEST_HOURS * 3600:
            raise AudioError(f"over the limit of {LONGEST_HOURS} hours for enrolment; a minute of it is enough")
        yield block


def _insert(cache: Cache, recording: Recording, analysed: _Analysed) -> tuple[int, int]:
    db, seconds = cache.db, float(Evidence(analysed.evidence).seconds.sum(dtype=float))
    db.execute("INSERT OR IGNORE INTO speakers (name) VALUES (?)", (recording.speaker,))
    speaker = db.value("SELECT id FROM speakers WHERE name = ?", recording.speaker)
    labels = recording.name, recording.session, recording.group, recording.text, recording.gender
    values = speaker, analysed.digest, *labels, seconds
    stored = db.execute("INSERT INTO recordings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid
    assert stored
    db.execute("INSERT INTO audio VALUES (?, ?)", (stored, analysed.flac))
    cache.keep_evidence(stored, "natural", analysed.evidence)
    return speaker, stored
