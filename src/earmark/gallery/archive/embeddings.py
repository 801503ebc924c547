"""The embeddings of the archive's voices and of enrolled recordings, and making them anew when the model changes."""

from functools import partial

import numpy as np

from earmark.arrays import Array, unit
from earmark.corpus import Recording
from earmark.features import FRONT_END, Band
from earmark.gallery import catalogue, store
from earmark.gallery.archive.samples import Sample
from earmark.gallery.database import DamageError, Database
from earmark.gallery.models import GalleryModels
from earmark.recognition.voice_embedding import VoiceEmbedder, VoiceEmbedding

MODEL = "archive_model"
"""The setting that names the model whose embeddings are compared."""

_BATCH = 64  # recordings whose audio is in memory at once
_LACKING = {
    "voice": "SELECT voice FROM samples WHERE voice NOT IN (SELECT voice FROM embeddings WHERE voice AND model = ?)",
    "recording": """SELECT id FROM recordings WHERE voice IS NULL
        AND id NOT IN (SELECT recording FROM embeddings WHERE recording AND model = ?)""",
}


def pack(vector: Array | None) -> bytes | None:
    """A vector's direction in 8 bits a dimension, which moves a cosine by less than 0.002."""
    return None if vector is None else np.rint(127 * vector / (np.abs(vector).max() or 1)).astype("i1").tobytes()


def unpack(vectors: list[bytes]) -> Array:
    """The unit vectors [N, size] of one or more results of `pack`."""
    if not all(isinstance(vector, bytes) and len(vector) == len(vectors[0]) for vector in vectors):
        raise DamageError("an embedding cannot be read")
    return unit(np.frombuffer(b"".join(vectors), "i1").reshape(len(vectors), -1).astype(np.float32))


def put(db: Database, kind: str, number: int, model: str, embedding: VoiceEmbedding | None) -> None:
    """Store the embedding of the "voice" or the enrolled "recording" with an id, or note that it has none."""
    vector, seconds, band = embedding or (None, 0.0, Band.NARROW)
    query = f"INSERT OR REPLACE INTO embeddings ({kind}, model, band, seconds, vector) VALUES (?, ?, ?, ?, ?)"
    db.execute(query, (number, model, int(band), float(seconds), pack(vector)))


def lacks_any(db: Database) -> bool:
    """Whether any sample or enrolled recording has no embedding from the archive's model."""
    return any(db.value(query, store.setting(db, MODEL)) for query in _LACKING.values())


def make_lacking(models: GalleryModels, embedder: VoiceEmbedder) -> dict[tuple[str, int], VoiceEmbedding | None]:
    """The embeddings that the gallery does not have from this model, made from its audio with no lock held."""
    made: dict[tuple[str, int], VoiceEmbedding | None] = {}
    for kind, query in _LACKING.items():
        with models.file.reading() as db:
            lacking = [number for (number,) in db.rows(query, embedder.model)]
        starts = range(0, len(lacking), _BATCH)
        for start in models.pool.track(starts, len(starts), "Comparing voices"):
            with models.file.reading() as db:
                audio = {n: found for n in lacking[start : start + _BATCH] if (found := _audio(db, kind, n))}
            results = models.pool.map(partial(_embed, embedder), list(audio.values()))
            made |= {(kind, number): result for result, number in zip(results, audio, strict=True)}
    return made


def put_made(db: Database, model: str, made: dict[tuple[str, int], VoiceEmbedding | None]) -> set[int]:
    """Store what `make_lacking` gave. Returns the speakers of whom more is known by it than before."""
    speakers, same_model = set(), store.setting(db, MODEL) == model
    for (kind, number), embedding in made.items():
        # Another program may have removed it meanwhile.
        for (speaker,) in db.rows(f"SELECT speaker FROM {kind}s WHERE id = ?", number):
            put(db, kind, number, model, embedding)
            speakers |= {speaker} if speaker and (same_model or kind == "recording") else set()
    if not same_model:
        db.execute("UPDATE turns SET vector = NULL WHERE vector NOT NULL")
        db.execute("DELETE FROM embeddings WHERE model != ?", (model,))
        store.set_setting(db, MODEL, model)
    return speakers


def _audio(db: Database, kind: str, number: int) -> bytes | None:
    if kind == "recording":
        return catalogue.flac(db, number)
    sample = Sample.load(db, number)
    return sample.opus if sample else None


def _embed(embedder: VoiceEmbedder, audio: bytes) -> VoiceEmbedding | None:
    return embedder(FRONT_END.all_clips(Recording(audio).blocks()))
