"""Changes to who is enrolled, other than adding. Each runs inside a transaction."""

from earmark.corpus import speaker_name
from earmark.errors import AudioError, GalleryError, ModelError, NotEnrolledError, UsageError
from earmark.gallery import catalogue
from earmark.gallery.cache import Cache
from earmark.gallery.database import DamageError, Database


def remove(cache: Cache, name: str, recording: int | None) -> None:
    db, speaker = cache.db, catalogue.speaker_id(cache.db, name)
    owned = [stored.id for stored in catalogue.stored(db, name)]
    if recording is not None and recording not in owned:
        raise NotEnrolledError(f"{name} has no recording {recording}; `earmark list` with the name shows them")
    doomed = [(n,) for n in owned if recording in (None, n)]
    db.executemany("DELETE FROM evidence WHERE recording = ?", doomed)
    db.executemany("DELETE FROM recordings WHERE id = ?", doomed)
    if len(doomed) == len(owned):
        _forget(db, speaker)
    # Erasing waits for nothing: models that cannot be refitted now are dropped, and the next use rebuilds them.
    try:
        if cache.fresh:
            cache.reprofile([speaker] if len(doomed) < len(owned) else [])
            cache.refit()
            return
    except (ModelError, DamageError, AudioError):
        pass
    cache.clear()


def rename(db: Database, name: str, new_name: str) -> None:
    speaker, new_name = catalogue.speaker_id(db, name), speaker_name(new_name)
    if db.value("SELECT 1 FROM speakers WHERE name = ? AND id != ?", new_name, speaker):
        raise GalleryError(f"{new_name} is enrolled already; choose another name, or merge the two")
    db.execute("UPDATE speakers SET name = ? WHERE id = ?", (new_name, speaker))


def merge(cache: Cache, name: str, into: str) -> None:
    source, target = catalogue.speaker_id(cache.db, name), catalogue.speaker_id(cache.db, into)
    if source == target:
        raise UsageError("name two different speakers to merge")
    cache.db.execute("UPDATE recordings SET speaker = ? WHERE speaker = ?", (target, source))
    _forget(cache.db, source)
    cache.reprofile([target])
    cache.refit()


def _forget(db: Database, speaker: int) -> None:
    db.execute("DELETE FROM profiles WHERE speaker = ?", (speaker,))
    db.execute("DELETE FROM speakers WHERE id = ?", (speaker,))
