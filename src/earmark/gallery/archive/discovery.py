"""Adding recordings to the archive. Each is analysed with no lock held, and stored in a transaction of its own."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from earmark.audio import drained
from earmark.audio.files import seekable
from earmark.corpus import Recording
from earmark.errors import AudioError
from earmark.gallery import catalogue, store
from earmark.gallery.archive import duplicates, embeddings, linking, people, queries, words
from earmark.gallery.archive.analysis import Analysis, analyse, file_of
from earmark.gallery.archive.results import Discovered
from earmark.gallery.database import Database, log
from earmark.gallery.models import GalleryModels
from earmark.parallel import Pool, one_blas_thread
from earmark.recognition.results import Failure, attempt
from earmark.recognition.voice_embedding import VoiceEmbedder
from earmark.recognition.voices import diarizer_for
from earmark.transcripts import Transcript, TranscriptSource

WEAKER_LINKS = (
    "note: This gallery's method has no neural model, so one person is often split into several speakers. "
    "`earmark merge` joins them, and `earmark train --method fusion` does better with later recordings."
)


@dataclass(frozen=True)
class _Identity:
    """How a recording is known again: by the `digest` of its content, or faster by its `file` and its `stat`."""

    digest: bytes
    file: bytes | None = None
    stat: str | None = None


def discover(
    models: GalleryModels,
    recordings: Sequence[Recording],
    segments: Path | Transcript | None,
    progress: Callable[[float], None] | None,
) -> Discovered:
    """Add those of the recordings that the archive does not have, and give all of them their transcripts."""
    recordings = [_rereadable(recording) for recording in recordings]
    transcripts = TranscriptSource(segments, recordings, prefer_json=True) if isinstance(segments, Path) else segments
    with models.file.reading() as db:
        rows = db.rows("SELECT file, stat, digest FROM archive UNION ALL SELECT file, stat, digest FROM duplicates")
    seen = {(file, stat): digest for file, stat, digest in rows}
    local = Pool(models.pool.jobs, models.pool.progress)
    identities = list(local.map(partial(attempt, partial(_identity, seen)), recordings, "Reading"))
    known, new = {digest for _, _, digest in rows}, {}
    for number, identity in enumerate(identities):
        if isinstance(identity, _Identity) and identity.digest not in known:
            known.add(identity.digest)
            new[number] = recordings[number]
    embedder = VoiceEmbedder.using(models.stored_method().network)
    catch_up(models, embedder)
    analyses = _analyses(models, embedder, list(new.values()), progress)

    ids, added, failures = [], 0, []
    failed: dict[bytes, Failure] = {}
    with one_blas_thread():
        for number, (recording, identity) in enumerate(zip(recordings, identities, strict=True)):
            if isinstance(identity, Failure):
                failures.append(identity)
                continue
            analysis = next(analyses) if number in new else failed.get(identity.digest)
            if isinstance(analysis, Failure):
                failed[identity.digest] = analysis
                failures.append(replace(analysis, path=recording.name))
                continue
            transcript = _transcript(transcripts, recording)
            if analysis:
                with models.file.writing() as db:
                    # Another program may have added it meanwhile.
                    if not _stored_id(db, identity) and not _note_duplicate(db, recording, identity, analysis):
                        _insert(db, recording, identity, analysis, embedder.model, transcript)
                        added += 1
            if stored := _update(models.file, recording, identity, transcript):
                ids.append(stored)
        next(analyses, None)  # This ends the pool's work and its progress bar.
    with models.file.reading() as db:
        return Discovered(queries.people(db, ids), ids, added, len(ids) - added, failures)


def catch_up(models: GalleryModels, embedder: VoiceEmbedder) -> None:
    """Embed what was enrolled since the archive last looked, and give those people their past voices."""
    made = embeddings.make_lacking(models, embedder)
    with models.file.reading() as db:
        if not made and store.setting(db, embeddings.MODEL) == embedder.model:
            return
    with models.file.writing() as db, one_blas_thread():
        linking.relink(db, embeddings.put_made(db, embedder.model, made))
        people.settle(db, models, [])


def _analyses(
    models: GalleryModels,
    embedder: VoiceEmbedder,
    recordings: list[Recording],
    progress: Callable[[float], None] | None,
) -> Iterator[Analysis | Failure]:
    if not recordings:
        return
    pool, work = models.pool, partial(analyse, diarizer_for(models.stored_method(), models.model), embedder)
    if not embedder.network:
        log.warning(WEAKER_LINKS)
    log.info("Analysing %d new %s.", len(recordings), "recording" if len(recordings) == 1 else "recordings")
    if progress or len(recordings) == 1:  # The cores then share the clips of one recording at a time.
        alone = partial(work, pool=Pool(pool.jobs), progress=progress)
        yield from pool.track((attempt(alone, each) for each in recordings), len(recordings), "Discovering")
    else:
        yield from pool.map(partial(attempt, work), recordings, "Discovering")


def _rereadable(recording: Recording) -> Recording:
    """A recording is read twice, for its digest and for its audio, which a pipe does not allow."""
    source: Any = recording.source
    if (hasattr(source, "seekable") and source.seekable()) or (held := drained(source)) is source:
        return recording
    return replace(recording, source=held, title=recording.name)


def _identity(seen: dict[tuple[bytes, str], bytes], recording: Recording) -> _Identity:
    source, file, stat = recording.source, None, None
    part = repr((recording.channel, recording.track, float(recording.start or 0), float(recording.end or 0)))
    digest = hashlib.sha256(part.encode())
    if isinstance(source, tuple):
        digest.update(repr(source[1:]).encode() + np.asarray(source[0]).tobytes())
        return _Identity(digest.digest())
    try:
        if path := file_of(recording):
            status = path.stat()
            file, stat = os.fsencode(path), f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {part}"
            if (file, stat) in seen:
                return _Identity(seen[file, stat], file, stat)
            if not path.is_file():
                raise AudioError("it is not an ordinary file; give an audio or video file")
        with ExitStack() as stack:
            for chunk in iter(partial(seekable(source, stack).read, 1 << 20), b""):
                digest.update(chunk)
    except (OSError, ValueError) as error:
        raise AudioError(f"it cannot be read ({getattr(error, 'strerror', None) or error}); check the path") from None
    return _Identity(digest.digest(), file, stat)


def _transcript(given: TranscriptSource | Transcript | None, recording: Recording) -> Transcript | None:
    if isinstance(given, TranscriptSource):
        try:
            return given.of(recording)
        except AudioError as error:
            log.warning("note: %s gets no words: %s", recording.name, error)
            return None
    file = file_of(recording)
    return given or (words.transcript_beside(file) if file else None)


def _stored_id(db: Database, identity: _Identity) -> int | None:
    query = "SELECT id FROM archive WHERE digest = ?1 UNION SELECT recording FROM duplicates WHERE digest = ?1"
    found: int | None = db.value(query, identity.digest)
    return found


def _note_duplicate(db: Database, recording: Recording, identity: _Identity, analysis: Analysis) -> bool:
    """If the archive has this sound from another file, note that both files are one recording."""
    if original := duplicates.original(db, recording, analysis.seconds, analysis.loudness):
        db.insert("duplicates", **vars(identity), recording=original)
        path = db.value("SELECT path FROM archive WHERE id = ?", original)
        log.warning("note: %s has the same sound as %s, so they count as one recording.", recording.name, path)
    return bool(original)


def _insert(
    db: Database,
    recording: Recording,
    identity: _Identity,
    analysis: Analysis,
    model: str,
    transcript: Transcript | None,
) -> None:
    part = {key: getattr(recording, key) for key in ("channel", "track", "start", "end")}
    labels = {"path": recording.name, "seconds": analysis.seconds, "added": catalogue.now()}
    stored, voices = db.insert("archive", **vars(identity), **part, **labels, loudness=analysis.loudness), []
    if analysis.opus:
        db.insert("uploads", recording=stored, opus=analysis.opus)
    comparable = store.setting(db, embeddings.MODEL) == model  # Another program may have changed the model.
    for number, found in enumerate(analysis.voices, 1):
        seconds = sum(turn.end - turn.start for turn in found.turns)
        voices.append(voice := db.insert("voices", recording=stored, number=number, seconds=seconds))
        embeddings.put(db, "voice", voice, model, found.embedding)
        if found.sample:
            found.sample.store(db, voice)
        db.executemany(
            "INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?)",
            [
                (voice, t.start, t.end, t.confidence, embeddings.pack(t.embedding) if comparable else None)
                for t in found.turns
            ],
        )
    if transcript:
        words.attach(db, stored, transcript)
    linking.link(db, voices)


def _update(
    file: store.GalleryFile, recording: Recording, identity: _Identity, transcript: Transcript | None
) -> int | None:
    """Follow an archived recording to where it is now, and give it a transcript that is new. Returns its id."""
    with file.reading() as db:
        query = "SELECT id, file, stat, transcript, redacted FROM archive WHERE id = ?"
        if not (row := db.execute(query, (_stored_id(db, identity),)).fetchone()):
            return None  # Another program has dropped it meanwhile.
        if not db.value("SELECT 1 FROM voices WHERE recording = ?", row[0]):
            return int(row[0])  # All who spoke in it have been removed, and its path with them.
    stored, old_file, old_stat, old_transcript, redacted = row
    # A second copy of a file that is still in its place is no move.
    moved = identity.file and (old_file, old_stat) != (identity.file, identity.stat)
    with suppress(OSError):
        moved = moved and (old_file in (None, identity.file) or not Path(os.fsdecode(old_file)).exists())
    if transcript and words.fingerprint(transcript) == old_transcript:
        transcript = None
    if transcript and redacted:
        log.warning("note: %s %s.", recording.name, words.REDACTED)
        transcript = None
    if moved or transcript:
        with file.writing() as db:
            if moved:
                query = "UPDATE archive SET path = ?, file = ?, stat = ? WHERE id = ?"
                db.execute(query, (recording.name, identity.file, identity.stat, stored))
            if transcript and db.value("SELECT redacted IS NULL FROM archive WHERE id = ?", stored):
                words.attach(db, stored, transcript)
    return int(stored)
