"""Adding recordings to a gallery."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from earmark.arrays import Array
from earmark.audio import Sound, decode, encode_flac
from earmark.corpus import Recording
from earmark.errors import AudioError, GalleryError
from earmark.features import clips
from earmark.gallery.cache import Cache
from earmark.methods.voiceprint.copies import pieces
from earmark.methods.voiceprint.evidence import Evidence
from earmark.methods.voiceprint.extractor import Extractor
from earmark.recognition.results import Failure, attempt

MOST_SPEAKERS = 10_000
LONGEST_HOURS = 4  # the audio of one recording has to fit in memory, and in one SQLite value


@dataclass(frozen=True, eq=False)
class _Analysed:
    flac: bytes
    digest: bytes
    evidence: Array


def add(cache: Cache, recordings: Sequence[Recording]) -> tuple[dict[int, list[int]], list[Failure], int]:
    """The ids of the new recordings by speaker, those that failed, and how many were there already."""
    db = cache.db
    if len({*cache.speakers().values(), *(recording.speaker for recording in recordings)}) > MOST_SPEAKERS:
        raise GalleryError(f"a gallery holds at most {MOST_SPEAKERS:,} speakers; remove some, or start another")
    added: dict[int, list[int]] = {}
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
                added.setdefault(speaker, []).append(stored)
            case speaker, recording.speaker:
                added.setdefault(speaker, [])
                repeats += 1
            case _, owner:
                error = f"already enrolled as {owner}; remove it there first, or merge the two speakers"
                failures.append(Failure(recording.name, error, channel=recording.channel))
    if changed := [speaker for speaker, new in added.items() if new]:
        cache.reprofile(changed)
        cache.refit(only_if_due=True)
    return added, failures, repeats


def _analyse(extractor: Extractor, recording: Recording) -> _Analysed:
    """From the audio as stored, so that a rebuild gives the same models."""
    flac, digest = encode_flac(_limited(recording.blocks())), hashlib.sha256()

    def hashed() -> Iterator[Sound]:
        for block in decode(flac):
            digest.update(block.samples.tobytes())
            yield block

    evidence = pieces(extractor, clips(hashed()))
    return _Analysed(flac, digest.digest(), evidence)


def _limited(blocks: Iterable[Sound]) -> Iterator[Sound]:
    seconds = 0.0
    for block in blocks:
        if (seconds := seconds + block.seconds) > LONGEST_HOURS * 3600:
            raise AudioError(f"over the limit of {LONGEST_HOURS} hours for enrolment; a minute of it is enough")
        yield block


def _insert(cache: Cache, recording: Recording, analysed: _Analysed) -> tuple[int, int]:
    db, seconds = cache.db, float(Evidence(analysed.evidence).seconds.sum(dtype=float))
    db.execute("INSERT OR IGNORE INTO speakers (name) VALUES (?)", (recording.speaker,))
    (speaker,) = db.execute("SELECT id FROM speakers WHERE name = ?", (recording.speaker,)).fetchone()
    labels = recording.name, recording.session, recording.group, recording.text, recording.gender
    values = speaker, analysed.digest, *labels, seconds
    stored = db.execute("INSERT INTO recordings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid
    assert stored
    db.execute("INSERT INTO audio VALUES (?, ?)", (stored, analysed.flac))
    cache.keep_evidence(stored, "natural", analysed.evidence)
    return speaker, stored
