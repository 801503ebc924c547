"""What operators rely on: the log, the metrics and the worker processes."""

import logging
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

pytest.importorskip("fastapi", reason="needs the extra `server`")

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families
from test_server import BEARER, READ_TOKEN, TOKEN, command, eventually, listen, serving, upload
from test_server_archive import discovered

from earmark import Gallery, Recording
from earmark.server import logs

SECRET = "Zebedee"


def metric(client, name, **labels):
    samples = (s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def workers_of(process):
    return [child for child in psutil.Process(process.pid).children() if "spawn_main" in " ".join(child.cmdline())]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def service(enrolled_file, tmp_path_factory):
    """The command, with two workers. The last test that uses it ends it."""
    path = shutil.copy(enrolled_file, tmp_path_factory.mktemp("service"))
    with (
        command(path, token=TOKEN, workers=2) as (process, link),
        httpx.Client(base_url=link, headers=BEARER, timeout=120, trust_env=False) as client,
    ):
        yield SimpleNamespace(process=process, client=client, gallery=Gallery(path, jobs=1))


def test_workers_give_the_librarys_answers_and_are_counted_once(service, demo):
    client, clips = service.client, sorted((demo / "test").iterdir()) * 5
    workers, counted = workers_of(service.process), metric(client, "earmark_requests_total", route="/identify")
    work_done = [sum(worker.cpu_times()[:2]) for worker in workers]
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda clip: client.post("/identify", files=upload(clip)).json(), clips))
    assert answers == [service.gallery.identify(Recording(clip, title=clip.name)).as_json() for clip in clips[:4]] * 5
    assert [sum(worker.cpu_times()[:2]) > before for worker, before in zip(workers, work_done, strict=True)] == [
        True
    ] * 2
    assert metric(client, "earmark_requests_total", route="/identify") == counted + len(clips)
    assert metric(client, "earmark_requests_in_progress") == 1
    assert client.post("/verify/Nobody", files=upload(clips[0])).status_code == 404
    refused = client.post("/identify", files={"audio": ("x.txt", b"text")})
    assert (refused.status_code, refused.json()["path"]) == (422, "x.txt")


def test_every_worker_sees_a_change_at_once(service, demo):
    client, files = service.client, upload(demo / "test" / "stranger.opus")
    for method, body, name in ("POST", files, "Sam"), ("DELETE", None, None):
        client.request(method, "/speakers/Sam", files=body).raise_for_status()
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(lambda _: client.post("/identify", files=files).json()["speaker"], range(8))) == {
                name
            }


def test_dead_workers_are_replaced_and_workers_end_with_their_parent(service, demo):
    old = workers_of(service.process)
    old[0].kill()
    eventually(lambda: all(map(has_ended, old)))
    assert service.client.post("/identify", files=upload(demo / "test" / "John.opus")).json()["speaker"] == "John"
    new = workers_of(service.process)
    assert new
    service.process.kill()
    eventually(lambda: all(map(has_ended, new)))


def test_the_log_and_the_metrics_hold_no_names_or_tokens(gallery, demo, tmp_path):
    path = shutil.copy(gallery.path, tmp_path / "gallery.db")
    files = {"audio": (f"{SECRET}.opus", (demo / "test" / "stranger.opus").read_bytes())}
    with (
        command(path, token=TOKEN, workers=1) as (process, link),
        httpx.Client(base_url=link, headers=BEARER, timeout=120, trust_env=False) as client,
    ):
        client.post(f"/speakers/{SECRET}", files=files).raise_for_status()
        client.post(f"/verify/{SECRET}", files=files, headers={"Authorization": f"Bearer {READ_TOKEN}"})
        client.patch(f"/speakers/{SECRET}?to={SECRET}2").raise_for_status()
        assert discovered(client, files)["state"] == "done"
        client.get(f"/search?speaker={SECRET}2&words={SECRET}").raise_for_status()
        client.get(f"/sample/{SECRET}2").raise_for_status()
        client.delete(f"/speakers/{SECRET}2").raise_for_status()
        client.get(f"/speakers/{SECRET}", headers={"Authorization": f"Bearer {SECRET}"})
        client.get(f"/{SECRET}?token={READ_TOKEN}")
        client.post(f"/identify?{SECRET}=1", files=files)
        client.post("/identify", content=SECRET, headers={"Content-Type": "multipart/form-data; boundary=b"})
        with listen(client, f"?rate={SECRET}", additional_headers=BEARER) as socket:
            socket.recv()
        path.write_bytes(SECRET.encode() * 1000)
        assert client.post("/identify", files=files).status_code == 500
        assert metric(client, "earmark_changes_total") == 4
        assert metric(client, "earmark_requests_total", status="500") == 1
        metrics, workers = client.get("/metrics").text, workers_of(process)
        process.terminate()
        assert process.wait(60) == 0 or sys.platform == "win32"
    assert all(map(has_ended, workers))
    log = process.log.partition("stops the server.\n")[2]
    for private in SECRET, "John", TOKEN, READ_TOKEN, "gallery.db", str(tmp_path), ".py":
        assert private not in log + metrics
    for expected in (
        "INFO request POST /speakers/{name} status=200",
        "INFO request GET /speakers/{name} status=401",
        "INFO request GET other status=404",
        "INFO request GET /listen status=101",
        "INFO change enroll added=1",
        "INFO change rename",
        "INFO change discover added=1",
        "INFO change remove",
        "ERROR error GalleryError at earmark.",
    ):
        assert expected in log
    assert all(re.match(r"\d{4}-\d\d-\d\dT[\d:]{8}Z [A-Z]+ ", line) for line in log.splitlines())


def test_an_unexpected_error_is_logged_by_its_place_alone(gallery, monkeypatch, caplog):
    def fail(*_, **__):
        raise KeyError(SECRET) from OSError(SECRET)

    with serving(gallery) as client:
        monkeypatch.setattr(gallery, "speakers", fail)
        monkeypatch.setattr(gallery, "stream", fail)
        assert client.get("/speakers").status_code == 500
        with listen(client, additional_headers=BEARER) as socket:
            assert "its log" in socket.recv()
    assert len(re.findall(r"error KeyError at test_server_for_operators\.fail:\d+ .* by OSError", caplog.text)) == 2
    assert SECRET not in caplog.text


def test_a_log_that_nobody_reads_stops_nothing(monkeypatch):
    monkeypatch.setattr(logs, "_MOST_WAITING_LINES", 10)
    reader, writer = os.pipe()
    handler = logs._BackgroundHandler(writer)
    with ThreadPoolExecutor(1) as thread:
        lines = [logging.makeLogRecord({"msg": f"{n} " * 10_000}) for n in range(100)]  # No pipe holds all of these.
        written = thread.submit(lambda: list(map(handler.handle, lines)))
        try:
            assert len(written.result(timeout=30)) == 100
            assert os.read(reader, 4) == b"0 0 "
        finally:
            os.close(reader)
    handler.flush()
    os.close(writer)


@pytest.mark.parametrize(
    ("message", "arguments", "written"), [("Skipping %s", (SECRET,), "Skipping %s"), (SECRET, (), "(withheld)")]
)
def test_other_loggers_lose_their_values(message, arguments, written):
    failure = ValueError, ValueError(SECRET), None
    record = logging.LogRecord("library", logging.WARNING, f"/home/{SECRET}/reader.py", 7, message, arguments, failure)
    line = logs._RedactingFormatter().format(record)
    assert f"WARNING library at reader:7: {written} ValueError" in line
    assert SECRET not in line
