"""The archive over HTTP: jobs, reading and correcting it, and transcripts in the routes that take them."""

import csv
import io
import json
import tempfile
import threading
from html import escape

import numpy as np
import pytest

pytest.importorskip("fastapi", reason="needs the extra `server`")

from audio_kinds import int16, wav_bytes
from test_server import PART, begin, eventually, serving, upload

from earmark import Gallery, Recording
from earmark.audio import read
from earmark.server import Limits

WORDS = {"Cori": "=1+1 is a <b>sum</b>", "John": "Grüße, 张伟"}


def conversation(demo, path, clips):
    """Writes a WAV file of the demo's clips in turn, and beside it a Zoom transcript that names their speakers."""
    sounds = [np.concatenate([read(demo / clip).samples, np.zeros(8000, np.float32)]) for clip in clips.values()]
    path.write_bytes(wav_bytes(int16(np.concatenate(sounds)).tobytes(), 16000))
    ends = np.cumsum([0, *map(len, sounds)]) / 16000
    cues = [
        f"00:{ends[n]:06.3f} --> 00:{ends[n + 1] - 0.5:06.3f}\n{who}: {escape(WORDS[who])}\n"
        for n, who in enumerate(clips)
    ]
    path.with_suffix(".vtt").write_text("\n".join(["WEBVTT\n", *cues]), "utf-8")
    return path


@pytest.fixture(scope="module")
def meeting(demo, tmp_path_factory):
    clips = {"Cori": "enroll/Cori/1.opus", "John": "enroll/John/1.opus"}
    return conversation(demo, tmp_path_factory.mktemp("meeting") / "meeting.wav", clips)


@pytest.fixture
def empty(tmp_path):
    return Gallery(tmp_path / "new.db", "builtin", jobs=1)


def with_transcript(path, transcript=None):
    transcript = transcript or path.with_suffix(".vtt")
    return [*upload(path), ("segments", (transcript.name, transcript.read_bytes()))]


def ended(client, job):
    eventually(lambda: client.get(f"/jobs/{job['id']}").json()["state"] not in ("waiting", "running"))
    return client.get(f"/jobs/{job['id']}").json()


def discovered(client, files, **query):
    response = client.post("/discover", files=files, params=query)
    assert response.status_code == 202
    return ended(client, response.json())


def sheet(response):
    return list(csv.DictReader(io.StringIO(response.raise_for_status().content.decode("utf-8-sig"))))


def test_the_whole_job_has_the_command_lines_answers(empty, meeting, cli):
    with serving(empty) as client:
        job = discovered(client, upload(meeting))
        assert (job["state"], job["added"]) == ("done", True)
        assert job["seconds_read"] == job["seconds"] == pytest.approx(read(meeting).seconds, abs=0.01)
        assert "one name" in job["notes"][-1]
        again = discovered(client, upload(meeting))
        assert (again["recording"], again["added"]) == (job["recording"], False)
        address, (audio, transcript) = f"/archive/{job['recording']}/transcript", with_transcript(meeting)
        for files, status in ([audio], 422), (None, 422), ({"segments": ("a.vtt", b"?")}, 422), ([transcript], 204):
            assert client.put(address, files=files).status_code == status

        first, second = client.get("/search", params={"words": "sum"}).json(), client.get("/search?words=GRÜSSE").json()
        client.patch(f"/speakers/{first[0]['speaker']}", params={"to": "@Cori"}).raise_for_status()
        for route, arguments in {
            "/archive": ["archive"],
            "/archive/people": ["archive", "--people"],
            "/search": ["search"],
            "/search?speaker=@Cori": ["search", "@Cori"],
            "/talk-time": ["search", "--talk-time"],
        }.items():
            printed = cli(arguments[0], empty.path, *arguments[1:], "--json")
            assert client.get(route).json() == printed.rows != []
        for form in "txt", "srt", "vtt", "rttm":
            assert client.get(f"/search?format={form}").text == cli("search", empty.path, "--format", form).out
        rows = sheet(client.get("/search?format=csv"))
        assert list(rows[0]) == cli("search", empty.path, "--csv").out.splitlines()[0].split(",")
        said = [(row["speaker"], row["text"]) for row in rows if row["text"]]
        assert said == [("'@Cori", f"'{WORDS['Cori']}"), (second[0]["speaker"], WORDS["John"])]
        assert "'@Cori" in [row["speaker"] for row in sheet(client.get("/talk-time?format=csv"))]
        assert client.get("/search?limit=1").json() == client.get("/search").json()[:1]
        assert read(client.get("/sample/@Cori").content).seconds > 4

        turns = [turn["id"] for turn in client.get("/search", params={"speaker": second[0]["speaker"]}).json()]
        assert client.post("/move", params={"turn": turns * 2, "to": "John"}).json() == {"speaker": "John"}
        assert [turn["id"] for turn in client.get("/search?speaker=John").json()] == turns
        (stored,) = client.get("/speakers/John").json()
        assert client.post("/move", params={"recording": stored["id"], "to": "Jack"}).json() == {"speaker": "Jack"}
        assert client.delete(f"/archive/{job['recording']}").status_code == 204
        assert client.get("/archive").json() == client.get("/search").json() == client.get("/jobs").json() == []


def test_audio_can_be_fetched_in_ranges_and_a_file_is_never_sent_as_it_is(empty, meeting, demo, tmp_path):
    (file := tmp_path / "own.wav").write_bytes(meeting.read_bytes() + b"a secret")
    empty.discover([file, (demo / "test" / "John.opus").read_bytes()])
    with serving(empty) as client:
        decoded = client.get("/archive/1/audio").content
        assert decoded.startswith(b"OggS")
        assert read(decoded).seconds == pytest.approx(read(meeting).seconds, abs=0.05)
        file.unlink()
        assert "has moved" in client.get("/archive/1/audio").json()["error"]
        whole = client.get("/archive/2/audio").content
        size = len(whole)
        for wanted, first, last in (
            ("0-", 0, size - 1),
            ("9-99", 9, 99),
            ("-7", size - 7, size - 1),
            ("5-999999", 5, size - 1),
        ):
            part = client.get("/archive/2/audio", headers={"Range": f"bytes={wanted}"})
            assert (part.status_code, part.content) == (206, whole[first : last + 1])
            assert part.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
        for wanted, status in (f"{size}-", 416), ("-0", 416), ("9-1", 200), ("0-1,5-6", 200):
            assert client.get("/archive/2/audio", headers={"Range": f"bytes={wanted}"}).status_code == status
        assert "fits one recording" in client.get("/search?format=srt").json()["error"]


@pytest.fixture
def held(empty, monkeypatch):
    """Discovery waits until this event is set, and reports progress meanwhile, as a long recording would."""
    released, discover = threading.Event(), empty.discover

    def slowly(recording, progress, **options):
        while not released.wait(0.01):
            progress(1.0)
        return discover(recording, progress=progress, **options)

    monkeypatch.setattr(empty, "discover", slowly)
    return released


@pytest.fixture
def spooled(tmp_path, monkeypatch):
    """The temporary files that have been opened."""
    files, temporary_file = [], tempfile.TemporaryFile
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **k: files.append(temporary_file(**k)) or files[-1])
    yield files
    assert list((tmp_path / "temporary").iterdir()) == []


def test_jobs_wait_their_turn_within_the_limits_and_leave_nothing(empty, demo, held, spooled):
    john, large = demo / "test" / "John.opus", {"audio": wav_bytes(bytes(1_100_000), 16000)}

    def states():
        return [job["state"] for job in client.get("/jobs").json()]

    with serving(empty, limits=Limits(upload=3_000_000, uploads=5_500_000, jobs=3)) as client:
        assert [client.post("/discover", files=large).status_code for _ in range(3)] == [202, 202, 503]
        assert [client.post("/discover", files=upload(john)).status_code for _ in range(2)] == [202, 503]
        eventually(lambda: client.get("/jobs/1").json()["seconds_read"] == 1)
        assert (states(), [file.closed for file in spooled]) == (["running", "waiting", "waiting"], [False, False])
        assert client.post("/speech", files=upload(john)).status_code == 200
        with begin(client, 2_900_000, PART):
            client.get("/health")  # By its answer, the earlier request has been admitted.
            assert client.post("/speech", files=large).status_code == 503
        client.delete("/jobs/2").raise_for_status()
        assert (states()[1], spooled[1].closed) == ("cancelled", True)
        client.delete("/jobs/1").raise_for_status()
        eventually(lambda: states() == ["cancelled", "cancelled", "running"])
        held.set()
        eventually(lambda: states()[-1] == "done")
        client.delete("/jobs/1").raise_for_status()
        assert states() == ["cancelled", "done"]
        held.clear()
        assert [client.post("/discover", files=large).status_code for _ in range(2)] == [202, 202]
    assert [file.closed for file in spooled] == [True] * 4
    assert [recording.path for recording in empty.archive.recordings()] == [john.name]


def test_a_job_that_is_cancelled_at_its_very_end_stores_nothing(empty, meeting, monkeypatch):
    discover = empty.discover
    with serving(empty) as client:
        monkeypatch.setattr(empty, "discover", lambda *args, **k: (discover(*args, **k), client.delete("/jobs/1"))[0])
        assert discovered(client, upload(meeting))["state"] == "cancelled"
    assert empty.archive.recordings() == empty.speakers() == []


def test_a_job_fails_with_its_cause_and_the_next_one_runs(empty, meeting, tmp_path):
    (notes := tmp_path / "notes.srt").write_text("no cues")
    with serving(empty) as client:
        assert discovered(client, upload(notes))["error"].startswith("not audio")
        assert discovered(client, with_transcript(meeting, notes))["error"].startswith("notes.srt")
        assert client.get("/archive").json() == []
        assert discovered(client, with_transcript(meeting), enroll=True)["state"] == "done"
        assert [person["speaker"] for person in client.get("/speakers").json()] == ["Cori", "John"]
        assert sorted(client.get("/archive").json()[0]["speakers"]) == ["Cori", "John"]


def test_enrolling_a_passage_or_by_a_transcript(empty, meeting):
    with serving(empty) as client:
        assert "holds 2 voices" in client.post("/speakers/Cori", files=upload(meeting)).json()["error"]
        client.post("/speakers/Ann?start=0:01&end=5", files=upload(meeting)).raise_for_status()
        assert [(row["start"], row["end"]) for row in client.get("/speakers/Ann").json()] == [(1, 5)]
        assert client.post("/speakers/John", files=with_transcript(meeting)).json()["added"] == 1
        everyone = client.post("/speakers", files=with_transcript(meeting)).json()
        assert ([each["speaker"] for each in everyone["speakers"]], everyone["repeats"]) == (["Cori", "John"], 1)
        for route, files, cause in (
            ("/speakers", upload(meeting), "nobody is named"),
            ("/speakers/Bo", with_transcript(meeting), "add the recording to the archive"),
            ("/speakers/Bo?start=5&end=1", upload(meeting), "later end"),
            ("/speakers/Bo?start=soon", upload(meeting), "not a time"),
            ("/speakers/Bo", upload(meeting) + with_transcript(meeting), "fits one recording"),
            ("/discover?enroll=true", upload(meeting), "send one"),
            ("/identify", with_transcript(meeting)[1:], "no form field 'segments'"),
        ):
            response = client.post(route, files=files)
            assert (response.status_code, cause in response.json()["error"]) == (422, True), route


@pytest.mark.parametrize("command", ["timeline", "diarize"])
def test_timelines_have_every_format_of_the_command_line(gallery, meeting, cli, command, monkeypatch):
    monkeypatch.chdir(meeting.parent)
    whisper = meeting.with_suffix(".json")
    words = [{"word": " One", "start": 1.0, "end": 2.0}, {"word": " two", "start": 12.0, "end": 13.0}]
    whisper.write_text(json.dumps({"segments": [{"start": 1, "end": 13, "text": " One two", "words": words}], "x": 1}))
    arguments = [command, *[gallery.path] * (command == "timeline"), meeting.name, "--speakers", "2", "--jobs", "1"]

    def both(transcript, form=None):
        files = with_transcript(meeting, transcript) if transcript else upload(meeting)
        response = client.post(f"/{command}", files=files, params={"speakers": 2} | ({"format": form} if form else {}))
        options = {None: ["--json"], "csv": ["--csv"]}.get(form, ["--format", form])
        return response.raise_for_status(), cli(
            *arguments, *options, *(["--segments", transcript] if transcript else [])
        )

    with serving(gallery) as client:
        for transcript in None, whisper, meeting.with_suffix(".vtt"):
            response, printed = both(transcript)
            rows = response.json()
            assert "`earmark" not in rows[0].pop("note")
            assert rows == printed.rows
            assert {row["voice"] for row in rows} == {1, 2}
        for form in "json", "txt", "srt", "vtt", "rttm":
            response, printed = both(whisper, form)
            assert response.text == printed.out != ""
        response, printed = both(meeting.with_suffix(".vtt"), "csv")
        expected = list(csv.DictReader(io.StringIO(printed.out)))
        assert sheet(response) == [{key: row[key] for key in row if key != "error"} for row in expected]
        page = client.post(f"/{command}?format=html", files=with_transcript(meeting))
        assert "&lt;b&gt;sum" in page.text


def test_one_rttm_file_may_cover_many_recordings(empty, meeting, tmp_path):
    rows = [f"SPEAKER {name} 1 {start} 3 <NA> <NA> A <NA> <NA>\n" for name, start in (("other", 0), ("meeting", 2))]
    (rttm := tmp_path / "all.rttm").write_text("".join(rows))
    with serving(empty) as client:
        assert [row["start"] for row in client.post("/diarize", files=with_transcript(meeting, rttm)).json()] == [2]


def test_recordings_with_one_name_stay_apart_in_written_searches(empty, demo, cli):
    for path in "test/John.opus", "enroll/John/1.opus", "enroll/Cori/1.opus":
        empty.discover(Recording((demo / path).read_bytes(), title="b/take.ogg" if "Cori" in path else "a/take.ogg"))
    with serving(empty) as client:
        text, rttm = (client.get("/search", params={"format": form}).text for form in ("txt", "rttm"))
        assert "with the recording option" in client.get("/search?format=srt").json()["error"]
    assert [line for line in text.splitlines() if "take" in line] == ["a/take.ogg (1)", "a/take.ogg (2)", "b/take.ogg"]
    assert {line.split()[1] for line in rttm.splitlines()} == {"take_1", "take_2", "take_3"}
    assert (text, rttm) == tuple(cli("search", empty.path, "--format", form).out for form in ("txt", "rttm"))
