"""Changes to who is enrolled, other than adding. Each runs inside a transaction."""

from earmark.corpus import speaker_name
from earmark.errors import GalleryError, NotEnrolledError, UsageError
from earmark.gallery import catalogue
from earmark.gallery.database import Database
from earmark.gallery.models import GalleryModels
from earmark.recognition.trainer import Trainer


def remove(db: Database, models: GalleryModels, name: str, recording: int | None) -> None:
    """Erase one of a speaker's recordings, or all of them. The speaker goes with the last."""
    speaker, owned = catalogue.speaker_id(db, name), [stored.id for stored in catalogue.stored(db, name)]
    if recording is not None and recording not in owned:
        raise NotEnrolledError(f"{name} has no recording {recording}; `earmark list` with the name shows them")
    erased = [n for n in owned if recording in (None, n)]
    db.executemany("DELETE FROM recordings WHERE id = ?", zip(erased))
    if erased == owned:
        db.execute("DELETE FROM speakers WHERE id = ?", (speaker,))
    models.refit_after_erasing(db, erased, [] if erased == owned else [speaker])


def rename(db: Database, name: str, new_name: str) -> None:
    """Give a speaker a name that is not in use."""
    speaker, new_name = catalogue.speaker_id(db, name), speaker_name(new_name)
    if db.value("SELECT 1 FROM speakers WHERE name = ? AND id != ?", new_name, speaker):
        raise GalleryError(f"{new_name} is enrolled already; choose another name, or merge the two")
    db.execute("UPDATE speakers SET name = ?, provisional = NULL WHERE id = ?", (new_name, speaker))
    _confirm_samples(db, speaker)


def merge(db: Database, trainer: Trainer, name: str, into: str) -> None:
    """Give all of one speaker's recordings to another, and drop the first."""
    source, target = catalogue.speaker_id(db, name), catalogue.speaker_id(db, into)
    if source == target:
        raise UsageError("name two different speakers to merge")
    db.execute("UPDATE recordings SET speaker = ? WHERE speaker = ?", (target, source))
    db.execute("UPDATE voices SET speaker = ? WHERE speaker = ?", (target, source))
    db.execute("UPDATE OR IGNORE rejections SET speaker = ? WHERE speaker = ?", (target, source))
    db.execute(
        "DELETE FROM rejections WHERE speaker = ?1 AND voice IN (SELECT id FROM voices WHERE speaker = ?1)", [target]
    )
    db.execute("DELETE FROM speakers WHERE id = ?", (source,))
    _confirm_samples(db, target)
    if target in trainer.recordings:  # Otherwise their models are stale, and are made at their next use.
        trainer.update([target])


def _confirm_samples(db: Database, speaker: int) -> None:
    """The user has said whose the speaker's samples are, so the voices that gave them stay with that person."""
    query = (
        "UPDATE voices SET confirmed = 1, probability = 1 WHERE id IN (SELECT voice FROM recordings WHERE speaker = ?)"
    )
    db.execute(query, (speaker,))
