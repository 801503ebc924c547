"""What apps and devices rely on: plain bodies, the read-only token, an allowed origin, and a true description."""

import json

import numpy as np
import pytest

pytest.importorskip("fastapi", reason="needs the extra `server`")

import ast
import re
from pathlib import Path

from audio_kinds import int16
from test_server import BEARER, READ_TOKEN, listen, operations, serving, upload

import earmark
from earmark import Gallery, Recording, UsageError
from earmark.audio import read
from earmark.gallery.models import WEAKER_METHOD
from earmark.server import create_app
from earmark.server.wording import reword

COMMAND_LINE = re.compile(r"`earmark |(?<![\w-])--[a-z]")
READER = {"Authorization": f"Bearer {READ_TOKEN}"}
SITE = "https://app.example"


@pytest.fixture(scope="module")
def client(enrolled_file):
    with serving(Gallery(enrolled_file, jobs=1), read_token=READ_TOKEN, origins=["https://App.example:443/"]) as client:
        yield client


@pytest.fixture(scope="module")
def john(demo):
    return demo / "test" / "John.opus"


@pytest.mark.parametrize("route", ["/identify", "/verify/John", "/timeline", "/explain", "/speech"])
def test_a_plain_body_gets_the_answer_of_a_form(client, john, route):
    expected = client.post(route, files={"audio": ("audio", john.read_bytes())}).raise_for_status().json()
    # curl calls any body a form unless it is told otherwise.
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.post(route, content=john.read_bytes(), headers=headers).json() == expected


@pytest.mark.parametrize(("rate", "seconds"), [(8000, 4), (48000, 12)])  # The second is too large to stay in memory.
def test_raw_pcm(client, gallery, john, rate, seconds):
    samples = np.resize(int16(read(john).at(rate).samples), rate * seconds)
    data = samples.tobytes()
    chunks = (data[start : start + 9999] for start in range(0, len(data), 9999))
    answer = client.post(f"/identify?rate={rate}", content=chunks).json()
    assert answer == gallery.identify(Recording((samples, rate), title="audio")).as_json()
    assert answer["candidates"][0]["speaker"] == "John"


def test_mistakes_with_raw_pcm(client, john):
    pcm = int16(read(john).samples).tobytes()
    assert "raw PCM" in client.post("/identify", content=pcm).json()["error"]
    assert "whole body" in client.post("/identify?rate=16000", files={"audio": pcm}).json()["error"]
    for rate, body in (0, pcm), (16, pcm), (10**10, pcm), (16000, b""), (16000, b"x"), (16000, b"RIFF1234WAVE" + pcm):
        assert client.post(f"/identify?rate={rate}", content=body).status_code == 422


def test_the_read_only_token_asks_but_neither_changes_nor_lists(gallery, demo, john):
    gallery.enroll("Sam", demo / "test" / "stranger.opus")
    before = gallery.path.read_bytes()
    with serving(gallery, read_token=READ_TOKEN) as client:
        statuses = {}
        for method, path, operation in operations(client):
            files = upload(john) if "requestBody" in operation else None
            statuses[method, path] = client.request(method, path, files=files, headers=READER).status_code
            assert (statuses[method, path] == 403) == ("asking" not in operation.get("tags", []) and path != "/health")
        for path in "/identify", "/verify/John", "/timeline", "/diarize", "/explain", "/speech":
            assert statuses["post", path] == 200
        for (method, path), status in statuses.items():
            asking = "/identify /verify/John /timeline /diarize /explain /speech /compare /embed /metrics /health"
            assert status == 403 or path in asking.split(), (method, path)
        for headers, count in (READER, 3), (BEARER, 4):
            assert (
                len(client.post("/identify?top=99", files=upload(john), headers=headers).json()["candidates"]) == count
            )
        with listen(client, subprotocols=["earmark", f"bearer.{READ_TOKEN.encode().hex()}"]) as socket:
            socket.send(bytes(32000))
            assert json.loads(socket.recv())["speaking"] is False
    assert gallery.path.read_bytes() == before
    with pytest.raises(UsageError, match="same as the full one"):
        create_app(gallery, "one", read_token="one")


def test_an_allowed_origin(client, john):
    asks = {
        "Authorization": "",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    preflight = client.options("/identify", headers=asks | {"Origin": SITE})
    assert (preflight.status_code, preflight.headers["Access-Control-Allow-Origin"]) == (200, SITE)
    for headers, status in (READER, 200), ({"Authorization": ""}, 401):
        response = client.post("/identify", files=upload(john), headers=headers | {"Origin": SITE})
        assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (status, SITE)
    with listen(client, additional_headers=READER, origin=SITE) as socket:
        socket.send(bytes(32000))
        assert "time" in json.loads(socket.recv())
    for other in "http://app.example", f"{SITE}:8443", f"{SITE}.other.example", "null":
        response = client.get("/speakers", headers={"Origin": other})
        assert response.status_code == 403
        assert "Access-Control-Allow-Origin" not in response.headers
        assert client.options("/identify", headers=asks | {"Origin": other}).status_code == 400


def test_the_false_accept_rate_is_the_gallerys_unless_given(gallery, john):
    gallery.false_accept = 1e-300
    with serving(gallery) as client:
        for query, speaker in ("", None), ("?false_accept=0.5", "John"):
            identified, verified, explained, (turn, *_) = (
                client.post(route + query, files=upload(john)).json()
                for route in ("/identify", "/verify/John", "/explain", "/timeline")
            )
            with listen(client, query, additional_headers=BEARER) as socket:
                socket.send(int16(read(john).samples).tobytes())
                socket.send("end")
                verdict = json.loads(list(socket)[-1])
            assert [answer["speaker"] for answer in (identified, explained, turn, verdict)] == [speaker] * 4
            assert verified["accepted"] == bool(speaker)


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        (
            "it has only 1 channel; choose another with --channel",
            "it has only 1 channel; choose another with the channel option",
        ),
        ("a worker died; try fewer --jobs", "a worker died"),
        (
            "--channel is not enrolled; `earmark list` shows who is",
            "--channel is not enrolled; the list of speakers shows who is",
        ),
    ],
)
def test_messages_name_no_flags(message, reworded):
    assert reword(message) == reworded


def test_no_message_that_a_route_can_give_names_a_command_or_a_flag():
    root, checked = Path(earmark.__file__).parent, 0
    packages = "audio comparison diarization explain features gallery neural recognition timeline transcripts"
    for path in (path for package in packages.split() for path in (root / package).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in docstrings:
                checked += bool(COMMAND_LINE.search(node.value))
                assert not COMMAND_LINE.search(reword(f"the cause; {node.value}")), node.value
    assert checked > 20
    assert reword(WEAKER_METHOD).endswith("Enrol again while the server is online, and it moves up to fusion.")
