"""The user's corrections. Each sticks, and teaches: other voices that are like the corrected one follow it."""

import json
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from earmark.arrays import unit
from earmark.corpus import Recording, speaker_name
from earmark.errors import AudioError, NotEnrolledError, UsageError
from earmark.features import Band
from earmark.gallery import catalogue, store
from earmark.gallery.archive import embeddings, linking, people, queries
from earmark.gallery.archive.samples import SAMPLE_SECONDS, AudioCopy, Sample
from earmark.gallery.database import Database
from earmark.gallery.enrolling import require_room
from earmark.gallery.models import GalleryModels
from earmark.gallery.spans import Span, duration, longest, without
from earmark.parallel import one_blas_thread
from earmark.recognition.voice_embedding import ENOUGH, VoiceEmbedding


def move_turns(models: GalleryModels, turns: Collection[int], to: str | None, *, whole_voice: bool) -> str:
    """Give turns, or the whole voices that speak them, to a speaker. Returns that speaker's name."""
    with models.file.reading() as db:
        grouped = _by_voice(db, turns).items()
        cuts = {voice: _audio(db, voice, own) for voice, own in grouped if not whole_voice and _others(db, voice, own)}
    samples = {voice: _cut_sample(*cut) for voice, cut in cuts.items()}
    with models.file.writing() as db, one_blas_thread():
        target, erased = _target(db, to), []
        for voice, own in _by_voice(db, turns).items():
            before, number = db.rows("SELECT speaker, number FROM voices WHERE id = ?", voice)[0]
            if whole_voice and number is None:
                raise UsageError("no voice was heard in that turn, so only the turn itself can be moved")
            if not whole_voice and before != target and (number is None or _others(db, voice, own)):
                voice, lost = _part_from(db, voice, own, target, samples.get(voice))
                erased += lost
            erased += _confirm(db, voice, before, target)
        return _teach(db, models, target, erased)


def move_enrolled(models: GalleryModels, recording: int, to: str | None) -> str:
    """Give an enrolled recording to a speaker, and with it any voice whose sample it is. Returns their name."""
    with models.file.writing() as db, one_blas_thread():
        query = "SELECT speaker, voice FROM recordings WHERE id IN (SELECT value FROM json_each(?))"
        if not (found := db.rows(query, json.dumps([recording]))):
            raise NotEnrolledError(
                f"no enrolled recording has the id {recording}; `earmark list` with a name shows them"
            )
        (before, voice), target = found[0], _target(db, to)
        db.execute("UPDATE recordings SET speaker = ? WHERE id = ?", (target, recording))
        for speaker in before, target:
            people.mark_stale(db, speaker)
        if voice:
            _confirm(db, voice, before, target)
        elif not db.value("SELECT 1 FROM recordings WHERE speaker = ?", before):
            # Their voices were matched to this recording, so they go where it goes.
            db.execute("UPDATE voices SET speaker = ? WHERE speaker = ? AND confirmed IS NULL", (target, before))
        return _teach(db, models, target, [])


def _target(db: Database, name: str | None) -> int:
    """The speaker with this name, who is added if need be. No name means a new provisional speaker."""
    name = None if name is None else speaker_name(name)
    if existing := db.value("SELECT id FROM speakers WHERE name = ?", name):
        return int(existing)
    require_room(db.value("SELECT count(*) FROM speakers") + 1)
    return people.add(db, name)


def _confirm(db: Database, voice: int, before: int | None, target: int) -> list[int]:
    """Note the user's word that a voice is `target`'s, and enrol its sample. Returns the recordings that it erased."""
    db.execute("UPDATE voices SET speaker = ?, probability = 1, confirmed = 1 WHERE id = ?", (target, voice))
    if before is not None:
        db.execute("INSERT OR IGNORE INTO rejections VALUES (?, ?)", (voice, before))
    db.execute("DELETE FROM rejections WHERE voice = ? AND speaker = ?", (voice, target))
    if db.value("SELECT speaker FROM recordings WHERE voice = ?", voice) == target:
        return []
    erased = people.unenrol_sample(db, voice)
    if people.says_enough(db, voice):
        people.enrol_sample(db, voice)
    return erased


def _teach(db: Database, models: GalleryModels, target: int, erased: list[int]) -> str:
    linking.relink(db, [target])
    people.settle(db, models, erased)
    if target not in (names := catalogue.names(db)):
        raise UsageError(
            "that is too little speech to know a new person by, or its recording has moved; "
            "choose longer turns, or someone who is enrolled"
        )
    return names[target]


def _by_voice(db: Database, turns: Collection[int]) -> dict[int, list[int]]:
    query = "SELECT id, voice FROM turns WHERE id IN (SELECT value FROM json_each(?))"
    found, grouped = dict(db.rows(query, json.dumps(list(turns)))), defaultdict(list)
    if not turns:
        raise UsageError("no turns were given")
    for turn in dict.fromkeys(turns):
        if turn not in found:
            raise NotEnrolledError(f"the archive has no turn {turn}; `earmark search` shows their ids")
        grouped[found[turn]].append(turn)
    return grouped


def _others(db: Database, voice: int, turns: list[int]) -> bool:
    """Whether a voice has more turns than these."""
    return bool(db.value("SELECT count(*) FROM turns WHERE voice = ?", voice) > len(turns))


def _audio(db: Database, voice: int, turns: list[int]) -> tuple[Recording | None, list[Span]]:
    """Where a voice's recording can be read, if anywhere, and the spans in which nobody interrupts these turns."""
    recording = db.value("SELECT recording FROM voices WHERE id = ?", voice)
    query = "SELECT turns.id, start, end FROM turns JOIN voices ON voice = voices.id WHERE recording = ?"
    spans = {turn: (start, end) for turn, start, end in db.rows(query, recording)}
    alone = longest(without([spans.pop(turn) for turn in turns], spans.values()), SAMPLE_SECONDS)
    return queries.source(db, recording), alone


def _cut_sample(recording: Recording | None, spans: list[Span]) -> Sample | None:
    if recording and spans:
        passage = replace(recording, start=spans[0][0], end=spans[-1][1])
        with suppress(AudioError), closing(AudioCopy(passage.start)) as audio:
            for _ in audio.filled_from(passage.blocks()):
                pass
            return Sample.of(audio, spans)
    return None


def _part_from(db: Database, voice: int, turns: list[int], target: int, sample: Sample | None) -> tuple[int, list[int]]:
    """Take turns out of a voice, into the one that `target` has in that recording or into a new one.

    Returns that voice, and the enrolled recordings that were erased because they held those turns.
    """
    recording = db.value("SELECT recording FROM voices WHERE id = ?", voice)
    new = db.value("SELECT id FROM voices WHERE recording = ? AND speaker = ? ORDER BY seconds DESC", recording, target)
    if not new:
        number = 1 + (db.value("SELECT max(number) FROM voices WHERE recording = ?", recording) or 0)
        new = db.insert("voices", recording=recording, number=number, seconds=0.0)
    db.executemany("UPDATE turns SET voice = ?, confidence = 1 WHERE id = ?", [(new, turn) for turn in turns])
    db.execute("INSERT OR IGNORE INTO rejections VALUES (?, ?)", (voice, target))  # The user kept the rest apart.
    spans, erased = {v: db.rows("SELECT start, end FROM turns WHERE voice = ?", v) for v in (voice, new)}, []
    old = Sample.load(db, voice)
    if old and duration(without(old.spans, spans[new])) < duration(old.spans):
        erased = people.unenrol_sample(db, voice)
        db.execute("DELETE FROM samples WHERE voice = ?", (voice,))
        if rest := old.keeping(without(old.spans, spans[new])):
            rest.store(db, voice)
            if erased and people.says_enough(db, voice):
                people.enrol_sample(db, voice)
        sample = sample or old.keeping(spans[new])
    if sample and not Sample.load(db, new):
        sample.store(db, new)
    band = Band(db.value("SELECT band FROM embeddings WHERE voice = ?", voice) or 0)
    for changed, own in spans.items():
        db.execute("UPDATE voices SET seconds = ? WHERE id = ? AND number NOT NULL", (duration(own), changed))
        _embed_from_turns(db, changed, band)
    return new, erased


def _embed_from_turns(db: Database, voice: int, band: Band) -> None:
    """Make a voice's embedding anew from those of its turns. If they have none, `catch_up` makes it of the sample."""
    rows = db.rows("SELECT end - start, vector FROM turns WHERE voice = ? AND vector NOT NULL", voice)
    if not rows:
        db.execute("DELETE FROM embeddings WHERE voice = ?1 AND ?1 IN (SELECT voice FROM samples)", (voice,))
        return
    seconds = np.array([row[0] for row in rows])
    vector = unit(seconds @ embeddings.unpack([row[1] for row in rows]))
    model = store.setting(db, embeddings.MODEL)
    embeddings.put(db, "voice", voice, model, VoiceEmbedding(vector, min(seconds.sum(), ENOUGH), band))
