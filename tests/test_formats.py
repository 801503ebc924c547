"""Gallery and background files: old, newer, foreign and damaged ones, and export."""

import csv
import os
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from earmark import EarmarkError, Gallery, GalleryError, ModelError, NoSpeechError, Recording
from earmark.arrays import pack, unpack
from earmark.audio import Sound, encode_flac, read
from earmark.data import BACKGROUND
from earmark.features import FRONT_END
from earmark.gallery.catalogue import audio_digest
from earmark.gallery.database import Database

ROUNDS = int(os.environ.get("EARMARK_FUZZ", 40))


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def best(gallery, demo, voice="John"):
    return gallery.identify(demo / f"test/{voice}.opus", closed_set=True).speaker


@pytest.fixture
def first_format(tmp_path):
    return Path(shutil.copy(Path(__file__).parent / "fixtures/gallery-v1.sqlite", tmp_path))


def test_a_gallery_of_format_1_opens(first_format, demo, tmp_path):
    gallery = Gallery(first_format, jobs=1)
    assert gallery.method == "builtin"
    assert [(s.speaker, s.recordings) for s in gallery.speakers()] == [("Cori", 2), ("约翰", 1)]
    assert [best(gallery, demo, voice) for voice in ("Cori", "John")] == ["Cori", "约翰"]
    assert gallery.enroll_all(gallery.export(tmp_path / "out")).repeats == 3
    assert gallery.enroll("LJ", demo / "enroll/LJ").added == 3
    gallery.remove("Cori")
    assert best(gallery, demo, "LJ") == "LJ"


def test_format_1_is_read_as_it_is_and_migrated_by_its_first_change(first_format, tmp_path):
    sql(first_format, "INSERT INTO pooled VALUES ('secret', CAST('made from a voice' AS BLOB))")
    before, audio = first_format.read_bytes(), sql(first_format, "SELECT * FROM audio")
    gallery = Gallery(first_format, jobs=1)
    stored = gallery.recordings("Cori")
    assert [(each.start, each.end, each.added) for each in stored] == [(None, None, None)] * 2
    assert gallery.archive.search() == gallery.archive.recordings() == gallery.archive.people() == []
    gallery.backup(tmp_path / "copy.db")
    assert Gallery(tmp_path / "copy.db").recordings("Cori") == stored
    with pytest.raises(GalleryError, match="enrolled already"):
        gallery.rename("约翰", "Cori")
    assert first_format.read_bytes() == before
    gallery.rename("约翰", "John")
    assert sql(first_format, "PRAGMA user_version") == [(2,)]
    assert (gallery.recordings("Cori"), sql(first_format, "SELECT * FROM audio")) == (stored, audio)
    assert b"made from a voice" not in first_format.read_bytes()


@pytest.fixture
def second_format(tmp_path):
    return Path(shutil.copy(Path(__file__).parent / "fixtures/gallery-v2.sqlite", tmp_path))


def test_a_gallery_of_format_2_opens(second_format, enrolled_file, demo):
    query = "SELECT sql FROM sqlite_master ORDER BY name"
    assert sql(second_format, query) == sql(enrolled_file, query)
    gallery = Gallery(second_format, jobs=1)
    assert [(p.speaker, p.provisional) for p in gallery.archive.people()] == [("Speaker 1", True), ("约翰", False)]
    assert [(t.speaker, t.text) for t in gallery.archive.search()] == [("Speaker 1", "Hello."), ("约翰", "你好。")]
    assert read(gallery.archive.audio(1)).seconds == pytest.approx(gallery.archive.recordings()[0].seconds, abs=0.02)
    assert [best(gallery, demo, voice) for voice in ("Cori", "John")] == ["Speaker 1", "约翰"]
    assert [p.speaker for p in gallery.discover(demo / "enroll/Cori/3.opus").people] == ["Speaker 1"]
    gallery.remove("Speaker 1")
    assert [turn.text for turn in gallery.archive.search()] == ["你好。"]


def test_a_damaged_archive_gives_an_answer_or_a_clear_error(second_format, cli):
    data, statuses = second_format.read_bytes(), set()
    places = [
        n
        for page in range(4096, len(data), 4096)
        if data[page] in (10, 13)
        for n in range(page + 3500, page + 4096)
        if data[n]
    ]
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        second_format.write_bytes(damaged(data, rng, places))
        changes = ["remove", "Speaker 1"], ["drop", 1], ["move", "Ann", "--turn", 1]
        for name, *rest in ["search", "--json"], ["search", "--talk-time"], ["archive", "--json"], rng.choice(changes):
            run = cli(name, second_format, *rest)
            statuses.add(run.status)
            assert run.status == 0 or "error: " in run.err, seed
    assert {0, 1} <= statuses


def test_a_migrated_gallery_has_the_layout_of_a_new_one(first_format, enrolled_file):
    Gallery(first_format).rename("Cori", "C")
    for query in "PRAGMA application_id", "PRAGMA user_version", "SELECT sql FROM sqlite_master ORDER BY name":
        assert sql(enrolled_file, query) == sql(first_format, query)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 3"), "newer earmark"),
        (lambda path: sql(path, "PRAGMA application_id = 0"), "not an earmark gallery"),
        (lambda path: path.write_text("path,speaker\n" * 99), "not an earmark gallery"),
        (lambda path: path.write_text("\n"), "not an earmark gallery"),  # SQLite takes one byte for none
        (lambda path: os.truncate(path, 50_000), "damaged"),
    ],
)
def test_what_is_no_usable_gallery_is_left_alone(first_format, demo, cli, spoil, message):
    spoil(first_format)
    before, clip = first_format.read_bytes(), demo / "test/John.opus"
    for name, *rest in ["enroll", clip, "--speaker", "A"], ["identify", clip], ["list"], ["train"], ["remove", "Cori"]:
        run = cli(name, first_format, *rest)
        assert run.status == 1
        assert message in run.err
        assert first_format.name in run.err
    assert first_format.read_bytes() == before
    assert list(first_format.parent.iterdir()) == [first_format]


def test_a_pipe_or_a_folder_is_no_gallery(tmp_path):
    os.mkfifo(tmp_path / "pipe", 0o644)
    before = (tmp_path / "pipe").stat().st_mode
    for path in tmp_path, tmp_path / "pipe":
        with pytest.raises(GalleryError, match="not a file"):
            Gallery(path, "builtin")
    assert (tmp_path / "pipe").stat().st_mode == before


def smash_page(table):
    def smash(path):
        ((page,),) = sql(path, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
        with path.open("r+b") as file:
            file.seek((page - 1) * 4096)
            file.write(b"\xff" * 4096)

    return smash


@pytest.mark.parametrize(
    "spoil",
    [
        "UPDATE cache SET data = zeroblob(length(data)) WHERE key LIKE 'model/%'",
        "DELETE FROM cache WHERE key = 'model/1'",
        "DELETE FROM cache WHERE key = 'stamps'",
        "UPDATE cache SET data = 7 WHERE key = 'adaptation'",
        smash_page("cache"),
        smash_page("sqlite_autoindex_cache_1"),
    ],
)
def test_train_mends_a_damaged_cache(first_format, demo, spoil, monkeypatch):
    opened = Database.__init__

    def as_apple_builds_it(db, path):
        opened(db, path)
        db.set_authorizer(lambda _, name, *rest: sqlite3.SQLITE_DENY if name == "writable_schema" else 0)

    monkeypatch.setattr(Database, "__init__", as_apple_builds_it)
    expected = Gallery(first_format, jobs=1).identify(demo / "test/John.opus")
    spoil(first_format) if callable(spoil) else sql(first_format, spoil)
    gallery = Gallery(first_format, jobs=1)
    with pytest.raises(GalleryError, match=r"damaged.*earmark train"):
        best(gallery, demo)
    gallery.train()
    assert gallery.identify(demo / "test/John.opus") == expected
    assert sql(first_format, "PRAGMA integrity_check") == [("ok",)]


def test_train_mends_a_damaged_method(first_format, demo, cli):
    sql(first_format, "UPDATE settings SET value = '{' WHERE key = 'recipe'")
    assert "train --method" in cli("identify", first_format, demo / "test").err
    assert cli("train", first_format, "--method", "builtin").status == 0
    assert best(Gallery(first_format), demo) == "约翰"


def test_damaged_audio_is_named_and_the_rest_is_saved(first_format, demo, tmp_path):
    sql(first_format, "UPDATE audio SET flac = substr(flac, 1, length(flac) * 4 / 5) WHERE recording = 2")
    gallery = Gallery(first_format, jobs=1)
    with pytest.raises(GalleryError, match=r"recording 2 of Cori .* --recording 2"):
        gallery.train()
    with pytest.raises(GalleryError, match="all but these damaged recordings: 2 of Cori"):
        gallery.export(tmp_path / "out")
    assert Gallery(tmp_path / "saved.db", "builtin").enroll_all(tmp_path / "out/enroll.csv").added == 2
    gallery.remove("Cori", 2)
    assert best(gallery, demo, "Cori") == "Cori"


def damaged(data, rng, places):
    """Cut short, or with a run of bytes or a few bits changed near one of `places`."""
    data, at = bytearray(data), rng.choice(places)
    match rng.randrange(8):
        case 0:
            del data[rng.randrange(1, len(data)) :]
        case 1:
            size = min(rng.choice([8, 512, 4096]), len(data) - at)
            data[at : at + size] = rng.choice([bytes(size), rng.randbytes(size)])
        case _:
            for _ in range(rng.choice([1, 1, 4])):
                data[min(at + rng.randrange(16), len(data) - 1)] ^= 1 << rng.randrange(8)
    return data


def test_a_damaged_gallery_gives_the_right_answer_or_a_clear_error(first_format, demo, cli, tmp_path):
    clip = demo / "test/John.opus"
    (expected,) = cli("identify", first_format, clip, "--json").rows
    data, outcomes = first_format.read_bytes(), Counter()
    # Most of the file is audio; what holds it together is in the b-tree pages, and at the start of the others.
    trees = [n for n in range(0, len(data), 4096) if data[n] in (2, 5, 10, 13) or not n]
    places = [
        [n for page in trees for n in range(page, page + 24)],
        [n for page in trees if data[page : page + 4096].count(0) > 2000 for n in range(page, page + 4096) if data[n]],
        range(0, len(data), 4096),
        range(len(data)),
    ]
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        first_format.write_bytes(damaged(data, rng, rng.choice(places)))
        others = ["check"], ["train"], ["remove", "Cori"], ["merge", "Cori", "约翰"], ["list", "Cori", "--json"]
        others += ["enroll", clip, "--speaker", "Cori"], ["export", tmp_path / str(seed)], ["rename", "Cori", "C"]
        for name, *rest in ["list", "--json"], ["identify", clip, "--json"], rng.choice(others):
            run = cli(name, first_format, *rest)
            outcomes[run.status] += 1
            assert run.status == 0 or "error: " in run.err, seed
            if name == "identify" and run.status == 0:
                assert run.rows[0]["candidates"][0]["score"] == expected["candidates"][0]["score"], seed
    assert min(outcomes[0], outcomes[1]) > ROUNDS / 10


def test_a_damaged_background_gives_the_right_answer_or_a_clear_error(tmp_path, demo):
    data, file, clip = BACKGROUND.read_bytes(), tmp_path / "own.npz", Recording(demo / "test/John.opus", end=2)

    def answer(path):
        gallery = Gallery(path, "builtin", background=file)
        gallery.enroll("John", clip)
        return gallery.identify(clip)

    file.write_bytes(data)
    expected, refusals = answer(tmp_path / "whole.db"), []
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        file.write_bytes(damaged(data, rng, rng.choice([range(len(data)), range(data.index(b"PK\1\2"), len(data))])))
        try:
            assert answer(tmp_path / "own.db") == expected, seed
        except EarmarkError as error:
            refusals.append(str(error))
        (tmp_path / "own.db").unlink(missing_ok=True)
    assert len(refusals) > ROUNDS / 3
    assert all("background" in refusal for refusal in refusals)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays | {"version": np.array(99)}, "newer"),
        (lambda arrays: {"x": np.zeros(3)}, "no background"),
        (lambda arrays: {k: v for k, v in arrays.items() if not k.endswith("builtin.weights.gmm")}, "background"),
        (lambda arrays: arrays | {"wide.isv.basis": arrays["wide.isv.basis"][:5]}, "background"),
        (lambda arrays: arrays | {"narrow.ubm.means": arrays["narrow.ubm.means"] * np.nan}, "background"),
    ],
)
def test_an_unsuitable_background_is_refused_before_anything_is_stored(gallery, tmp_path, change, message):
    file, before = tmp_path / "own.npz", gallery.path.read_bytes()
    file.write_bytes(pack(change(unpack(BACKGROUND.read_bytes()))))
    with pytest.raises(ModelError, match=message):
        Gallery(tmp_path / "new.db", "builtin", background=file)
    with pytest.raises(ModelError, match=message):
        gallery.train(background=file)
    assert not (tmp_path / "new.db").exists()
    assert gallery.path.read_bytes() == before


def test_export_gives_back_the_same_people_audio_and_labels(tmp_path, demo, cli):
    names = ["=1+1", "'=1+1", "a/b", "a\\b", "A/B", "..", "CON", "张" * 200, '-"x", y;', "007", "path"]
    sound, labels = read(demo / "enroll/John/1.opus"), {"session": "@home", "group": "g", "text": "=two\nlines"}
    clips = [(np.rint(sound.samples[n * 800 :][:24000] * 20000).astype(np.int16), 16000) for n in range(len(names))]
    first, second = Gallery(tmp_path / "first.db", "builtin"), Gallery(tmp_path / "second.db", "builtin")
    first.enroll_all([Recording(clip, name, **labels) for clip, name in zip(clips, names, strict=True)])
    out = tmp_path / "a" / "out"
    assert cli("export", first.path, out).status == 0
    assert {path.stat().st_mode & 0o77 for path in [out, *out.iterdir()]} == {0}
    for path, (samples, _) in zip(sorted(out.glob("*.flac")), clips, strict=True):
        np.testing.assert_array_equal(read(path).samples * 32768, samples)
    with (out / "enroll.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell.startswith(("=", "+", "-", "@")) for row in csv.reader(file) for cell in row)
    second.enroll_all(out / "enroll.csv")
    query = "SELECT name, digest, session, copies, text FROM recordings JOIN speakers ON speaker = speakers.id"
    assert sql(second.path, query) == sql(first.path, query)
    assert {speaker.speaker for speaker in second.speakers()} == set(names)


def test_export_overwrites_nothing(gallery, tmp_path):
    (tmp_path / "enroll.csv").write_text("mine")
    for taken in tmp_path, tmp_path / "enroll.csv":
        with pytest.raises(GalleryError, match="folder"):
            gallery.export(taken)
    assert (tmp_path / "enroll.csv").read_text() == "mine"
    assert not list(tmp_path.glob("*.flac"))


@pytest.mark.parametrize("method", ["builtin", "hmm"])
def test_a_gallery_opens_although_an_earlier_vad_took_a_tune_for_speech(first_format, demo, method):
    time = np.arange(5 * 16000) / 16000
    tune = Sound((0.3 * np.sin(2 * np.pi * 440 * time) * (time % 0.5 < 0.3) + 1e-3 * np.sin(time**3 * 9e3)), 16000)
    flac = encode_flac([tune])
    with pytest.raises(NoSpeechError):
        list(FRONT_END.clips([tune]))
    with closing(sqlite3.connect(first_format)) as db, db:
        db.execute("UPDATE audio SET flac = ? WHERE recording = 2", (flac,))
        db.execute("UPDATE recordings SET digest = ? WHERE id = 2", (audio_digest(Recording(flac)),))
    gallery = Gallery(first_format, jobs=1)
    gallery.train(method)
    assert [(s.speaker, s.recordings) for s in gallery.speakers()] == [("Cori", 2), ("约翰", 1)]
    assert best(gallery, demo) == "约翰"
