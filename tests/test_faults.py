"""Nothing acknowledged is lost, and nothing removed is left, whatever goes wrong around a gallery."""

import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest
from faults import STATES, Bench, Command

from earmark import Gallery, GalleryError, NotEnrolledError
from earmark.gallery import store
from earmark.gallery.cache import Cache

EVERYONE = {"Cori": 3, "John": 3, "LJ": 3}


def counts(gallery):
    return {speaker.speaker: speaker.recordings for speaker in gallery.speakers()}


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, parameters).fetchall()


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"))


@pytest.mark.parametrize("kind", STATES)
def test_a_kill_leaves_all_of_a_change_or_none(bench, kind):
    outcome = bench.strike(kind, 2 if kind in ("train", "serve") else 4, seed=0)
    assert outcome["change kept"] + outcome["change undone"] >= 2


@pytest.mark.parametrize("kind", ["enroll", "remove"])
def test_ctrl_c_leaves_all_of_a_change_or_none(bench, kind):
    bench.strike(kind, 3, seed=1, blow=signal.SIGINT)


def die_beyond(size):
    """The kernel ends the process in the middle of the write that passes `size`."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_gallery_whose_creation_was_cut_short_is_created_again(tmp_path, demo):
    path, clip = tmp_path / "new.db", demo / "test/John.opus"
    command = Command("enroll", path, clip, "--speaker", "A", "--method", "builtin", prepare=partial(die_beyond, 9000))
    assert command.wait() == -signal.SIGXFSZ
    assert path.stat().st_size > 0
    assert Gallery(path, "builtin").enroll("John", clip).added == 1


@pytest.mark.parametrize(
    ("arguments", "room"), [(["enroll", "CLIP", "--speaker", "Sam"], 1.02), (["train"], 0.2), (["remove", "LJ"], 0.2)]
)
def test_a_full_disk_changes_nothing(gallery, demo, arguments, room):
    before, size = gallery.path.read_bytes(), int(gallery.path.stat().st_size * room)
    name, *rest = [demo / "test/stranger.opus" if word == "CLIP" else word for word in arguments]
    command = Command(
        name, gallery.path, *rest, prepare=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size,) * 2)
    )
    assert command.wait() == 1
    assert "full, so nothing was changed" in command.err
    assert gallery.identify(demo / "test/John.opus").candidates[0].speaker == "John"
    assert gallery.path.read_bytes() == before


def test_ctrl_c_ends_the_wait_for_another_writer(gallery):
    with closing(sqlite3.connect(gallery.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        command = Command("remove", gallery.path, "LJ")
        command.until(lambda: "Waiting for another program" in command.err)
        os.kill(command.process.pid, signal.SIGINT)
        assert command.wait(20) == 130
        assert counts(gallery) == EVERYONE  # and a reader is not kept waiting


def test_two_writers_create_one_gallery_while_a_reader_looks_on(tmp_path, demo):
    path, seen = tmp_path / "new.db", []
    writers = [
        Command("enroll", path, demo / "enroll" / name, "--speaker", name, "--method", "builtin", "--jobs", 1)
        for name in ("Cori", "John")
    ]
    reader = Gallery(path, "builtin")
    while any(writer.process.is_alive() for writer in writers) or not seen or len(seen[-1]) < 2:
        assert not any(writer.process.exitcode for writer in writers)
        seen.append(counts(reader))
        for name in seen[-1]:
            assert reader.identify(demo / f"enroll/{name}/1.opus").candidates[0].speaker == name
        writers[0].process.join(0.05)
    assert [writer.wait() for writer in writers] == [0, 0]
    assert {count for state in seen for count in state.values()} == {3}
    assert list(map(len, seen)) == sorted(map(len, seen))


@pytest.mark.parametrize("stale", [False, True])
def test_a_read_only_gallery_identifies(gallery, demo, stale):
    powerless = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if powerless and (not shutil.which("setpriv") or subprocess.run([*powerless, "true"]).returncode):
        pytest.skip("root ignores permissions, and setpriv cannot change that here")
    if stale:
        sql(gallery.path, "UPDATE pooled SET value = 'older' WHERE key = 'fingerprint'")
    before = gallery.path.read_bytes()
    gallery.path.chmod(0o400)
    script = """if True:
        import sys, earmark
        gallery = earmark.Gallery(sys.argv[1], jobs=1)
        print(gallery.identify(sys.argv[2]).candidates[0].speaker)
        gallery.remove("LJ")"""
    arguments = [*powerless, sys.executable, "-c", script, gallery.path, demo / "test/John.opus"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.stdout == "John\n"
    assert "read-only, so nothing was changed" in done.stderr
    assert gallery.path.read_bytes() == before


def traces(path, name):
    """The name, and pieces from all over the speaker's audio and models."""
    owned = "IN (SELECT id FROM recordings WHERE speaker = (SELECT id FROM speakers WHERE name = ?1))"
    query = f"""SELECT flac FROM audio WHERE recording {owned} UNION ALL
        SELECT data FROM evidence WHERE recording {owned} UNION ALL
        SELECT data FROM profiles WHERE speaker = (SELECT id FROM speakers WHERE name = ?1)"""
    pieces = [blob[n : n + 32] for (blob,) in sql(path, query, name) for n in range(200, len(blob), 5000)]
    return {name.encode(), *(piece for piece in pieces if len(set(piece)) > 16)}


@pytest.mark.parametrize("history", ["none", "renamed", "merged", "trained"])
def test_nothing_of_a_removed_person_is_left(gallery, demo, history):
    name, secrets = "Wilhelmina", set()
    gallery.enroll(name, demo / "test/stranger.opus")
    secrets |= traces(gallery.path, name)
    if history == "renamed":
        gallery.rename(name, name := "Philippa Quince")
    elif history == "merged":
        gallery.rename("LJ", "Philippa Quince")
        gallery.merge(name, name := "Philippa Quince")
    elif history == "trained":
        gallery.train("ubm")
    secrets |= traces(gallery.path, name) | {b"stranger.opus"}
    before = gallery.path.read_bytes()
    assert sum(secret in before for secret in secrets) > 20
    pooled = sql(gallery.path, "SELECT value FROM pooled WHERE key = 'classifier'")
    gallery.remove(name)
    after = gallery.path.read_bytes()
    assert [secret for secret in secrets if secret in after] == []
    assert not pooled or pooled != sql(gallery.path, "SELECT value FROM pooled WHERE key = 'classifier'")
    assert list(gallery.path.parent.iterdir()) == [gallery.path]


def test_erasing_also_clears_the_copies_that_sqlite_leaves_when_it_moves_rows(gallery):
    rng, file = random.Random(0), store.Store(gallery.path)
    names = [f"{rng.getrandbits(48):012x}" + "x" * rng.randrange(20) for _ in range(20_000)]
    with file.writing() as db:
        db.executemany("INSERT INTO speakers (name) VALUES (?)", zip(names))
    gone = rng.sample(names, 10_000)
    with file.writing(erasing=True) as db:
        db.executemany("DELETE FROM speakers WHERE name = ?", zip(gone))
    data = gallery.path.read_bytes()
    assert not {name[:12].encode() for name in gone}.intersection(data[n : n + 12] for n in range(len(data)))


def test_with_no_room_to_rewrite_the_file_the_next_change_does_it(gallery, monkeypatch, caplog):
    def no_room(db):
        raise sqlite3.OperationalError("database or disk is full")

    size = gallery.path.stat().st_size
    with monkeypatch.context() as patch:
        patch.setattr(store, "_vacuum", no_room)
        gallery.remove("LJ")
    assert "may remain until the next change" in caplog.text
    assert counts(gallery) == {"Cori": 3, "John": 3}
    gallery.rename("John", "Jon")
    assert gallery.path.stat().st_size < 0.8 * size


def test_a_removal_that_fails_midway_leaves_the_models_as_they_were(gallery, demo, monkeypatch):
    before = gallery.path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(Cache, "refit", lambda self: signal.default_int_handler(signal.SIGINT, None))
        with pytest.raises(KeyboardInterrupt) as kept_alive:  # as a notebook would, with its frames
            gallery.remove("LJ")
    assert gallery.path.read_bytes() == before
    gallery.remove("LJ")
    assert kept_alive
    with pytest.raises(NotEnrolledError):
        gallery.verify("LJ", demo / "test/LJ.opus")


def test_a_damaged_model_does_not_stop_a_removal(gallery, demo):
    sql(gallery.path, "UPDATE evidence SET data = zeroblob(100)")
    with pytest.raises(GalleryError, match="damaged"):
        gallery.check()
    gallery.remove("John", gallery.recordings("John")[0].id)
    assert counts(gallery) == EVERYONE | {"John": 2}
    assert gallery.identify(demo / "test/John.opus").candidates[0].speaker == "John"
