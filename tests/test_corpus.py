import io
import os
import sys
from itertools import permutations
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import pytest
from audio_kinds import wav_bytes
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.comparison.trial_list import read_trials
from earmark.corpus import Recording, recordings, speaker_name
from earmark.corpus.paths import mirrored
from earmark.corpus.sources import given_recordings
from earmark.errors import AudioError, ListError, UsageError

STEREO = wav_bytes(np.tile(np.int16([8192, 16384]), 16000).tobytes(), 16000, 2)
KALDI = {
    "wav.scp": "call audio/a call.wav\n",
    "segments": "u1 call 0 0.25\nu2\tcall  0.5 -1\r\n\n",
    "utt2spk": "u1 007\nu2 张伟\n",
    "text": "u1 good morning\nu2\n",
    "spk2gender": "007 f\n",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def listed(folder, content, **options):
    return recordings([write(folder, {"list.csv": content}) / "list.csv"], **options)


@pytest.mark.parametrize("name", ["张伟", "José", "Ann Lee", "007", "NA", "a/b", "=1+1", "<b>", "x" * 200])
def test_names_stay_text(name, tmp_path):
    assert listed(tmp_path, f"path,speaker\na.wav,{name}\n")[0].speaker == name


def test_names_have_one_spelling():
    assert speaker_name(" Jose\u0301 ") == "Jos\u00e9"


@pytest.mark.parametrize("name", ["", "  ", "a\nb", "a\x1b[0m", "a\udcff", "x" * 201, 7])
def test_bad_names(name):
    with pytest.raises(UsageError):
        speaker_name(name)


def test_recording_names():
    assert Recording("calls/a.wav").name == "calls/a.wav"
    assert Recording(os.fsdecode(b"caf\xe9\n.wav")).name == "caf\\udce9\\n.wav"
    assert Recording((np.zeros(1), 8000)).name == "<array>"
    assert Recording(io.BytesIO()).name == "<stream>"


def test_folders(tmp_path):
    junk = [".DS_Store", "Ann/._a.wav", "Ann/a.txt", "__MACOSX/Ann/a.wav", ".git/a.wav"]
    write(tmp_path, dict.fromkeys(["Bo/book/2/c.flac", "Ann/b.WAV", "Ann/a.mp3", *junk], ""))
    (tmp_path / "Bo" / "loop").symlink_to(tmp_path)
    found = [(r.source.name, r.speaker, r.session) for r in recordings([tmp_path], labelled=True)]
    assert found == [("a.mp3", "Ann", None), ("b.WAV", "Ann", None), ("c.flac", "Bo", "book/2")]
    assert [r.speaker for r in recordings([tmp_path], speaker="Cy")] == ["Cy"] * 3


def test_a_folder_without_speakers_or_audio(tmp_path):
    with pytest.raises(ListError, match="no recordings"):
        recordings([tmp_path])
    assert recordings([write(tmp_path, {"a.wav": ""})])[0].speaker is None
    with pytest.raises(UsageError, match=r"a\.wav has no speaker"):
        recordings([tmp_path], labelled=True)


@pytest.mark.parametrize(
    "content",
    [
        "path,speaker\nx/a.wav,Ann Lee\n",
        "\ufeffpath,speaker\r\nx\\a.wav,Ann Lee\r\n",
        "path,speaker\rx/a.wav,Ann Lee",
        "sep=;\npath;speaker\nx/a.wav;Ann Lee\n;\n",
        "path,speaker\nx/a.wav,Ann\u00a0Lee\n",
        "path\tspeaker\nx/a.wav\tAnn Lee\n",
        'Notes, " SPEAKER" , Path \n"a, ""b""\nc", Ann Lee ,x/a.wav\n',
        "Voices, March\n\npath,speaker,,\n\n,,,\nx/a.wav,Ann Lee,,\npath,speaker,,\n",
    ],
)
def test_lists_as_people_save_them(content, tmp_path):
    assert listed(tmp_path, content) == [Recording(tmp_path / "x" / "a.wav", "Ann Lee")]


@pytest.mark.parametrize(("cell", "seconds"), [("12,5", 12.5), ("0,125", 0.125), ("1200,125", 1200.125)])
def test_a_decimal_comma_is_read_where_it_cannot_mark_thousands(cell, seconds, tmp_path):
    assert listed(tmp_path, f"path;start\na.wav;{cell}\n")[0].start == seconds


def test_a_rejected_claim_is_left_out_however_it_is_spelt(tmp_path):
    rows = [f"{word},A,{word},0.5\n" for word in ("TRUE", "1", "yes", "FALSE", "0", "no")]
    found = listed(tmp_path, "".join(["path,speaker,accepted,probability\n", *rows]), labelled=True)
    assert [r.source.name for r in found] == ["TRUE", "1", "yes"]


def test_an_export_keeps_the_spaces_of_its_names(tmp_path):
    assert listed(tmp_path, "path,speaker,origin\na.flac,Ann\u00a0Lee,a.wav\n")[0].speaker == "Ann\u00a0Lee"


@pytest.mark.parametrize(("on_disk", "typed"), list(permutations(["Jos\u00e9.wav", "Jose\u0301.wav"])))
def test_a_listed_file_is_found_in_either_encoding_of_its_accents(on_disk, typed, tmp_path):
    write(tmp_path, {on_disk: "", "wav.scp": f"u {typed}\n", "trials": f"{typed} {typed}\n"})
    found = listed(tmp_path, f"path\n{typed}\n") + recordings([tmp_path]) + read_trials(tmp_path / "trials").sides[0]
    assert [r.source.samefile(tmp_path / on_disk) for r in found] == [True] * 3


def test_a_workbook_is_not_taken_for_damaged_audio(tmp_path):
    with pytest.raises(ListError, match="save its sheet as CSV"):
        recordings([write(tmp_path, {"list.XLSX": ""}) / "list.XLSX"])


@pytest.mark.parametrize(
    ("source", "message"), [((16000, np.zeros(9)), "rate comes second"), ((bytes(18), 16000), "np.frombuffer")]
)
def test_samples_as_other_libraries_give_them_get_the_remedy(source, message):
    with pytest.raises(UsageError, match=message):
        given_recordings(source)


def test_every_column(tmp_path):
    found = listed(tmp_path, "end,start,gender,text,condition,group,session,speaker,path\n2,.5,f,t,c,g,s,A,/a\n")
    assert found == [Recording(Path("/a"), "A", "s", "g", "c", "t", "f", start=0.5, end=2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,speaker\na.wav,José\n".encode("latin-1"), "line 2: not UTF-8"),
        ("path,speaker\n".encode("utf-16"), "line 1: not UTF-8"),
        ("file,speaker\na.wav,A\n", "no 'path' column"),
        ("path\na.wav\n", "no 'speaker' column"),
        ("path,speaker,Speaker\na.wav,A,B\n", "two 'speaker'"),
        ("path,speaker\n\na.wav,\n", "line 3: the 'speaker' cell"),
        ("path,speaker\na.wav,Lee, Ann\n", "line 2: more cells"),
        ('path,speaker,text\na.wav,A,"oh\nb.wav,B,\n', "line 2: broken quotes"),
        ("path;speaker;start\na.wav;A;1,200\n", "line 2: start is '1,200'"),
        ("path;speaker;accepted;probability\na.wav;A;FALSCH;0\n", "line 2: accepted is 'FALSCH'"),
        ("path,speaker,start,end\na.wav,A,3,2\n", "line 2: end"),
        ("path,speaker\n", "no recordings"),
    ],
)
def test_bad_lists(content, message, tmp_path):
    with pytest.raises(ListError, match=message):
        listed(tmp_path, content, labelled=True)


def test_several_people_never_get_one_name(tmp_path):
    assert [r.speaker for r in listed(tmp_path, "path,speaker\na,Ann\nb,\n", speaker="Ann")] == ["Ann"] * 2
    with pytest.raises(UsageError, match="listed as 'Bo'"):
        listed(tmp_path, "path,speaker\na,Ann\nb,Bo\n", speaker="Ann")


def test_rows_that_name_nobody_are_not_labelled_recordings(tmp_path, caplog):
    content = "path,speaker\na,Ann\nb,unknown\nc,Unknown (SPEAKER_01)\nd,Unknown Soldier\n"
    assert [r.speaker for r in listed(tmp_path, content, labelled=True)] == ["Ann", "Unknown Soldier"]
    assert "left out 2 rows" in caplog.text
    assert len(listed(tmp_path, content)) == len(listed(tmp_path, content, labelled=True, strangers=True)) == 4
    with pytest.raises(ListError, match="no row names anybody"):
        listed(tmp_path, "path,speaker\nb,unknown\n", labelled=True)
    assert len(listed(tmp_path, "path,speaker\nb,unknown\n", labelled=True, speaker="unknown")) == 1


def test_a_table_of_answers_keeps_its_channels_and_names(tmp_path):
    header = "path,channel,speaker,accepted,probability,error\n"
    content = header + "a,1,'=1+1,True,0.9,\nb,0,Bo,False,0.1,\nc,,,,,no such file\n"
    assert listed(tmp_path, content, labelled=True) == [Recording(tmp_path / "a", "=1+1", channel=1)]
    assert len(listed(tmp_path, "path,start,end,speaker,probability\na,1,2,Bo,1\na,2,2,Bo,1\n", labelled=True)) == 1
    assert listed(tmp_path, "path,channel\na,1\n")[0].channel is None


@pytest.mark.parametrize(
    ("kind", "paths", "expected"),
    [
        (PurePosixPath, ["/calls/may/a.wav", "/calls/mayor/a.wav"], ["may/a.wav", "mayor/a.wav"]),
        (PurePosixPath, ["/a.wav"], ["a.wav"]),
        (PureWindowsPath, ["C:/Calls/a.wav", "c:/calls/x/a.wav"], ["a.wav", "x/a.wav"]),
        (PureWindowsPath, ["C:/x/a.wav", "D:/x/a.wav", "//nas/x/a.wav"], ["C/x/a.wav", "D/x/a.wav", "nas/x/a.wav"]),
    ],
)
def test_outputs_mirror_folders_and_drives(kind, paths, expected):
    assert [path.as_posix() for path in mirrored(list(map(kind, paths)))] == expected


def test_kaldi(tmp_path):
    found = recordings([write(tmp_path, KALDI | {"audio/a call.wav": STEREO})], labelled=True)
    assert [(r.speaker, r.session, r.text, r.gender, r.read().seconds) for r in found] == [
        ("007", "call", "good morning", "f", 0.25),
        ("张伟", "call", None, None, 0.5),
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav.scp": "call sox a.sph -t wav - |\n"}, "wav.scp, line 1: .*runs no commands"),
        ({"wav.scp": "call a.wav\ncall b.wav\n"}, "line 2: 'call' is already"),
        ({"segments": "u1 other 0 1\n"}, "'other' is not in wav.scp"),
        ({"segments": "u1 call 0\n"}, "four fields"),
        ({"segments": ""}, "no recordings"),
        ({"utt2spk": "u1 A\n"}, "segments, line 2: 'u2' has no speaker"),
    ],
)
def test_bad_kaldi(files, message, tmp_path):
    with pytest.raises(ListError, match=message):
        recordings([write(tmp_path, KALDI | files)], labelled=True)


def test_each_channel_of_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(STEREO)))
    found = [(r.name, r.channel, r.read().samples[0]) for r in recordings(["-"], channel="each")]
    assert found == [("-", 0, 0.25), ("-", 1, 0.5)]


@pytest.mark.parametrize("channel", [None, 0, "each"])
@pytest.mark.parametrize("source", ["missing.wav", "", "x" * 5000, "a\0b", b"not audio"], ids=range(5))
def test_bad_audio_fails_only_when_read(source, channel):
    (recording,) = recordings([source], channel=channel)
    with pytest.raises(AudioError):
        recording.read()


PIECES = ["path", "speaker", "start", "call", "u1", "1", "-1", "nan", "é", *',;\t"\n\r |\\/\0\ufeff']


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(["list.csv", *KALDI]),
    st.sampled_from([b"", b"path,speaker,start\n", b"call ", b"u1 call "]),
    st.binary(max_size=30) | st.lists(st.sampled_from(PIECES)).map(lambda parts: "".join(parts).encode()),
)
def test_any_list_gives_recordings_or_a_clear_error(tmp_path_factory, name, head, body):
    folder = write(tmp_path_factory.getbasetemp() / "fuzz", KALDI | {name: head + body})
    try:
        found = recordings([folder / name if name == "list.csv" else folder], labelled=True, channel="each")
    except ListError:
        return
    assert found
    assert all(r.speaker == speaker_name(r.speaker) for r in found)
