"""Speakers who are enrolled from the archive's samples. Each function is part of a transaction.

Their models are only marked as stale, and are made when something is next identified, because the archive needs none.
"""

from earmark.audio import encode_flac
from earmark.corpus import Recording
from earmark.features import FRONT_END
from earmark.gallery import catalogue, store
from earmark.gallery.archive.samples import Sample
from earmark.gallery.database import Database
from earmark.gallery.enrolling import MOST_SPEAKERS
from earmark.gallery.models import GalleryModels

ENOUGH_TO_ENROL = 4.0  # A voice with a sample of fewer seconds founds no speaker, and adds to nobody's enrolment.
_LEAST_SPEECH = 1.0  # The seconds that the speech detector must find in a sample for models to be made of it.


def provisional(db: Database) -> list[int]:
    """The speakers who were found by `discover` and have no name yet."""
    return [speaker for (speaker,) in db.rows("SELECT id FROM speakers WHERE provisional")]


def add(db: Database, name: str | None) -> int:
    """Add a speaker with no recordings yet. Without a name they are `Speaker N`, with a number never used before."""
    if name is not None:
        return db.insert("speakers", name=name, stale=1)
    number = int(store.setting(db, "last_provisional") or 0) + 1
    while db.value("SELECT 1 FROM speakers WHERE name = ?", f"Speaker {number}"):
        number += 1
    store.set_setting(db, "last_provisional", number)
    return db.insert("speakers", name=f"Speaker {number}", provisional=1, stale=1)


def found(db: Database, voice: int) -> int | None:
    """Make a provisional speaker of a voice, if it says enough and the gallery has room. Returns their id."""
    if not says_enough(db, voice) or db.value("SELECT count(*) FROM speakers") >= MOST_SPEAKERS:
        return None
    db.execute("SAVEPOINT founding")
    speaker = add(db, None)
    db.execute("UPDATE voices SET speaker = ?, probability = 1 WHERE id = ?", (speaker, voice))
    if not (enrolled := enrol_sample(db, voice)):
        db.execute("ROLLBACK TO founding")
    db.execute("RELEASE founding")
    return speaker if enrolled else None


def says_enough(db: Database, voice: int) -> bool:
    """Whether a voice's sample is long enough to be worth enrolling."""
    return bool(db.value("SELECT seconds >= ? FROM samples WHERE voice = ?", ENOUGH_TO_ENROL, voice))


def enrol_sample(db: Database, voice: int) -> bool:
    """Add a voice's sample to the recordings of its speaker. Returns whether it could be used."""
    if not (sample := Sample.load(db, voice)):
        return False
    stored = Recording(flac := encode_flac([sample.sound()]))
    seconds, digest = FRONT_END.clip(stored.read()).speech_seconds, catalogue.audio_digest(stored)
    if seconds < _LEAST_SPEECH or catalogue.owner(db, digest):
        return False
    query = """SELECT speakers.id, name, path FROM voices JOIN speakers ON speaker = speakers.id
        JOIN archive ON recording = archive.id WHERE voices.id = ?"""
    speaker, name, path = db.execute(query, (voice,)).fetchone()
    labels = Recording(b"", name, start=round(sample.spans[0][0], 2), end=round(sample.spans[-1][1], 2), title=path)
    _, recording = catalogue.insert(db, labels, digest, seconds)
    db.insert("audio", recording=recording, flac=flac)
    db.execute("UPDATE recordings SET voice = ? WHERE id = ?", (voice, recording))
    mark_stale(db, speaker)
    return True


def mark_stale(db: Database, speaker: int) -> None:
    """Note that a speaker's models are to be made again."""
    db.execute("UPDATE speakers SET stale = 1 WHERE id = ?", (speaker,))


def unenrol_sample(db: Database, voice: int) -> list[int]:
    """Erase the enrolled copy of a voice's sample. Returns the ids of what was erased, for `settle`."""
    enrolled = db.rows("SELECT id, speaker FROM recordings WHERE voice = ?", voice)
    for recording, speaker in enrolled:
        db.execute("DELETE FROM recordings WHERE id = ?", (recording,))
        mark_stale(db, speaker)
    return [recording for recording, _ in enrolled]


def settle(db: Database, models: GalleryModels, erased: list[int]) -> None:
    """Bring the enrolments into line with the voices, after some have moved and the recordings `erased` have gone.

    A sample leaves a speaker when its voice does. Whoever then has no recording is enrolled from another of their
    voices, and goes if there is none.
    """
    moved = (
        "SELECT voice FROM recordings JOIN voices ON voice = voices.id WHERE recordings.speaker IS NOT voices.speaker"
    )
    erased = erased + [recording for (voice,) in db.rows(moved) for recording in unenrol_sample(db, voice)]
    bare = db.rows("SELECT id FROM speakers WHERE id NOT IN (SELECT speaker FROM recordings)")
    surest = """SELECT id FROM voices JOIN samples ON voice = id WHERE speaker = ?
        ORDER BY samples.seconds >= ? DESC, confirmed DESC, samples.seconds * probability DESC"""
    gone = [s for (s,) in bare if not any(enrol_sample(db, v) for (v,) in db.rows(surest, s, ENOUGH_TO_ENROL))]
    db.executemany("UPDATE voices SET probability = 0, confirmed = NULL WHERE speaker = ?", zip(gone))
    db.executemany("DELETE FROM speakers WHERE id = ?", zip(gone))
    if erased or gone:
        models.refit_after_erasing(db, erased, [])
