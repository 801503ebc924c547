"""The commands that fill, ask and keep a gallery."""

import ast
import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import typer
from audio_kinds import encode

import earmark
from earmark import Gallery
from earmark.audio import read
from earmark.cli import advice, app, options_by_command
from earmark.cli.listen import _noting_unknown
from earmark.cli.output import show
from earmark.timeline import Update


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
    assert stranger["probability"] < 0.9 < john["probability"]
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


def test_enrolling_a_timeline_leaves_out_strangers(cli, gallery, demo, tmp_path):
    talk = np.concatenate([read(demo / f"test/{voice}.opus").samples for voice in ("John", "stranger")])
    encode(tmp_path / "talk.wav", talk, 16000)
    table = cli("timeline", gallery.path, tmp_path / "talk.wav", "--csv").out
    assert ",unknown," in table
    (tmp_path / "turns.csv").write_text(table)
    run = cli("enroll", tmp_path / "new.db", tmp_path / "turns.csv", "--json")
    assert (run.status, [row["speaker"] for row in run.rows]) == (0, ["John"])
    assert "of strangers" in run.err


def test_a_person_called_unknown_can_still_be_kept_and_exported(cli, gallery, demo, tmp_path):
    gallery.rename("LJ", "unknown")
    assert cli("enroll", gallery.path, demo / "test/LJ.opus", "--speaker", "unknown").status == 0
    assert cli("verify", gallery.path, "unknown", demo / "test/LJ.opus").status == 0
    copy = Gallery(tmp_path / "copy.db", "builtin")
    copy.enroll_all(gallery.export(tmp_path / "export"))
    assert {s.speaker: s.recordings for s in copy.speakers()} == {"Cori": 3, "John": 3, "unknown": 4}


def test_every_command_that_reads_audio_takes_a_track(cli, gallery, demo, tmp_path, monkeypatch):
    path = tmp_path / "tracks.mka"
    with av.open(path, "w", "matroska") as output:
        streams = {voice: output.add_stream("flac", 16000, layout="mono") for voice in ("Cori", "John")}
        for voice, stream in streams.items():
            frame = av.AudioFrame.from_ndarray(read(demo / f"test/{voice}.opus").samples[None], "fltp", "mono")
            frame.sample_rate, frame.pts = 16000, 0
            output.mux(stream.encode(frame) + stream.encode(None))
    monkeypatch.chdir(tmp_path)
    assert cli("identify", gallery.path, path, path).err.count("tracks 0, 1 are read") == 1
    for command, source in ("identify", path), ("timeline", path), ("explain", path), ("listen", "-"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(path.read_bytes()))))
        rows = cli(command, gallery.path, source, "--track", 1, "--json").rows
        assert {row["speaker"] for row in rows} - {None} == {"John"}, command
    assert [cli("verify", gallery.path, "John", path, "--track", track).status for track in (0, 1, 2)] == [3, 0, 1]
    assert "only 2 sound tracks" in cli("enroll", gallery.path, path, "--speaker", "John", "--track", 2).err
    assert "only 2 sound tracks" in cli("align", path, "--out", "grids", "--text", "ma", "--track", 2).err


@pytest.mark.parametrize("as_csv", [False, True])
def test_tables_print_each_distinct_note_once(capsys, as_csv):
    show([{"n": 1, "note": "a"}, {"n": 2}, {"n": 3, "note": "b"}, {"n": 4, "note": "a"}], {"n": None}, as_csv=as_csv)
    assert capsys.readouterr() == ("n\n1\n2\n3\n4\n", "note: a\nnote: b\n")


def test_commands_use_the_gallerys_own_false_accept_rate(cli, gallery, demo, tmp_path, monkeypatch):
    stranger = demo / "test/stranger.opus"

    def names(command, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stranger.read_bytes()))))
        return [row["speaker"] for row in cli(command, gallery.path, "-", "--json", *options).rows]

    assert cli("configure", gallery.path, "--json").rows == [{"false_accept": 0.01}]
    assert cli("configure", gallery.path, "--false-accept", 70).status == 2
    assert cli("configure", gallery.path, "--false-accept", 0.001).out == "false_accept\n0.001\n"
    cli("configure", gallery.path, "--false-accept", 0.999)
    for command in "identify", "timeline", "listen":
        assert any(names(command)), command
        assert not any(names(command, "--false-accept", 1e-6)), command


def test_a_likely_answer_does_not_read_as_a_sure_stranger(capsys, monkeypatch):
    rows = [
        {"speaker": None, "probability": p, "candidates": [{"speaker": name}]} for name, p in [("A", 0.87), ("B", 0.2)]
    ]
    columns = {"speaker": lambda row: row["speaker"] or "unknown", "probability": None}
    show(rows, columns)
    assert capsys.readouterr().out == "speaker\tprobability\nunknown\t0.87\nunknown\t0.20\n"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show(rows, columns)
    table = capsys.readouterr().out
    assert ("unknown (probably A)" in table, table.count("probably")) == (True, 1)


def test_listen_gives_the_gallerys_note_once_and_only_with_an_unknown(capsys):
    named = [Update(n / 4, True, "Ann" if n > 3 else None) for n in range(12)]
    assert (list(_noting_unknown(named, "weak")), capsys.readouterr().err) == (named, "")
    list(_noting_unknown([Update(n / 4, True) for n in range(12)], "weak"))
    assert capsys.readouterr().err == "note: weak\n"
    list(_noting_unknown([Update(1, True, final=True)], "weak"))
    assert capsys.readouterr().err == "note: weak\n"


def test_the_demo_names_clips_and_a_conversation_without_a_download(cli):
    run = cli("demo", "--json")
    clips, turns = run.rows[:4], run.rows[4:]
    assert (run.status, [row["speaker"] for row in clips]) == (0, ["Cori", "John", "LJ", None])
    assert [(turn["speaker"], turn["voice"]) for turn in turns] == [("Cori", 1), ("John", 2), (None, 3)] * 2
    assert "could not be downloaded" not in run.err


def test_channel_and_track_go_together():
    options = options_by_command()
    with_channel = {command for command in options if "--channel" in options[command]}
    assert with_channel == {command for command in options if "--track" in options[command]} > {"identify", "diarize"}


def test_an_error_advises_only_options_that_the_command_has(cli, demo, tmp_path):
    clip = demo / "test/John.opus"
    assert "; give --speaker NAME, a folder with" in cli("enroll", tmp_path / "voices.db", clip).err
    assert "; give a folder with" in cli("evaluate", clip, clip).err


def test_a_newcomers_mistakes_are_told_their_cause(cli, enrolled_file, demo, tmp_path):
    clip, taken = demo / "test/John.opus", tmp_path / "who.flac"
    taken.touch()
    for arguments, message in [
        (("enroll", tmp_path / "new.db", "Ann", clip), "Ann: no such file or folder; check the path, or put --speaker"),
        (("compare", demo / "enroll/LJ", clip), "LJ holds 3 recordings, and this takes one; name a single file"),
        (("search", enrolled_file, "budget"), "put --words before it"),
        (("sample", enrolled_file, "John", taken), "who.flac: exists"),
        (("sample", enrolled_file, "John", tmp_path / "who.wav"), "ends in .flac"),
    ]:
        assert message in cli(*arguments).err
    assert list(tmp_path.iterdir()) == [taken]


def test_explain_says_why_in_words(cli, enrolled_file, demo, tmp_path):
    assert "This is John" in cli("explain", enrolled_file, demo / "test/John.opus", "--out", tmp_path / "why.png").err


def test_help_names_each_value_and_gives_flags_none():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            assert parameter.help, (name, parameter.name)
            is_flag = getattr(parameter, "is_flag", False)
            assert parameter.metavar == "" if is_flag else parameter.metavar, (name, parameter.name)


def test_a_failed_row_is_advised_likewise(capsys, monkeypatch):
    monkeypatch.setattr(advice, "lacking", {"--channel"})
    show([{"path": "--channel.wav", "error": "no speech; check the microphone or --channel"}], {}, as_json=True)
    out, err = capsys.readouterr()
    assert json.loads(out) == {"path": "--channel.wav", "error": "no speech; check the microphone"}
    assert err == "error: --channel.wav: no speech; check the microphone\n"


@pytest.mark.parametrize(
    ("message", "fitted"),
    [
        ("no column; add one, or name one person with --speaker", "no column; add one"),
        ("two voices; enrol a passage; --start and --end choose one", "two voices; enrol a passage"),
        ("It is weak. Lower --start. Try again.", "It is weak. Try again."),
        ("damaged; set one with `earmark enroll --speaker`", None),
        ("--speaker needs a name; try --start-up", None),
    ],
)
def test_advice_that_cannot_be_followed_is_cut_out(message, fitted, monkeypatch):
    monkeypatch.setattr(advice, "lacking", {"--speaker", "--start", "--end"})
    assert advice.fitted(message) == (fitted or message)


def test_every_option_that_a_message_names_exists():
    options, checked = options_by_command(), 0
    for path in Path(earmark.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", node.value))
                assert named <= {"--help", "--version"}.union(*options.values()), (path, node.value)
                for command, rest in re.findall(r"`earmark ([a-z]+)([^`]*)", node.value):
                    assert set(re.findall(r"--[a-z-]+", rest)) <= options[command], (path, node.value)
                    checked += 1
    assert checked > 20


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
