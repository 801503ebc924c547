"""Every kind of input, through the API and the command line."""

import csv
import io
import json
import resource
import shutil
import sys
import unicodedata
from functools import partial
from pathlib import Path

import audio_kinds as kinds
import numpy as np
import pytest
from faults import Command

from earmark import AudioError, Gallery, GalleryError, ListError, NoSpeechError, Recording, UsageError
from earmark.audio import Sound, read

NAMES = ["张伟", "José", "Ann Lee", "007", "NA", "a/b", "=1+1", "<b>", "[red]x[/]", ":smile:", "x" * 200]


@pytest.fixture(scope="module")
def john(demo):
    return read(demo / "test/John.opus")


@pytest.fixture(scope="module")
def voices(enrolled_file):
    return Gallery(enrolled_file, jobs=1)


@pytest.fixture(scope="module")
def fused(demo, model, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("fused") / "voices.db", "fusion", model=model, jobs=1)
    gallery.enroll_all(demo / "enroll")
    return gallery


def enrolled(gallery):
    return {speaker.speaker: speaker.recordings for speaker in gallery.speakers()}


@pytest.mark.parametrize("name", kinds.SAME_ANSWER)
def test_every_kind_of_file_gets_the_same_name(voices, john, cli, tmp_path, name):
    path = kinds.make(name, john, tmp_path)
    match = voices.identify(path)
    assert cli("identify", voices.path, path, "--json").rows == [match.as_json()]
    assert match.candidates[0].speaker == "John"
    assert match.speaker == "John" or name == "upsampled-telephone.wav"  # too little for builtin to be sure


@pytest.mark.parametrize("name", kinds.SAME_ANSWER)
def test_with_fusion_every_kind_of_file_is_named(fused, john, tmp_path, name):
    assert fused.identify(kinds.make(name, john, tmp_path)).speaker == "John"


@pytest.mark.parametrize("name", kinds.ARRAYS)
def test_every_kind_of_array_gets_the_same_name(voices, john, name):
    assert voices.identify(kinds.ARRAYS[name](john)).speaker == "John"


@pytest.mark.parametrize("name", ["float-above-1.wav", "quiet.wav", "mu-law.wav", "silence-around.wav", "video.mp4"])
def test_awkward_audio_can_be_enrolled(john, demo, tmp_path, name):
    gallery = Gallery(tmp_path / "voices.db", "builtin")
    gallery.enroll("John", kinds.make(name, john, tmp_path))
    assert [gallery.identify(demo / f"test/{v}.opus").speaker for v in ("John", "Cori")] == ["John", None]


def test_upsampled_telephone_audio_does_not_make_strangers_alike(demo, tmp_path):
    john, cori = (tmp_path / "John.wav", tmp_path / "Cori.wav")
    for path in john, cori:
        kinds.upsampled_telephone(path, read(demo / f"test/{path.stem}.opus"))
    gallery = Gallery(tmp_path / "voices.db", "builtin")
    gallery.enroll("John", john)
    assert gallery.identify(cori).speaker is None


@pytest.mark.parametrize("cutoff", [3000, 3400, 5500, 7000])
def test_a_shared_codec_cutoff_does_not_make_strangers_alike(demo, tmp_path, cutoff):
    def cut(name):
        samples = read(demo / f"{name}.opus").at(16000).samples
        passed = np.fft.rfftfreq(len(samples), 1 / 16000) < cutoff
        return np.fft.irfft(np.fft.rfft(samples) * passed, len(samples)), 16000

    gallery = Gallery(tmp_path / "voices.db", "builtin")
    gallery.enroll("John", cut("enroll/John/1"))
    assert [gallery.identify(cut(f"test/{v}")).speaker for v in ("John", "Cori", "LJ")] == ["John", None, None]


def test_each_side_of_a_call(voices, demo, john, cli, tmp_path):
    call, cori = tmp_path / "call.wav", np.resize(read(demo / "enroll/Cori/1.opus").samples, len(john.samples))
    kinds.encode(call, np.stack([john.samples, cori], 1), 16000)
    assert voices.identify(call, channel=1).speaker == "Cori"
    rows = cli("identify", voices.path, call, "--channel", "each", "--json").rows
    assert [(row["channel"], row["speaker"]) for row in rows] == [(0, "John"), (1, "Cori")]
    assert "only 2 channels" in cli("identify", voices.path, call, "--channel", 2).err
    assert cli("enroll", tmp_path / "new.db", call, "--speaker", "Left", "--channel", 0).status == 0
    assert Gallery(tmp_path / "new.db").enroll("Left", (john.samples, 16000)).repeats == 1


def test_one_long_recording_is_a_whole_enrolment(demo, tmp_path):
    samples = np.concatenate([read(path).samples for path in sorted(demo.glob("enroll/John/*"))])
    gallery = Gallery(tmp_path / "voices.db", "builtin")
    gallery.enroll("John", (samples, 16000))
    assert [gallery.identify(demo / f"test/{v}.opus").speaker for v in ("John", "stranger")] == ["John", None]


def allow_memory(megabytes):
    """On top of what the process has mapped already."""
    np.ones((300, 300)) @ np.ones((300, 300))  # BLAS maps its buffer
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + megabytes * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (size, size))


def capped(*arguments):
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    return Command(*arguments, "--jobs", 1, prepare=partial(allow_memory, 100))


def test_half_an_hour_takes_less_memory_than_its_samples(voices, john, tmp_path):
    kinds.half_an_hour(tmp_path / "long.wav", john)  # 115 MB as floats
    command = capped("identify", voices.path, tmp_path / "long.wav", "--json")
    assert command.wait() == 0, command.err
    assert json.loads(command.out)["speaker"] == "John"


def test_limits_are_refused_within_little_memory(gallery, john, tmp_path):
    paths = [kinds.make(name, john, tmp_path) for name in ("25-hours.flac", "65-channels.wav", "1-megahertz.wav")]
    (tmp_path / "crowd.csv").write_text("path,speaker\n" + "".join(f"{n}.wav,{n}\n" for n in range(9_998)))
    for arguments, status, limits in [
        ([*paths, "--speaker", "Sam"], 1, ["24 hours", "limit is 64", "768 kHz"]),
        ([paths[0], "--speaker", "x" * 201], 2, ["limit is 200"]),
        ([tmp_path / "crowd.csv"], 1, ["10,000 speakers"]),
    ]:
        command = capped("enroll", gallery.path, *arguments)
        assert command.wait() == status
        assert all(limit in command.err for limit in limits), command.err
    with pytest.raises(GalleryError, match="10,000 speakers"):
        gallery.enroll_all(tmp_path / "crowd.csv")
    assert len(gallery.speakers()) == 3


def test_names_stay_text(john, cli, tmp_path, monkeypatch):
    path, clip = tmp_path / "voices.db", tmp_path / "10:30 call.wav"
    gallery = Gallery(path, "builtin")
    gallery.enroll_all([Recording((john.samples[800 * n :][:24000], 16000), name) for n, name in enumerate(NAMES)])
    kinds.encode(clip, john.samples, 16000)
    assert cli("enroll", path, clip, "--speaker", unicodedata.normalize("NFD", "José")).status == 0
    assert enrolled(gallery) == dict.fromkeys(NAMES, 1) | {"José": 2}
    assert [row["speaker"] for row in cli("list", path, "--json").rows] == sorted(NAMES)
    assert [line.split("\t")[0] for line in cli("list", path).out.splitlines()[1:]] == sorted(NAMES)
    sheet = {row["speaker"] for row in csv.DictReader(io.StringIO(cli("list", path, "--csv").out))}
    assert sheet ^ set(NAMES) == {"=1+1", "'=1+1"}
    assert [cli("verify", path, name, clip, "--json").rows[0]["speaker"] for name in NAMES] == NAMES
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "300")
    table = cli("list", path).out
    assert "speech seconds" in table
    assert [name for name in NAMES if name not in table] == []


def test_an_untidy_folder(demo, cli, tmp_path):
    for source, target in ("John/1", "007/book/one/A.OPUS"), ("John/2", "007/b.opus"), ("Cori/1", "张伟/a.Opus"):
        (tmp_path / "in" / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(demo / f"enroll/{source}.opus", tmp_path / "in" / target)
    for junk in ".DS_Store", "007/._b.wav", "007/b.txt", "张伟/cover.jpg":
        (tmp_path / "in" / junk).write_text("no audio")
    assert cli("enroll", tmp_path / "voices.db", tmp_path / "in").status == 0
    gallery = Gallery(tmp_path / "voices.db")
    assert enrolled(gallery) == {"007": 2, "张伟": 1}
    assert gallery.enroll_all(tmp_path / "in").repeats == 3


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffpath,speaker\r\nin/a.opus,NA\r\n",
        "path;speaker\nin/a.opus;NA\n",
        "path\tspeaker\nin/a.opus\tNA\n",
        " Speaker , Age , PATH \nNA,40,in/a.opus\n",
        "Our voices\n\npath,speaker\n,\nin\\a.opus,NA\n\n",
    ],
)
def test_untidy_lists(demo, cli, tmp_path, text):
    (tmp_path / "in").mkdir()
    shutil.copy(demo / "test/John.opus", tmp_path / "in/a.opus")
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert cli("enroll", tmp_path / "voices.db", tmp_path / "list.csv", "--json").rows[0]["speaker"] == "NA"
    assert Gallery(tmp_path / "voices.db").enroll_all(tmp_path / "list.csv").repeats == 1


CAUSES = {name: cause for name, (_, cause) in kinds.UNDECODABLE.items()}
CAUSES |= dict.fromkeys(kinds.NO_SPEECH, "no speech") | {"too-short.wav": "s of speech found and 0.3 s is needed"}


@pytest.mark.parametrize("name", kinds.REFUSED)
def test_the_api_refuses_unusable_audio(gallery, john, tmp_path, name):
    path, before = kinds.make(name, john, tmp_path), gallery.speakers()
    for ask in gallery.identify, partial(gallery.verify, "John"), partial(gallery.enroll, "Sam"):
        with pytest.raises(NoSpeechError if name in kinds.NO_SPEECH else AudioError, match=CAUSES[name]) as refusal:
            ask(path)
        assert str(path) in str(refusal.value)
    assert gallery.speakers() == before


def test_a_batch_goes_on_past_unusable_audio(gallery, john, demo, cli, tmp_path):
    paths = [kinds.make(name, john, tmp_path) for name in kinds.REFUSED]
    for name, *rest in ["identify"], ["verify", "John"], ["enroll", "--speaker", "John"]:
        run = cli(name, gallery.path, *rest, *paths, demo / "test/John.opus", "--json")
        errors = {row["path"]: row["error"] for row in run.rows if list(row) == ["path", "error"]}
        assert (run.status, list(errors)) == (1, list(map(str, paths)))
        assert all(CAUSES[path.name] in errors[str(path)] and str(path) in run.err for path in paths)
        assert [row["speaker"] for row in run.rows if "error" not in row] == ["John"]
    assert enrolled(gallery) == {"Cori": 3, "John": 4, "LJ": 3}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("list.csv", "path,speaker\na.wav,José\n".encode("latin-1"), "line 2: not UTF-8"),
        ("list.csv", b"path,who\na.wav,Ann\n", "'speaker' column"),
        ("list.csv", b"file,speaker\na.wav,Ann\n", "'path' column"),
        ("wav.scp", b"a touch ran |\n", "command"),
    ],
)
def test_a_faulty_list_stops_before_any_work(gallery, cli, tmp_path, monkeypatch, name, content, message):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(content)
    Path("utt2spk").write_text("a Ann\n")
    with pytest.raises(ListError, match=message):
        gallery.enroll_all(name)
    run = cli("enroll", "new.db", name)
    assert run.status == 1
    assert message in run.err
    assert {path.name for path in tmp_path.iterdir()} == {"gallery", name, "utt2spk"}


@pytest.mark.parametrize("rate", [70, float("nan"), 0, -1])
def test_false_accept_states_its_range(voices, demo, cli, rate):
    clip = demo / "test/John.opus"
    with pytest.raises(UsageError, match="above 0 and below 1"):
        voices.identify(clip, false_accept=rate)
    for name, *rest in ["identify"], ["verify", "John"]:
        run = cli(name, voices.path, *rest, clip, "--false-accept", rate)
        assert (run.status, run.out) == (2, "")
        assert "above 0 and below 1" in run.err


def test_a_mistyped_gallery_is_not_created(demo, cli, tmp_path):
    for name, *rest in ["identify", demo / "test"], ["list"], ["train"], ["check"], ["export", tmp_path / "out"]:
        run = cli(name, tmp_path / "voice.db", *rest)
        assert run.status == 1
        assert "voice.db: no such gallery" in run.err
    assert not list(tmp_path.iterdir())


def test_a_recording_is_stored_once_and_under_one_name(gallery, john, cli, tmp_path):
    exact = Sound(kinds.int16(john.samples) / np.float32(32768), john.rate)
    wav, flac = (kinds.make(name, exact, tmp_path) for name in ("16-bit.wav", "clip.flac"))
    first = gallery.enroll("John", [wav, wav, flac])
    assert (first.added, first.repeats) == (1, 2)
    with pytest.raises(AudioError, match="already enrolled as John"):
        gallery.enroll("Sam", flac)
    assert cli("enroll", gallery.path, wav, "--speaker", "Sam").status == 1
    assert enrolled(gallery) == {"Cori": 3, "John": 4, "LJ": 3}
