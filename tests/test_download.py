"""Getting the neural models, from a stand-in hub and a stand-in second source on loopback."""

import hashlib
import json
import os
import shutil
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from faults import Command
from small_network import write_small_network

from earmark import Gallery, ModelError, neural
from earmark.neural import EMBEDDING_MODEL, SEGMENTATION_MODEL, download, fetch_models, model_file
from earmark.neural.cache import cache_folder

FILE, REPOSITORY, REVISION = EMBEDDING_MODEL.file, EMBEDDING_MODEL.repository, EMBEDDING_MODEL.revision


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.path, self.headers))
        if hub.mood == "silent":
            hub.over.wait()
            return
        if hub.mood == "slow" and len(hub.requests) == 1:
            time.sleep(1.5)
        moved = self.path == "/release"  # GitHub sends a release's files from another address.
        self.send_response(403 if hub.mood == "refusing" else 302 if moved else 200)
        if moved:
            self.send_header("Location", "/asset")
        self.send_header("Content-Length", 0 if moved else len(hub.body))
        self.send_header("ETag", '"model"')
        self.send_header("X-Repo-Commit", self.path.partition("/resolve/")[2][:40])
        self.send_header("X-Xet-Hash", "0" * 64)
        self.send_header("X-Xet-Refresh-Route", f"{hub.url}/xet")
        self.end_headers()

    def do_GET(self):
        hub = self.server
        self.do_HEAD()
        if self.path == "/release" or hub.mood in ("refusing", "silent"):
            return
        if hub.mood in ("cutting", "stalling"):
            self.wfile.write(hub.body[: len(hub.body) // 2])
            hub.halfway.set()
            if hub.mood == "stalling":
                hub.over.wait()
        else:
            self.wfile.write(hub.body[::-1] if hub.mood == "corrupting" else hub.body)

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    """A source that serves `body` at every path. `second` is the second source, if the test has one."""

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.mood, self.body, self.requests, self.home = "good", bytes(range(256)) * 99, [], home
        self.halfway, self.over = threading.Event(), threading.Event()
        self.url, self.second = f"http://127.0.0.1:{self.server_port}", None

    def command(self, *arguments, prepare=None, **settings):
        """A process of its own, as the hub's client reads its settings once."""
        environment = {"HF_ENDPOINT": self.url, "XDG_CACHE_HOME": str(self.home), "HF_TOKEN": "private"}
        environment |= {"HF_HUB_OFFLINE": "0", "HF_HUB_ETAG_TIMEOUT": "1", "HF_HUB_DISABLE_XET": "0"}
        served = {"sha256": hashlib.sha256(self.body).hexdigest(), "size": len(self.body)}
        served["second_source"] = self.second and f"{self.second.url}/release"
        return Command(*arguments, prepare=partial(prepare or pin, served), **environment | settings)

    def download(self, *steps, **settings):
        """The exit status of a process that takes `steps` and then requires the model, and its standard error."""
        command = self.command(prepare=partial(only_download, steps=steps), **settings)
        return command.wait(20), command.err

    @property
    def cached(self):
        return [path.name for path in self.home.rglob("*") if path.suffix in (".onnx", ".incomplete")]


def pin(served):
    time.sleep = lambda seconds: None  # The client would wait between its retries.
    for module in neural, model_file, neural.fetching:
        module.EMBEDDING_MODEL = replace(EMBEDDING_MODEL, **served)
        module.SEGMENTATION_MODEL = replace(SEGMENTATION_MODEL, **served)


def only_download(served, steps=()):
    pin(served)
    for step in steps:
        step()
    try:
        model_file.require_model()
    except ModelError as error:
        print(error, file=sys.stderr)
        raise SystemExit(1) from None
    raise SystemExit(0)


def name_no_mirror():
    """Leave the hub's client with the stand-in's address, as if that were the real hub's."""
    from huggingface_hub import constants

    assert os.environ.pop("HF_ENDPOINT") == constants.ENDPOINT


def be_a_terminal():
    sys.stderr.isatty = lambda: True


def wait_one_second_at_most():
    download.LONGEST_WAIT = 1


@contextmanager
def serving(home):
    with Hub(home) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.over.set()
        hub.shutdown()


@pytest.fixture
def hub(tmp_path):
    with serving(tmp_path / "cache") as hub:
        yield hub


@pytest.fixture
def second(hub):
    with serving(hub.home) as hub.second:
        hub.mood = "refusing"
        yield hub.second


@pytest.fixture
def john(demo):
    return demo / "enroll/John/1.opus", "--speaker", "John"


def test_the_pinned_file_is_downloaded_once_anonymously_and_without_xet(hub):
    assert hub.download(AI_AGENT="tool", HF_HUB_DISABLE_TELEMETRY="0") == (0, "")
    assert next(hub.home.rglob(FILE)).read_bytes() == hub.body
    assert hub.cached == [FILE]
    assert {path for path, _ in hub.requests} == {f"/{REPOSITORY}/resolve/{REVISION}/{FILE}"}
    assert not any("Authorization" in headers or "agent/" in headers["User-Agent"] for _, headers in hub.requests)
    hub.requests.clear()
    assert hub.download() == (0, "")
    assert not hub.requests


def test_a_download_leaves_the_clients_settings_as_they_were():
    from huggingface_hub import constants

    before = dict(vars(constants))
    with pytest.raises(ModelError, match="EARMARK_SEGMENTATION_MODEL"):
        SEGMENTATION_MODEL.require()
    assert vars(constants) == before


def test_a_model_where_version_0_1_left_it_is_found(hub):
    (hub.home / "earmark").mkdir(parents=True)
    (hub.home / "earmark" / FILE).write_bytes(hub.body)
    assert hub.download() == (0, "")
    assert not hub.requests


def test_a_file_that_a_power_cut_emptied_is_downloaded_again(hub):
    hub.download()
    next(hub.home.rglob(FILE)).write_bytes(b"")
    assert hub.download() == (0, "")
    assert next(hub.home.rglob(FILE)).read_bytes() == hub.body


def test_processes_that_download_at_once_both_succeed(hub):
    commands = [hub.command(prepare=only_download, HF_HUB_ETAG_TIMEOUT="10") for _ in range(2)]
    assert [command.wait() for command in commands] == [0, 0]
    assert hub.cached == [FILE]


def test_a_slow_hub_gets_the_time_that_its_clients_setting_allows(hub):
    hub.mood = "slow"
    assert hub.download(HF_HUB_ETAG_TIMEOUT="1")[0] == 1
    hub.requests.clear()
    assert hub.download(HF_HUB_ETAG_TIMEOUT="10")[0] == 0


def test_no_setting_makes_an_offline_user_wait_for_ever(hub):
    hub.mood = "silent"
    status, message = hub.download(wait_one_second_at_most, HF_HUB_ETAG_TIMEOUT="1000000")
    assert (status, "timed out" in message) == (1, True)


@pytest.mark.parametrize("hub_mood", ["good", "refusing"])
def test_a_terminal_sees_the_progress_of_either_source(hub, second, hub_mood):
    hub.mood = hub_mood
    status, shown = hub.download(name_no_mirror, be_a_terminal)
    assert (status, "100%" in shown) == (0, True)
    assert bool(second.requests) == (hub_mood == "refusing")


@pytest.mark.parametrize("hub_mood", ["refusing", "corrupting"])
def test_the_second_source_serves_when_the_hub_fails(hub, second, hub_mood):
    hub.mood = hub_mood
    assert hub.download(name_no_mirror) == (0, "")
    assert hub.cached == [FILE]
    assert next(hub.home.rglob(FILE)).read_bytes() == hub.body
    assert [path for path, headers in second.requests if "Authorization" not in headers] == ["/release", "/asset"]


@pytest.mark.parametrize(("mood", "cause"), [("corrupting", "checksum"), ("silent", "timed")])
def test_when_both_sources_fail_both_causes_are_given(hub, second, mood, cause):
    second.mood = mood
    status, message = hub.download(name_no_mirror)
    assert (status, "403" in message, cause in message) == (1, True, True)
    assert hub.cached == []


def test_the_second_source_is_not_asked_offline_or_with_a_mirror(hub, second):
    assert hub.download()[0] == 1
    assert hub.download(name_no_mirror, HF_HUB_OFFLINE="1")[0] == 1
    assert not second.requests


def test_models_fetches_lists_and_mends_both_models(hub, tmp_path):
    hub.body = write_small_network(tmp_path / "small.onnx").read_bytes()
    for damaged in False, True:
        command = hub.command("models", "--json")
        assert command.wait() == 0
        rows = [json.loads(line) for line in command.out.splitlines()]
        assert [(row["role"], row["name"], row["bytes"]) for row in rows] == [
            ("neural", "CAM++", len(hub.body)),
            ("segmentation", "pyannote segmentation-3.0", len(hub.body)),
        ]
        assert command.err.count("Downloading") == (1 if damaged else 2)
        assert [path.read_bytes() for path in hub.home.rglob("*.onnx")] == [hub.body] * 2
        next(hub.home.rglob(FILE)).write_bytes(hub.body[::-1])


def test_models_lists_what_it_has_and_fails_for_the_rest(cli, segmentation):
    run = cli("models")
    assert run.status == 1
    assert "EARMARK_MODEL" in run.err
    assert run.out.splitlines()[1].split("\t") == [
        "segmentation",
        SEGMENTATION_MODEL.title,
        "float",
        "6",
        str(segmentation),
    ]


def test_fetching_prepares_the_8_bit_graph(model, segmentation):
    assert [(ready.path, ready.form) for ready in fetch_models()] == [(model, "8-bit"), (segmentation, "float")]


@pytest.mark.parametrize(("mood", "cause"), [("corrupting", "checksum"), ("cutting", "closed"), ("refusing", "403")])
def test_a_failed_download_leaves_nothing(hub, tmp_path, john, mood, cause):
    hub.mood = mood
    command = hub.command("enroll", tmp_path / "voices.db", *john, "--method", "fusion")
    assert command.wait() == 1
    for part in "could not be downloaded", cause, "EARMARK_MODEL":
        assert part in command.err.splitlines()[-1]
    assert hub.cached == []
    assert not (tmp_path / "voices.db").exists()


def test_a_killed_download_is_cleared_away_by_the_next(hub):
    hub.mood = "stalling"
    command = hub.command(prepare=only_download)
    command.until(hub.halfway.is_set)
    command.process.kill()
    command.wait()
    assert hub.cached
    assert FILE not in hub.cached
    hub.mood = "good"
    assert hub.download() == (0, "")
    assert hub.cached == [FILE]


@pytest.mark.parametrize("mood", ["refusing", "silent"])
def test_auto_falls_back_after_one_try_with_one_line(hub, tmp_path, john, mood):
    hub.mood = mood
    command = hub.command("enroll", tmp_path / "voices.db", *john)
    assert command.wait() == 0
    fallback, summary = command.err.splitlines()
    assert "builtin" in fallback
    assert "`earmark train`" in fallback
    assert "(builtin)" in summary
    assert len(hub.requests) == 1
    assert hub.command("enroll", tmp_path / "voices.db", *john).wait() == 0
    assert len(hub.requests) == 2  # Each change tries again.


def test_train_downloads_the_model_and_fusion_then_works_offline(hub, tmp_path, john, model):
    path, hub.body = tmp_path / "voices.db", model.read_bytes()
    Gallery(tmp_path / "quantising.db", model=model)
    shutil.copytree(cache_folder(), hub.home / "earmark")  # This saves quantising the model again.
    del os.environ["EARMARK_MODEL"]
    Gallery(path).enroll("John", john[0])
    assert Gallery(path).method == "builtin"
    assert hub.command("train", path).wait() == 0
    assert Gallery(path).method == "fusion"
    hub.requests.clear()
    command = hub.command("identify", path, john[0], "--json")
    assert command.wait() == 0
    assert '"speaker": "John", "probability"' in command.out
    assert not hub.requests


def test_auto_moves_up_on_enroll_and_never_back(tmp_path, demo, model, gallery):
    path, clip = tmp_path / "voices.db", demo / "test/John.opus"
    del os.environ["EARMARK_MODEL"]
    Gallery(path).enroll("John", demo / "enroll/John")
    Gallery(path, model=model).enroll("Cori", demo / "enroll/Cori/1.opus")
    assert Gallery(path, model=model).identify(clip).speaker == "John"

    without = Gallery(path)
    for ask in lambda: without.identify(clip), lambda: without.enroll("Sam", clip), without.train:
        with pytest.raises(ModelError, match="EARMARK_MODEL"):
            ask()
    without.remove("Cori")
    without.remove("John", without.recordings("John")[0].id)
    assert without.method == "fusion"
    assert Gallery(path, model=model).identify(clip).speaker == "John"

    chosen = Gallery(gallery.path, model=model)
    chosen.enroll("Sam", demo / "test/stranger.opus")
    assert chosen.method == "builtin"  # named outright, so it stays


@pytest.mark.parametrize(("content", "message"), [(None, "no such neural model"), (b"text", "not a usable")])
def test_a_named_model_must_be_usable(tmp_path, content, message):
    if content:
        (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        Gallery(tmp_path / "voices.db", model=tmp_path / "model.onnx")
    assert not (tmp_path / "voices.db").exists()
