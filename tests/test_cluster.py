"""Against a real scheduler and two worker processes on loopback."""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from threadpoolctl import threadpool_info

from earmark import ClusterError, Gallery
from earmark.arrays import unpack
from earmark.cluster import ClusterPool
from earmark.corpus import Recording
from earmark.diarization import Diarizer
from earmark.errors import UsageError
from earmark.gallery.cache import Cache
from earmark.gallery.store import GalleryFile
from earmark.gaussian import em
from earmark.parallel import Pool


class Cluster(ExitStack):
    """Its processes work in a folder of their own, where the tests' relative paths mean nothing."""

    def __init__(self, folder):
        super().__init__()
        self.folder, contact = folder, folder / "scheduler.json"
        self.scheduler = self.dask(
            "scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", contact
        )
        self.client = self.enter_context(Client(scheduler_file=contact, set_as_default=False, timeout=60))
        self.address = self.client.scheduler.address

    def dask(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "PYTHONPATH": str(Path(__file__).parent)}
        process = self.enter_context(subprocess.Popen(command, cwd=self.folder, env=environment))
        self.callback(process.kill)
        return process

    def have_two_workers(self):
        for _ in range(2 - len(self.client.nthreads())):
            self.dask("worker", self.address, "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0")
        self.client.wait_for_workers(2, timeout=60)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def cluster(running):
    running.have_two_workers()
    return running


@pytest.fixture
def pool(cluster):
    with ClusterPool(cluster.address, timeout=60) as pool:
        yield pool


@pytest.fixture
def here(demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def earmark(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "earmark", *arguments], capture_output=True, **options)


def pid(_):
    time.sleep(0.02)
    return os.getpid()


def shard(seed):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(3000, 5)) + 3 * rng.integers(2, size=(3000, 5))).astype(np.float32)


class Traveller:
    """Leaves a line in `log` whenever it is unpickled."""

    def __init__(self, log):
        self.log, self.ballast = str(log), np.zeros(1_000_000)

    def __setstate__(self, state):
        vars(self).update(state)
        with Path(self.log).open("a") as log:
            print(os.getpid(), file=log)


def killing(stage, after):
    """A progress watcher that kills one of `victims` some way into a stage."""

    def watch(results, total, name):
        for n, result in enumerate(results):
            if name == stage and n == after:
                os.kill(watch.victims.pop(), signal.SIGKILL)
            yield result

    return watch


def test_small_items_are_batched_and_come_back_in_order(pool, cluster):
    before = len(cluster.client.get_task_stream())
    assert list(pool.map(lambda n: n * n, range(3000))) == [n * n for n in range(3000)]
    assert len(cluster.client.get_task_stream()) - before < 300
    assert list(pool.map(abs, [])) == list(pool.map(abs, pool.keep(abs, []))) == []


def test_both_workers_work_and_each_unpacks_the_function_once(pool, tmp_path):
    function = partial(lambda _, n: pid(n), Traveller(tmp_path / "log"))
    workers = set(pool.map(function, range(40)))
    assert len(workers) == 2
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == sorted(workers)


def test_work_runs_only_a_little_ahead_of_the_reader(pool, tmp_path):
    results = pool.map(Path.touch, [tmp_path / str(n) for n in range(2000)])
    next(results)
    list(pool.map(pid, range(10)))
    assert len(list(tmp_path.iterdir())) <= 8


def test_kept_results_never_travel(pool, tmp_path):
    kept = pool.keep(Traveller, [tmp_path / "log"] * 8)
    for _ in range(3):
        assert list(pool.map(lambda traveller: len(traveller.ballast), kept)) == [1_000_000] * 8
    assert not (tmp_path / "log").exists()
    assert pool.keep(abs, range(-20, 0))[-3:] == [3, 2, 1]


def test_blas_has_one_thread_on_workers(pool):
    def threads(_):
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    assert list(pool.map(threads, range(4))) == [{1}] * 4


def test_an_error_on_a_worker_is_raised_as_itself(pool):
    for run in pool.keep, pool.map:
        with pytest.raises(UsageError, match="not 0"):
            list(run(Pool, [1, 0]))


def test_em_gives_the_local_model_though_a_worker_is_killed(pool):
    expected = em.train([shard(seed) for seed in range(12)], 8)
    pool.progress = killing("EM", after=4)
    pool.progress.victims = list(set(pool.map(pid, range(8))))
    found = em.train(pool.keep(shard, range(12)), 8, pool, stage="EM")
    assert len(pool.progress.victims) == 1
    for name, array in expected.arrays().items():
        np.testing.assert_allclose(found.arrays()[name], array, rtol=1e-5, atol=1e-6)


def stored(path):
    with GalleryFile(path).reading() as db:
        paths = db.execute("SELECT path, digest FROM recordings ORDER BY id").fetchall()
        return paths, unpack(Cache(db)["classifier"])


def test_a_gallery_has_the_local_models_and_names_though_a_worker_is_killed(pool, here):
    pool.progress = killing("Enrolling", after=1)
    pool.progress.victims = list(set(pool.map(pid, range(8))))
    local, remote = (Gallery(name, "dsw", components=8, classes=2, pool=p) for name, p in [("a", Pool(1)), ("b", pool)])
    assert remote.enroll_all("enroll") == local.enroll_all("enroll")
    assert len(pool.progress.victims) == 1
    (paths, expected), (remote_paths, found) = stored("a"), stored("b")
    assert remote_paths == paths
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, rtol=1e-4, atol=1e-5)
    assert names(remote.identify_all("test")) == names(local.identify_all("test"))


def names(results):
    return [(r.path, r.error) if not r else (r.path, r.speaker, [c.speaker for c in r.candidates]) for r in results]


def test_every_kind_of_source_reaches_the_workers(pool, here):
    Gallery("voices.db", "builtin", pool=pool).enroll_all("enroll")
    john = Recording("./test/John.opus")
    sound = john.read()
    with Path("test/Cori.opus").open("rb") as file:
        sources = [john.source, file, (sound.samples, sound.rate), replace(john, start=1), "gone.wav", io.BytesIO(b"x")]
        found = names(Gallery("voices.db", pool=pool).identify_all(sources, closed_set=True))
        assert found == names(Gallery("voices.db", jobs=1).identify_all(sources, closed_set=True))
    assert [row[:2] for row in found[:3]] == [("./test/John.opus", "John"), ("<stream>", "Cori"), ("<array>", "John")]


def test_discover_stores_what_it_does_locally(cluster, here, cli, monkeypatch):
    sources = "enroll/John/1.opus", "enroll/Cori/1.opus", "test/John.opus", "gone.wav"
    local = cli("discover", "local.db", *sources, "--method", "builtin", "--jobs", "1", "--json")
    monkeypatch.setattr(Diarizer, "analyse", lambda *_: pytest.fail("a recording was analysed here"))
    remote = cli("discover", "remote.db", *sources, "--method", "builtin", "--cluster", cluster.address, "--json")
    assert (remote.status, remote.rows) == (1, local.rows)
    turns = Gallery("remote.db").archive.search()
    assert {turn.path for turn in turns} == set(sources[:3])
    assert turns == Gallery("local.db").archive.search()
    assert Gallery("remote.db").archive.audio(1) == Path(sources[0]).absolute()


def test_the_command_line_with_a_relative_model_and_standard_input(cluster, here, model, monkeypatch):
    Path("model.onnx").symlink_to(model.absolute())
    options = "--cluster", cluster.address, "--model", "model.onnx"
    monkeypatch.delenv("EARMARK_MODEL")
    assert earmark("enroll", "voices.db", "enroll", "--method", "fusion", *options).returncode == 0
    john = Path("test/John.opus").read_bytes()
    done = earmark("identify", "voices.db", "-", "test/LJ.opus", "--closed-set", "--json", *options, input=john)
    rows = map(json.loads, done.stdout.splitlines())
    assert [(row["path"], row["speaker"]) for row in rows] == [("-", "John"), ("test/LJ.opus", "LJ")]
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_unreachable_scheduler_is_one_clear_line(here):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        done = earmark("enroll", "voices.db", "enroll", "--cluster", address, text=True, timeout=60)
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: {address}: no Dask scheduler answers")
    assert done.stderr.count("\n") == 1
    assert not Path("voices.db").exists()


def test_a_scheduler_without_workers_and_one_that_is_lost(tmp_path):
    with Cluster(tmp_path) as cluster:
        with pytest.raises(ClusterError, match="has no workers"):
            ClusterPool(cluster.address, timeout=2)
        cluster.have_two_workers()
        cluster.client.close()
        with ClusterPool(cluster.address, timeout=2) as pool:
            results = pool.map(pid, range(10_000))
            next(results)
            cluster.scheduler.kill()
            with pytest.raises(ClusterError, match="scheduler was lost"):
                list(results)


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['distributed'] = None; from earmark.cli import main; main()"
    command = [sys.executable, "-c", script, "identify", "voices.db", "call.wav", "--cluster", "127.0.0.1:0"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("error: a cluster needs Dask")


def test_evaluate_and_align_print_what_they_do_locally(cluster, here, cli):
    evaluate = "evaluate", "enroll", "enroll", "--method", "builtin", "--method", "gmm", "--components", "4", "--json"
    for command in evaluate, ("align", "test", "--out", "grids"):
        local, remote = cli(*command, "--jobs", "1"), cli(*command, "--cluster", cluster.address)
        assert (remote.status, remote.out) == (0, local.out)
