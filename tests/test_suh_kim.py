import shutil

import numpy as np
import pytest
import soundfile
import typer
from typer.testing import CliRunner

from earmark.cli.reproduce import reproduce
from earmark.corpus import Recording
from earmark.errors import AudioError, ListError, UsageError
from earmark.evaluation import noisy_corpus, suh_kim
from earmark.evaluation.reproduction import Checkpoints, Table, listed
from earmark.parallel import Pool


@pytest.fixture
def corpus(demo, tmp_path):
    return shutil.copytree(demo / "enroll", tmp_path / "corpus")


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(suh_kim, "COMPONENTS", (8, 16))
    monkeypatch.setattr(suh_kim, "CLASS_GROUPS", ((2, 32), (4,)))


def test_the_command_reports_and_an_interrupted_run_resumes(corpus, tmp_path, monkeypatch):
    app, out = typer.Typer(), tmp_path / "out"
    app.command()(reproduce)
    result = CliRunner().invoke(app, ["suh-kim", str(corpus), "--out", str(out), "--jobs", "1"], catch_exceptions=False)
    text = (out / "report.md").read_text("utf-8")
    assert text in result.stdout
    assert "synthetic noises" in text
    assert f"Test clips: {13 * len(list(corpus.iterdir()))}." in text
    assert (out / "figure-2.png").read_bytes().startswith(b"\x89PNG")

    (lost,) = out.glob("steps/*/svm.npz")
    lost.rename(lost.with_suffix(".part"))
    monkeypatch.setattr(suh_kim.em, "train", None)
    monkeypatch.setattr(suh_kim.Dsw, "learn", None)
    report = suh_kim.reproduce(corpus, out, Pool(1))
    assert report.markdown() == text
    rows = report.tables[0].rows
    assert rows["earmark: ML-GMM"][0] == 0
    assert np.allclose(rows["paper: DSW's error reduction"][:4], [23.85, 10.73, 11.89, 17.90], atol=0.01)


def test_a_clip_without_speech_is_an_error(corpus, tmp_path):
    first, second = sorted(corpus.iterdir())[:2]
    soundfile.write(corpus / "silence.wav", np.zeros(8000), 8000)
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, 80000), 8000)
    (corpus / "enroll.csv").write_text(f"path,speaker\n{first}/1.opus,a\n{second}/1.opus,b\n")
    (corpus / "test.csv").write_text(f"path,speaker\n{second}/1.opus,b\nsilence.wav,b\n")
    report = suh_kim.reproduce(corpus, tmp_path / "out", Pool(1), tmp_path / "hiss.wav")
    assert "Test clips: 8. No speech was found in 4," in report.markdown()
    assert "synthetic" not in report.markdown()
    assert report.tables[0].rows["earmark: ML-GMM"].tolist() == [50] * 5


def test_steps_are_reused_only_for_the_same_audio_labels_and_settings(tmp_path):
    path, runs = tmp_path / "a.wav", iter(range(9))

    def run(speaker="a", settings=1):
        steps = Checkpoints(tmp_path / "out", [Recording(path, speaker)], settings)
        return steps("step", lambda: {"run": np.array(next(runs))})["run"]

    path.write_bytes(b"one")
    assert [run(), run(), run(speaker="b"), run(settings=2), run()] == [0, 0, 1, 2, 0]
    path.write_bytes(b"two")
    assert run() == 3


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_timit_is_split_evenly_with_the_shared_sentences_enrolled(tmp_path, monkeypatch, case):
    monkeypatch.setattr(noisy_corpus, "SPEAKERS", 3)
    for folder in [
        "TRAIN/DR1/FAAA0",
        "TRAIN/DR1/MBBB0",
        "TRAIN/DR2/MCCC0",
        "TEST/DR1/FDDD0",
        "TEST/DR8/MEEE0",
    ]:
        (tmp_path / case(folder)).mkdir(parents=True)
        for sentence in ["SA1", "SA2", "SI1", "SI2", "SI3", "SX1", "SX2", "SX3", "SX4", "SX5"]:
            for suffix in ".WAV", ".PHN", ".WAV.wav":
                (tmp_path / case(f"{folder}/{sentence}{suffix}")).touch()
    split = noisy_corpus.timit(tmp_path)
    assert split == noisy_corpus.timit(tmp_path)
    assert len({recording.speaker for recording in split.recordings}) == 3
    for halves in zip(split.enroll, split.test, strict=True):
        enrolled, tested = ({r.source.name.upper()[:3] for r in half} for half in halves)
        assert [len(half) for half in (*halves, enrolled, tested)] == [5] * 4
        assert enrolled > {"SA1", "SA2"}
        assert not enrolled & tested


def test_enrolment_and_test_noise_do_not_overlap(tmp_path):
    time = np.arange(16000) / 8000
    soundfile.write(tmp_path / "tones.wav", np.sin(2 * np.pi * np.where(time < 1, 500, 2000) * time) / 2, 8000)
    (first,), (second,) = noisy_corpus.noise_halves([Recording(tmp_path / "tones.wav")])
    assert [np.abs(np.fft.rfft(half)).argmax() for half in (first, second)] == [500, 2000]


def test_bad_inputs_name_the_remedy(corpus, tmp_path):
    with pytest.raises(ListError, match="no two speakers"):
        noisy_corpus.timit(next(corpus.iterdir()))
    soundfile.write(tmp_path / "quiet.wav", np.zeros(8000), 8000)
    with pytest.raises(AudioError, match=r"quiet\.wav.*silence"):
        noisy_corpus.noise_halves([Recording(tmp_path / "quiet.wav")])
    with pytest.raises(UsageError, match="--out"):
        Checkpoints(tmp_path / "quiet.wav", [])
    with pytest.raises(AudioError, match=r"gone\.wav"):
        Checkpoints(tmp_path, [Recording(tmp_path / "gone.wav")])
    (corpus / "enroll.csv").write_text("path,speaker\na.wav,a\n")
    (corpus / "test.csv").write_text("path,speaker\nb.wav,b\n")
    with pytest.raises(ListError, match=r"b is not in enroll\.csv"):
        listed(corpus)


def test_a_table_leaves_unknown_values_blank():
    lines = Table("T", ["a", "b"], {"row": [1.5, np.nan]}).markdown().splitlines()
    assert lines[2:] == ["|     |    a |   b |", "| --- | ---: | --: |", "| row | 1.50 |     |"]
