"""The HTTP API, against real servers on loopback."""

import http.client
import io
import json
import mimetypes
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

pytest.importorskip("fastapi", reason="needs the extra `server`")

import httpx
from audio_kinds import REFUSED, SAME_ANSWER, UNDECODABLE, int16, make, wav_bytes
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from earmark import Gallery, Recording
from earmark.audio import read
from earmark.server import Limits, Server
from earmark.server.routes import timelines

TOKEN = "s3cret/+=(token)"
READ_TOKEN = "only-asks"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
EARMARK = [sys.executable, "-m", "earmark"]
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="audio"; filename="a.wav"\r\n\r\n'


@contextmanager
def serving(gallery, **options):
    server = Server("127.0.0.1", 0)
    server.prepare(gallery, TOKEN, **options)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        with httpx.Client(base_url=server.url, headers=BEARER, timeout=120, trust_env=False, verify=False) as client:
            yield client
    finally:
        server.stop()
        thread.join()


@contextmanager
def command(*arguments, token="", workers=0):
    """`earmark serve` and its link. Afterwards `process.log` has everything else that it printed."""
    process = subprocess.Popen(
        [*EARMARK, "serve", "--port", "0", "--method", "builtin", "--workers", str(workers), *arguments],
        env=os.environ | {"EARMARK_TOKEN": token, "EARMARK_READ_TOKEN": READ_TOKEN},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        yield process, process.stdout.readline().strip()
    finally:
        process.send_signal(signal.SIGINT)
        process.log = "".join(process.communicate(timeout=60))


@pytest.fixture(scope="module")
def gallery(demo, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("server") / "voices.db", "builtin", jobs=2)
    gallery.enroll_all(demo / "enroll")
    return gallery


@pytest.fixture(scope="module")
def client(gallery):
    with serving(gallery, hosts=["Voices.example"]) as client:
        yield client


@pytest.fixture
def copy(gallery, tmp_path):
    return Gallery(shutil.copy(gallery.path, tmp_path), jobs=1)


@pytest.fixture(scope="module")
def john(demo):
    return demo / "test" / "John.opus"


def upload(*paths):
    return [("audio", (path.name, path.read_bytes())) for path in paths]


def operations(client):
    """Each route of the OpenAPI description, as its method, an address for John or the id 1, and its description."""
    paths = client.get("/openapi.json").json()["paths"]
    return [(method, path.format(name="John", id=1), paths[path][method]) for path in paths for method in paths[path]]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def begin(client, length, body=b"", **headers):
    """A request that sends only the start of its body."""
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    connection.request("POST", "/identify", body, BEARER | FORM | {"Content-Length": str(length)} | headers)
    return closing(connection)


def listen(client, query="", **options):
    return connect(f"ws://{client.base_url.netloc.decode()}/listen{query}", proxy=None, **options)


def test_answers_are_the_command_lines(client, gallery, john):
    def printed(*arguments):
        done = subprocess.run([*EARMARK, *arguments, "--json"], cwd=john.parent, capture_output=True, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    answer = client.post("/identify?top=2", files=upload(john)).json()
    assert (answer["speaker"], len(answer["candidates"])) == ("John", 2)
    assert [answer] == printed("identify", gallery.path, john.name, "--top", "2")
    assert client.get("/speakers").json() == printed("list", gallery.path)


def test_every_question_gets_the_librarys_answer(client, gallery, demo, john):
    def ask(route, path=john):
        return client.post(route, files=upload(path)).raise_for_status()

    titled = Recording(john, title=john.name)
    assert ask("/verify/John").json() == gallery.verify("John", titled).as_json()
    assert [ask(f"/verify/{name}").json()["accepted"] for name in ("John", "Cori")] == [True, False]
    assert [row["speaker"] for row in ask("/timeline").json()] == [turn.speaker for turn in gallery.timeline(titled)]
    assert ask("/explain").json() == json.loads(json.dumps(gallery.explain(titled).as_json()))
    assert ask("/explain?format=png").content.startswith(b"\x89PNG")
    assert "John" in ask("/explain?format=html").text
    assert ask("/speech").json() == {"path": john.name, "speech_seconds": gallery.identify(john).speech_seconds}
    assert ask("/identify?channel=0").json()["channel"] == 0
    assert ask("/identify", demo / "test" / "stranger.opus").json()["speaker"] is None
    assert ask("/identify?closed_set=true", demo / "test" / "stranger.opus").json()["speaker"] is not None
    assert client.get("/check").json() == [asdict(finding) for finding in gallery.check()]


@pytest.mark.parametrize("kind", SAME_ANSWER)
def test_every_kind_of_audio(client, gallery, john, tmp_path, kind):
    path = make(kind, read(john), tmp_path)
    answer = client.post("/identify", files=upload(path)).json()
    assert answer == gallery.identify(Recording(path, title=kind)).as_json()
    assert answer["candidates"][0]["speaker"] == "John"


@pytest.mark.parametrize("kind", sorted(REFUSED.keys() - {"missing.wav"}))
def test_bad_audio_is_refused_with_the_cause(client, gallery, john, tmp_path, kind):
    files = upload(make(kind, read(john), tmp_path))
    for route in "/identify", "/verify/John", "/timeline", "/explain", "/speakers/Nobody":
        response = client.post(route, files=files)
        assert (response.status_code, response.json()["path"]) == (422, kind)
        cause = UNDECODABLE[kind][1].removeprefix("--") if kind in UNDECODABLE else "speech"
        assert cause in response.json()["error"]
        assert "--" not in response.json()["error"]
    assert len(gallery.speakers()) == 3


def test_silence_has_no_seconds_of_speech(client, john, tmp_path):
    silence = make("silence.wav", read(john), tmp_path)
    assert client.post("/speech", files=upload(silence)).json()["speech_seconds"] == 0


@pytest.mark.parametrize(
    ("method", "route", "status", "cause"),
    [
        ("POST", "/identify?false_accept=70", 422, "70"),
        ("POST", "/identify?false_accept=nan", 422, "nan"),
        ("POST", "/identify?top=0", 422, "top"),
        ("POST", "/identify?top=many", 422, "top"),
        ("POST", "/identify?channel=-1", 422, "channel"),
        ("POST", "/identify?channel=5", 422, "only 1 channel"),
        ("POST", "/identify?track=1", 422, "the track option"),
        ("POST", "/speakers/Ann?track=1", 422, "the track option"),
        ("POST", "/explain?format=gif", 422, "png"),
        ("POST", "/verify/Nobody", 404, "not enrolled"),
        ("POST", "/speakers/", 422, "empty"),
        ("POST", "/speakers/a%00b", 422, "control"),
        ("POST", f"/speakers/{'x' * 201}", 422, "200"),
        ("DELETE", "/speakers/", 422, "empty"),
        ("DELETE", "/speakers/Nobody", 404, "not enrolled"),
        ("DELETE", f"/speakers/John?recording={10**30}", 404, "no recording"),
        ("PATCH", "/speakers/John?to=Cori", 409, "already"),
        ("POST", "/merge/John?into=John", 422, "different"),
        ("POST", "/diarize?speakers=999", 422, "999"),
        ("POST", "/timeline?format=doc", 422, "srt"),
        ("POST", "/move", 422, "either"),
        ("POST", "/move?turn=1&recording=1", 422, "either"),
        ("POST", f"/move?turn={10**30}", 404, "no turn"),
        ("POST", "/move?recording=999", 404, "no enrolled recording"),
        ("GET", "/search?speaker=Nobody", 404, "not enrolled"),
        ("GET", f"/archive/{10**30}/audio", 404, "no recording"),
        ("DELETE", "/archive/1", 404, "no recording"),
        ("DELETE", "/jobs/1", 404, "no job"),
        ("GET", "/identify", 405, "another method"),
        ("GET", "/nowhere", 404, "no such route"),
    ],
)
def test_wrong_requests(client, john, method, route, status, cause):
    takes_audio = method == "POST" and not route.startswith(("/merge", "/move"))
    response = client.request(method, route, files=upload(john) if takes_audio else None)
    assert response.status_code == status
    assert cause in response.json()["error"]
    assert not re.search("--|`earmark ", response.json()["error"])


def test_nothing_that_is_sent_is_ignored(copy, john):
    before = copy.path.read_bytes()
    with serving(copy) as client:
        for method, path, operation in operations(client):
            files = upload(john) if "requestBody" in operation else None
            files = {"segments": b"WEBVTT"} if method == "put" else files
            valid = {p["name"]: "Cori" for p in operation.get("parameters", []) if p["required"] and p["in"] == "query"}
            for mistake in {"params": valid | {"recordng": 1}}, {"params": valid, "data": {"recording": 1}}:
                response = client.request(method, path, files=files, **mistake)
                assert response.status_code == 422, (method, path)
                assert re.search("'record(i?)ng'|no form fields", response.json()["error"])
        for mistake in (
            {"params": "recording="},
            {"params": "recording=1&recording=2"},
            {"json": {"recording": 1}},
            {"content": iter([b"recording=1"])},
        ):
            assert client.request("DELETE", "/speakers/John", **mistake).status_code == 422
        assert client.get("/?from=a-newsletter").status_code == 200
    assert copy.path.read_bytes() == before


@pytest.mark.parametrize("slow", ["check", "enroll_all", "rename", "timeline"])
def test_slow_work_holds_up_no_other_route(copy, demo, john, monkeypatch, slow):
    requests = {
        "check": ("GET", "/check", None),
        "enroll_all": ("POST", "/speakers/Sam", upload(demo / "test" / "stranger.opus")),
        "rename": ("PATCH", "/speakers/LJ?to=Linda", None),
        "timeline": ("POST", "/timeline", upload(john)),
        "identify": ("POST", "/identify", upload(john)),
        "speakers": ("GET", "/speakers", None),
        "health": ("GET", "/health", None),
    }
    owner, name = (timelines, "name_speakers") if slow == "timeline" else (copy, slow)
    entered, released, work = threading.Event(), threading.Event(), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **k: entered.set() or (released.wait(60) and work(*args, **k)))

    def status(method, path, files):
        return client.request(method, path, files=files).status_code

    with serving(copy) as client, ThreadPoolExecutor(1) as thread:
        held = thread.submit(status, *requests.pop(slow))
        assert entered.wait(60)
        statuses = {status(*request) for request in requests.values()}
        assert not held.done()
        released.set()
        assert statuses | {held.result()} == {200, 204}


def test_the_page_runs_where_the_system_calls_scripts_text(gallery, monkeypatch):
    """Python reads its media types from the registry on Windows, and some programs write wrong ones there."""
    mimetypes.init()
    for suffix in ".js", ".css", ".svg":
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
    with serving(gallery) as client:
        for name, kind in ("views/live.js", "text/javascript"), ("style.css", "text/css"), ("icon.svg", "image/svg"):
            assert client.get(f"/page/{name}", headers={"Authorization": ""}).headers["Content-Type"].startswith(kind)


def test_malformed_uploads(client, john):
    for request in (
        {},
        {"files": {"sound": b"x"}},
        {"files": {"audio": (None, str(john))}},  # Text is never taken for a path.
        {"content": PART + b"cut short", "headers": FORM},
    ):
        response = client.post("/identify", **request)
        assert response.status_code == 422
        assert "multipart field `audio`" in response.json()["error"]
    assert client.post("/identify", content=b"no boundary here", headers=FORM).status_code == 400
    for route, count in ("/identify", 2), ("/timeline", 2), ("/speakers/Ann", 101):
        assert "Too many files" in client.post(route, files=[("audio", b"x")] * count).json()["error"]


def test_keeping_a_gallery_from_empty(demo, john, tmp_path):
    first, second, third = sorted((demo / "enroll" / "John").iterdir())
    with serving(Gallery(tmp_path / "new.db", "builtin", jobs=1)) as client:
        assert client.get("/speakers").json() == []
        refusal = client.post("/identify", files=upload(john))
        assert (refusal.status_code, refusal.json()["error"]) == (409, "nobody is enrolled yet; enrol a speaker first")
        assert client.post("/speech", files=upload(john)).json()["speech_seconds"] > 1
        done = client.post("/speakers/Jo", files=[*upload(first, second, first), ("audio", ("x.txt", b"text"))]).json()
        assert [done[key] for key in ("speaker", "recordings", "added", "repeats")] == ["Jo", 2, 2, 1]
        assert [failure["path"] for failure in done["failures"]] == ["x.txt"]
        assert "already enrolled as Jo" in client.post("/speakers/Jon", files=upload(first)).json()["error"]
        client.post("/speakers/Jon", files=upload(third)).raise_for_status()
        assert client.post("/merge/Jon?into=Jo").status_code == 204
        stored = client.get("/speakers/Jo").json()
        assert [row["path"] for row in stored] == ["1.opus", "2.opus", "3.opus"]
        assert client.post("/identify", files=upload(john)).json()["speaker"] == "Jo"
        assert client.delete(f"/speakers/Jo?recording={stored[0]['id']}").status_code == 204
        assert client.get("/speakers/Jo").json() == stored[1:]
        assert client.delete("/speakers/Jo").status_code == 204
        assert client.get("/speakers").json() == []


def test_any_name_works_in_every_route(copy, demo):
    files = upload(demo / "test" / "stranger.opus")
    with serving(copy) as client:
        for name in "a/b", "/../a//b/", "..", "100% %2F", "?b=c#d+ &", "张伟 <b>\\", "007":
            path = quote(f" {name}" if name == ".." else name, safe="")
            assert client.post(f"/speakers/{path}", files=files).json()["speaker"] == name
            assert client.post(f"/verify/{path}", files=files).json()["speaker"] == name
            assert len(client.get(f"/speakers/{path}").json()) == 1
            assert "different" in client.post(f"/merge/{path}", params={"into": name}).json()["error"]
            client.patch(f"/speakers/{path}", params={"to": "other"}).raise_for_status()
            client.patch("/speakers/other", params={"to": name}).raise_for_status()
            client.delete(f"/speakers/{path}").raise_for_status()
        assert client.post("/speakers/Jose\u0301/b", files=files).json()["speaker"] == "Jos\u00e9/b"


def test_changes_by_the_command_line_show_at_once(copy, demo):
    stranger = demo / "test" / "stranger.opus"
    with serving(copy) as client:
        for arguments, name in (["enroll", copy.path, stranger, "--speaker"], "Sam"), (["remove", copy.path], None):
            subprocess.run([*EARMARK, *arguments, "Sam"], check=True, capture_output=True)
            assert client.post("/identify", files=upload(stranger)).json()["speaker"] == name


def test_faults_of_the_server_are_5xx(copy, monkeypatch):
    with serving(copy) as client:
        copy.path.write_bytes(b"something else" * 100)
        response, health = client.get("/speakers"), client.get("/health")
        assert (response.status_code, health.status_code) == (500, 503)
        assert "not an earmark gallery" in response.json()["error"]
        assert copy.path.name not in health.text + response.text
        monkeypatch.setattr(copy, "speakers", lambda: 1 / 0)
        assert "its log" in client.get("/speakers").json()["error"]


def test_all_but_health_and_the_page_needs_the_token(client):
    api = client.get("/openapi.json").json()
    routes = [(method, path) for method, path, _ in operations(client)]
    assert {("post", "/identify"), ("delete", "/speakers/John"), ("get", "/metrics")} < set(routes)
    assert api["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    for method, path in {*routes, ("get", "/openapi.json"), ("post", "/health")} - {("get", "/health")}:
        for wrong in b"", b"Bearer", b"Bearer wrong", b"Bearer \xe9", f"Basic {TOKEN}".encode():
            response = client.request(method, path, params={"token": TOKEN}, headers={"Authorization": wrong})
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    anonymous = {"Authorization": ""}
    assert client.get("/health", headers=anonymous).json() == {"status": "ok", "method": "builtin"}
    page = client.get("/docs", headers=anonymous, follow_redirects=True)
    assert "<title>earmark</title>" in page.text
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert client.get("/page/main.js", headers=anonymous).status_code == 200
    assert client.get("/page/..%2Fapp.py").status_code == 404


def test_other_sites_cannot_call(client):
    def status(**headers):
        return client.get("/speakers", headers=headers).status_code

    port = client.base_url.port
    for host in f"localhost:{port}", f"127.0.0.1:{port}", "[::1]:80", "voices.EXAMPLE":
        assert status(Host=host) == status(Host=host, Origin=f"http://{host}") == 200
    for host in f"other.example:{port}", "127.0.0.1.other.example", "localhost.other.example", "":
        assert status(Host=host) == status(Host=host, Origin=f"http://{host}") == 403
        assert client.get("/health", headers={"Host": host}).status_code == 403
    for origin in "https://other.example", "null", f"http://127.0.0.1:{port + 1}":
        assert status(Origin=origin) == 403
    preflight = client.options("/identify", headers={"Origin": "null", "Access-Control-Request-Method": "POST"})
    assert not any(header.startswith("access-control") for header in preflight.headers)


def test_refusals_come_before_the_body(client):
    with begin(client, 1000, Authorization="Bearer wrong") as request:
        assert request.getresponse().status == 401
    with begin(client, 500_000_001) as request:
        response = request.getresponse()
        assert response.status == 413
        assert b"500 MB" in response.read()


def test_limits_on_uploads(gallery, john):
    with serving(gallery, limits=Limits(upload=200_000, uploads=250_000, patience=2)) as client:
        chunked = iter([PART, *[bytes(10_000)] * 30])
        assert client.post("/identify", content=chunked, headers=FORM).status_code == 413
        with begin(client, 199_000, PART) as stalled:
            client.get("/health")  # by its answer, the earlier request has been admitted
            assert client.post("/identify", files={"audio": bytes(100_000)}).status_code == 503
            assert stalled.getresponse().status == 408
        assert client.post("/identify", files=upload(john)).status_code == 200


def test_overload_is_a_503_and_passes(copy, john, monkeypatch):
    with serving(copy, limits=Limits(requests=2)) as client, ThreadPoolExecutor(5) as threads:
        released, identify = threading.Event(), copy.identify
        monkeypatch.setattr(copy, "identify", lambda *args, **options: released.wait(60) and identify(*args, **options))
        calls = [threads.submit(client.post, "/identify", files=upload(john)) for _ in range(5)]
        eventually(lambda: sum(call.done() for call in calls) == 3)
        assert client.get("/speakers").headers["Retry-After"] == "1"
        assert client.get("/health").status_code == 200
        released.set()
        assert sorted(call.result().status_code for call in calls) == [200, 200, 503, 503, 503]
        assert client.get("/speakers").status_code == 200


def test_uploads_do_not_outlive_their_request(client, gallery, john, tmp_path, monkeypatch):
    spooled, temporary_file = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **k: spooled.append(temporary_file(**k)) or spooled[-1])
    before, large = gallery.path.read_bytes(), wav_bytes(int16(np.resize(read(john).samples, 600_000)).tobytes(), 16000)
    assert client.post("/identify", files={"audio": large}).json()["speaker"] == "John"
    assert client.post("/identify", files={"audio": b"text" * 300_000}).status_code == 422
    assert client.post("/identify?top=many", files={"audio": large}).status_code == 422
    with begin(client, 5_000_000, PART + large):  # and then hangs up
        eventually(lambda: len(spooled) == 4)
    eventually(lambda: all(file.closed for file in spooled))
    assert list(tmp_path.iterdir()) == []
    assert gallery.path.read_bytes() == before


def test_live_audio(client, gallery, john):
    samples = int16(read(john).at(48000).samples)
    stream = gallery.stream(48000)
    expected = [update.as_json() for update in stream.feed(samples) + stream.finish()]
    with listen(client, "?rate=48000", subprotocols=["earmark", f"bearer.{TOKEN.encode().hex()}"]) as line:
        assert line.subprotocol == "earmark"
        data = io.BytesIO(samples.tobytes())
        while chunk := data.read(9999):  # splits samples
            line.send(chunk)
        line.send("end")
        assert list(map(json.loads, line)) == expected
    assert "John" in [update["speaker"] for update in expected]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, 401),
        ({"subprotocols": ["earmark", "bearer.00"]}, 401),
        ({"additional_headers": BEARER, "origin": "https://other.example"}, 403),
    ],
)
def test_live_audio_is_guarded(client, options, status):
    with pytest.raises(InvalidStatus) as refused, listen(client, **options):
        pass
    assert refused.value.response.status_code == status


@pytest.mark.parametrize(
    ("query", "cause"), [("?rate=5", "sample rate"), ("?rate=fast", "rate"), ("?rat=8000", "'rat'"), ("", "binary")]
)
def test_live_mistakes_are_explained(client, query, cause):
    with listen(client, query, additional_headers=BEARER) as line:
        if not query:
            line.send("hello")
        assert cause in json.loads(line.recv())["error"]
        with pytest.raises(ConnectionClosedError, match="1008"):
            line.recv()


def test_limits_on_live_audio(gallery):
    with serving(gallery, limits=Limits(streams=1, message=1000)) as client:
        with listen(client, additional_headers=BEARER) as line:
            with pytest.raises(InvalidStatus, match="503"), listen(client, additional_headers=BEARER):
                pass
            line.send(bytes(1002))
            with pytest.raises(ConnectionClosedError, match="1009"):
                line.recv()
        assert client.get("/speakers").status_code == 200


def test_the_command_creates_a_gallery_and_prints_a_link(tmp_path):
    with command(tmp_path / "new.db") as (process, link):
        url, token = re.fullmatch(r"(http://127\.0\.0\.1:\d+/)#token=([\w-]{32})", link).groups()
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            assert client.get(f"/speakers?token={token}").status_code == 401
            assert client.get("/speakers", headers={"Authorization": f"Bearer {token}"}).json() == []
            with pytest.raises(InvalidStatus), listen(client, f"?token={token}"):
                pass
    assert process.returncode == 0
    assert "created" in process.log
    assert token not in process.log
    assert "ERROR" not in process.log


def test_tls_and_a_chosen_token(gallery, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=earmark -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    with command(gallery.path, "--cert", cert, "--key", key, token=TOKEN) as (process, link):
        assert link.startswith("https://127.0.0.1:")
        trusted = ssl.create_default_context(cafile=cert)
        assert len(httpx.get(f"{link}speakers", headers=BEARER, verify=trusted, trust_env=False).json()) == 3
    assert TOKEN not in link + process.log


def test_wrong_options_create_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, token, cause in (
            (["--port", str(taken.getsockname()[1])], "", "--port"),
            (["--cert", Path(__file__)], "", "PEM certificate"),
            ([], "two words", "no spaces"),
            (["--allow-origin", "*"], "", "not an origin"),
        ):
            done = subprocess.run(
                [*EARMARK, "serve", tmp_path / "new.db", "--method", "builtin", *options],
                env=os.environ | {"EARMARK_TOKEN": token},
                capture_output=True,
                text=True,
                timeout=60,
            )
            assert done.returncode in (1, 2)
            assert done.stderr.startswith("error: ")
            assert cause in done.stderr
    assert list(tmp_path.iterdir()) == []
