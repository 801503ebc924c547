"""Nothing acknowledged is lost, and nothing removed is left, whatever goes wrong around a gallery."""

import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import PureWindowsPath

import pytest
from faults import FIRST_FORMAT, STATES, Bench, Command

from earmark import Gallery, GalleryError, NotEnrolledError
from earmark.gallery import store
from earmark.gallery.database import address, connect, seal
from earmark.parallel import Pool
from earmark.recognition.trainer import Trainer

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
    bench.strike_until(kind, 2 if kind in ("train", "serve", "discover") else 3, seed=0)


@pytest.mark.parametrize("kind", ["enroll", "remove"])
def test_ctrl_c_leaves_all_of_a_change_or_none(bench, kind):
    bench.strike_until(kind, 2, seed=1, blow=signal.SIGINT)


def test_an_error_that_is_still_held_keeps_no_lock(gallery):
    def fail():
        with store.GalleryFile(gallery.path).writing() as db:
            rows = db.execute("SELECT * FROM speakers")
            raise KeyError(next(rows))

    with pytest.raises(KeyError) as held:
        fail()
    with closing(sqlite3.connect(gallery.path, timeout=0)) as other:
        other.execute("BEGIN EXCLUSIVE")
    assert held.value.args == ((1, "Cori", None, None),)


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


@pytest.mark.parametrize("state", ["ready", "stale", "format 1", "discovered"])
def test_a_read_only_gallery_identifies_and_lists(gallery, demo, state):
    powerless = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if powerless and (not shutil.which("setpriv") or subprocess.run([*powerless, "true"]).returncode):
        pytest.skip("root ignores permissions, and setpriv cannot change that here")
    if state == "format 1":
        shutil.copy(FIRST_FORMAT, gallery.path)
        sql(gallery.path, "UPDATE speakers SET name = 'John' WHERE name = '约翰'")
    elif state == "discovered":
        gallery.remove("John")
        gallery.discover(demo / "enroll/John/1.opus")
        gallery.rename("Speaker 1", "John")
    elif state == "stale":
        sql(gallery.path, "UPDATE cache SET data = ? WHERE key = 'fingerprint'", seal(b"older"))
    before = gallery.path.read_bytes()
    gallery.path.chmod(0o400)
    script = """if True:
        import sys, earmark
        gallery = earmark.Gallery(sys.argv[1], jobs=1)
        print(gallery.identify(sys.argv[2]).candidates[0].speaker)
        assert gallery.recordings("John") and gallery.speakers() and gallery.archive.search("Cori") == []
        gallery.check()
        gallery.remove("Cori")"""
    arguments = [*powerless, sys.executable, "-c", script, gallery.path, demo / "test/John.opus"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.stdout == "John\n"
    assert "read-only, so nothing was changed" in done.stderr
    assert gallery.path.read_bytes() == before


def traces(path, name):
    """The name, and pieces from all over the speaker's audio and models."""
    owned = "IN (SELECT id FROM recordings WHERE speaker = (SELECT id FROM speakers WHERE name = ?1))"
    query = f"""SELECT flac FROM audio WHERE recording {owned} UNION ALL
        SELECT data FROM cache, recordings WHERE id {owned}
        AND key IN ('original/' || id, 'augmented/' || id, 'model/' || speaker)"""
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
    pooled = sql(gallery.path, "SELECT data FROM cache WHERE key = 'classifier'")
    gallery.remove(name)
    after = gallery.path.read_bytes()
    assert [secret for secret in secrets if secret in after] == []
    assert history != "trained" or pooled != sql(gallery.path, "SELECT data FROM cache WHERE key = 'classifier'")
    assert list(gallery.path.parent.iterdir()) == [gallery.path]


def test_erasing_also_clears_the_copies_that_sqlite_leaves_when_it_moves_rows(gallery):
    rng, file = random.Random(0), store.GalleryFile(gallery.path)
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
        patch.setattr(Trainer, "_refit", lambda *_: signal.default_int_handler(signal.SIGINT, None))
        with pytest.raises(KeyboardInterrupt) as kept_alive:  # as a notebook would, with its frames
            gallery.remove("LJ")
    assert gallery.path.read_bytes() == before
    gallery.remove("LJ")
    assert kept_alive
    with pytest.raises(NotEnrolledError):
        gallery.verify("LJ", demo / "test/LJ.opus")


def test_a_damaged_model_does_not_stop_a_removal(gallery, demo):
    sql(gallery.path, "UPDATE cache SET data = zeroblob(100) WHERE key LIKE 'original/%'")
    with pytest.raises(GalleryError, match="damaged"):
        gallery.check()
    gallery.remove("John", gallery.recordings("John")[0].id)
    assert counts(gallery) == EVERYONE | {"John": 2}
    assert gallery.identify(demo / "test/John.opus").candidates[0].speaker == "John"


@pytest.mark.parametrize("slow", ["export", "check", "enroll"])
def test_slow_work_holds_up_neither_a_writer_nor_a_reader(gallery, demo, tmp_path, slow):
    other, done = Gallery(gallery.path, jobs=1), []

    def interfere(results, total, stage):
        """In the middle of the slow work, another thread writes and then identifies."""
        for result in results:
            if stage in ("Exporting", "Checking", "Enrolling") and not done:
                threads.submit(other.remove, "LJ").result(timeout=30)
                done.append(threads.submit(other.identify, demo / "test/John.opus").result(timeout=30))
            yield result

    busy, threads = Gallery(gallery.path, pool=Pool(1, interfere)), ThreadPoolExecutor(1)
    if slow == "export":
        assert len(busy.export(tmp_path / "out").read_text("utf-8").splitlines()) == 1 + 6
    elif slow == "check":
        assert busy.check() == []
    else:
        assert busy.enroll("Sam", demo / "test/stranger.opus").added == 1
    assert done[0].speaker == "John"


def test_a_reader_goes_on_while_a_change_too_large_for_memory_is_prepared(gallery, demo, monkeypatch):
    monkeypatch.setattr(store, "connect", partial(with_pragma, "cache_size = 20", "cache_spill = 20"))
    refit, seen = Trainer._refit, []

    def look_then_refit(*arguments):
        with closing(sqlite3.connect(gallery.path, timeout=0)) as reader:
            seen.extend(reader.execute("SELECT count(*) FROM speakers"))
        refit(*arguments)

    monkeypatch.setattr(Trainer, "_refit", look_then_refit)
    gallery.enroll("Sam", [demo / "test/stranger.opus", demo / "test/John.opus"])
    gallery.train()
    assert seen == [(3,), (4,)]


@contextmanager
def with_pragma(first, second, path, name):
    with connect(path, name) as db:
        db.execute(f"PRAGMA {first}")
        db.execute(f"PRAGMA {second}")
        yield db


def test_a_windows_path_gets_an_address_that_sqlite_opens(gallery):
    # On POSIX, two leading slashes name the root, so this UNC path leads to the real file.
    unc = PureWindowsPath(f"/{gallery.path.as_posix()}")
    assert unc.drive.startswith("\\\\")
    with closing(sqlite3.connect(address(unc), uri=True)) as db:
        assert db.execute("SELECT count(*) FROM speakers").fetchone() == (3,)
    assert address(PureWindowsPath(r"C:\My voices\#1.db")) == "file:///C:/My%20voices/%231.db?mode=rw"


def test_commits_reach_the_drive_on_macos(gallery):
    with store.GalleryFile(gallery.path).writing() as db:
        assert db.value("PRAGMA fullfsync") == 1
