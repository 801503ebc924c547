"""The commands that fill, ask and keep a gallery."""

import csv
import io
import json
import subprocess
import sys

import pytest


def test_from_a_folder_to_names(cli, demo, tmp_path):
    path = tmp_path / "voices.db"
    run = cli("enroll", path, demo / "enroll", "--json")
    assert (run.status, [row["speaker"] for row in run.rows]) == (0, ["Cori", "John", "LJ"])
    assert "(builtin): 9 added, 0 failed" in run.err
    assert "0 added, 3 there already" in cli("enroll", path, demo / "enroll/LJ", "--speaker", "LJ").err

    run = cli("identify", path, demo / "test", "--json", "--top", 2)
    assert run.status == 0
    assert [row["path"] for row in run.rows] == sorted(map(str, (demo / "test").iterdir()))
    assert [row["candidates"][0]["speaker"] for row in run.rows[:3]] == ["Cori", "John", "LJ"]
    john, stranger = run.rows[1], run.rows[3]
    assert (john["speaker"], stranger["speaker"]) == ("John", None)
    assert stranger["probability"] < 0.5 < john["probability"]
    assert list(john) == ["path", "speaker", "probability", "speech_seconds", "candidates", "others"]
    assert [list(candidate) for candidate in john["candidates"]] == [["speaker", "score", "probability"]] * 2
    assert cli("identify", path, stranger["path"], "--json", "--closed-set").rows[0]["speaker"]


def test_verify_tells_accepted_rejected_and_failed_apart(cli, enrolled_file, demo):
    john, cori = demo / "test/John.opus", demo / "test/Cori.opus"
    assert cli("verify", enrolled_file, "John", john).status == 0
    run = cli("verify", enrolled_file, "John", john, cori, "--json")
    assert (run.status, [row["accepted"] for row in run.rows]) == (3, [True, False])
    assert list(run.rows[0]) == ["path", "speaker", "accepted", "probability"]
    assert cli("verify", enrolled_file, "John", john, "missing.wav").status == 1
    assert cli("verify", enrolled_file, "Sam", john).status == 1


def test_keeping_a_gallery(cli, gallery):
    path = gallery.path
    assert cli("rename", path, "LJ", "John").status == 1
    assert cli("rename", path, "LJ", "Linda").status == 0
    assert cli("merge", path, "Linda", "Cori").status == 0
    recordings = cli("list", path, "John", "--json").rows
    assert [row["path"][-11:] for row in recordings] == [f"John/{n}.opus" for n in (1, 2, 3)]
    for row in recordings[1:]:
        assert cli("remove", path, "John", "--recording", row["id"]).status == 0
    cori, john = cli("list", path, "--json").rows
    assert john == {"speaker": "John", "recordings": 1, "speech_seconds": recordings[0]["speech_seconds"]}
    assert cori["recordings"] == 6
    assert cli("remove", path, "Cori").status == 0
    assert [(row["kind"], row["speaker"]) for row in cli("check", path, "--json").rows] == [("thin", "John")]
    assert cli("train", path, "--method", "gmm", "--components", 2).status == 0
    assert "(gmm): 1 enrolled" in cli("list", path).err


def test_tables_for_pipes_and_spreadsheets(cli, enrolled_file, demo):
    arguments = "identify", enrolled_file, demo / "test/John.opus", "missing.wav", demo / "test/stranger.opus"
    plain = list(csv.DictReader(io.StringIO(cli(*arguments).out), delimiter="\t"))
    assert [row["speaker"] for row in plain] == ["John", "unknown"]
    sheet = list(csv.DictReader(io.StringIO(cli(*arguments, "--csv").out)))
    assert [(row["speaker"], bool(row["error"])) for row in sheet] == [("John", False), ("", True), ("unknown", False)]


@pytest.mark.parametrize(
    "options",
    [
        ["--json", "--csv"],
        ["--method", "best"],
        ["--preset", "none"],
        ["--components", 0],
        ["--method", "builtin", "--components", 8],
        ["--jobs", 0],
        ["--channel", "left"],
        ["--speaker", ""],
    ],
)
def test_wrong_usage_creates_nothing(cli, demo, tmp_path, options):
    run = cli("enroll", tmp_path / "voices.db", demo / "enroll", *options)
    assert (run.status, run.out, list(tmp_path.iterdir())) == (2, "", [])
    assert run.err.startswith("error: ")


def test_the_demo(cli):
    run = cli("demo", "--json")
    assert [row["candidates"][0]["speaker"] for row in run.rows[:3]] == ["Cori", "John", "LJ"]
    assert (run.status, run.rows[3]["speaker"]) == (0, None)


def imports_and_output(*arguments, **options):
    command = [sys.executable, "-X", "importtime", "-m", "earmark", *arguments]
    done = subprocess.run(command, capture_output=True, check=True, **options)
    return {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}, done.stdout


def test_help_imports_nothing_heavy():
    modules, out = imports_and_output("--help")
    assert b"export" in out
    assert "typer" in modules
    assert not modules & {"numpy", "numba", "onnxruntime", "av", "huggingface_hub"}


def test_identifying_standard_input_with_builtin_imports_little(enrolled_file, demo):
    modules, out = imports_and_output(
        "identify", enrolled_file, "-", "--json", input=(demo / "test/John.opus").read_bytes()
    )
    assert (json.loads(out)["path"], json.loads(out)["speaker"]) == ("-", "John")
    assert "numpy" in modules
    assert not modules & {"numba", "scipy", "sklearn", "matplotlib", "onnxruntime", "huggingface_hub"}


def test_a_reader_that_leaves_early_causes_no_complaint(enrolled_file, demo):
    command = [sys.executable, "-m", "earmark", "identify", enrolled_file, demo / "test/John.opus"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
