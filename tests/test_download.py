"""Getting the neural model, from a stand-in hub on loopback."""

import hashlib
import os
import shutil
import threading
import time
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from faults import Command

from earmark import Gallery, ModelError
from earmark.neural import EMBEDDING_MODEL, model_file
from earmark.neural.cache import cache_folder

FILE, REPOSITORY, REVISION = EMBEDDING_MODEL.file, EMBEDDING_MODEL.repository, EMBEDDING_MODEL.revision


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.path, self.headers))
        if hub.mood == "silent":
            hub.over.wait()
            return
        self.send_response(403 if hub.mood == "refusing" else 200)
        self.send_header("Content-Length", len(hub.body))
        self.send_header("ETag", '"model"')
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()

    def do_GET(self):
        hub = self.server
        self.do_HEAD()
        if hub.mood in ("cutting", "stalling"):
            self.wfile.write(hub.body[: len(hub.body) // 2])
            hub.halfway.set()
            if hub.mood == "stalling":
                hub.over.wait()
        elif hub.mood != "refusing":
            self.wfile.write(hub.body[::-1] if hub.mood == "corrupting" else hub.body)

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.mood, self.body, self.requests, self.home = "good", bytes(range(256)) * 99, [], home
        self.halfway, self.over = threading.Event(), threading.Event()

    def command(self, *arguments, prepare=None):
        """A process of its own, as the hub's client reads its settings once."""
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "XDG_CACHE_HOME": str(self.home)}
        environment |= {"HF_TOKEN": "private", "HF_HUB_OFFLINE": "0", "HF_HUB_ETAG_TIMEOUT": "1"}
        pinned = replace(EMBEDDING_MODEL, sha256=hashlib.sha256(self.body).hexdigest(), size=len(self.body))
        return Command(*arguments, prepare=partial(prepare or pin, pinned), **environment)

    @property
    def cached(self):
        return [path.name for path in self.home.rglob("*") if path.suffix in (".onnx", ".incomplete")]


def pin(pinned):
    time.sleep = lambda seconds: None  # between the client's retries
    model_file.EMBEDDING_MODEL = pinned


def only_download(pinned):
    pin(pinned)
    raise SystemExit(not model_file.require_model())


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "cache") as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.over.set()
        hub.shutdown()


@pytest.fixture
def john(demo):
    return demo / "enroll/John/1.opus", "--speaker", "John"


def test_the_pinned_file_is_downloaded_once_and_anonymously(hub):
    assert hub.command(prepare=only_download).wait() == 0
    assert next(hub.home.rglob(FILE)).read_bytes() == hub.body
    assert hub.cached == [FILE]
    assert {path for path, _ in hub.requests} == {f"/{REPOSITORY}/resolve/{REVISION}/{FILE}"}
    assert not any("Authorization" in headers for _, headers in hub.requests)
    hub.requests.clear()
    assert hub.command(prepare=only_download).wait() == 0
    assert not hub.requests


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
    assert hub.command(prepare=only_download).wait() == 0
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
    Gallery(tmp_path / "tuning.db", model=model)
    shutil.copytree(cache_folder(), hub.home / "earmark")  # so as not to tune the model again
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
