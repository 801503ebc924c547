"""The Python API of a gallery."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from earmark import AudioError, Gallery, GalleryError, NoSpeechError, NotEnrolledError, UsageError
from earmark.audio import read
from earmark.features import vad
from earmark.recognition.model_table import ModelTable
from earmark.recognition.screening import Screening


def counts(gallery):
    return {speaker.speaker: speaker.recordings for speaker in gallery.speakers()}


def test_a_trimmed_recording_stays_a_repeat_when_its_voices_are_heard_otherwise(tmp_path, demo, monkeypatch):
    clips = "enroll/John/1", "test/Cori", "enroll/John/2", "enroll/John/3"
    mixed = np.concatenate([read(demo / f"{clip}.opus").at(16000).samples for clip in clips]), 16000
    gallery = Gallery(tmp_path / "new.db", "builtin", jobs=1)
    assert [note.kind for note in gallery.enroll("John", mixed).notes] == ["trimmed"]
    monkeypatch.setattr(Screening, "voices", lambda _: [])
    assert gallery.enroll("John", mixed).repeats == 1
    with pytest.raises(AudioError, match="already enrolled as John"):
        gallery.enroll("Cori", mixed)


def test_only_its_owner_can_read_a_gallery(tmp_path):
    (tmp_path / "made first.db").touch(0o644)
    for name in "new ?#%20.db", "made first.db":
        assert Gallery(tmp_path / name, "builtin").speakers() == []
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


def test_a_relative_path_keeps_its_meaning(gallery, tmp_path, monkeypatch):
    monkeypatch.chdir(gallery.path.parent)
    relative = Gallery(gallery.path.name)
    monkeypatch.chdir(tmp_path)
    relative.rename("LJ", "Linda")
    assert "Linda" in counts(gallery)


def test_paths_bytes_files_and_arrays_get_the_same_answer(gallery, demo):
    path = demo / "test/John.opus"
    sound = read(path)
    sources = path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes()), (sound.samples, sound.rate)
    first, *others = (gallery.identify(source).candidates for source in sources)
    assert first[0].speaker == "John"
    assert others == [first] * 4


@pytest.mark.parametrize("source", [None, 7, np.zeros(16000), [0.1, 0.2, 0.3], []])
def test_what_is_no_source_is_a_usage_error(gallery, source):
    with pytest.raises(UsageError):
        gallery.identify(source)


def test_enroll_keeps_what_is_usable_and_raises_if_nothing_is(gallery, demo, tmp_path, caplog):
    enrolled = gallery.enroll("Sam", [tmp_path / "missing.wav", demo / "test/stranger.opus"])
    assert (enrolled.added, [failure.path for failure in enrolled.failures]) == (1, [str(tmp_path / "missing.wav")])
    assert "missing.wav" in caplog.text
    assert "too little" in enrolled.speakers[0].advice
    with pytest.raises(AudioError, match=r"missing\.wav"):
        gallery.enroll("Nobody", tmp_path / "missing.wav")
    assert counts(gallery) == {"Cori": 3, "John": 3, "LJ": 3, "Sam": 1}


def test_models_come_out_the_same_however_they_were_reached(gallery, demo, tmp_path):
    clip = demo / "test/Cori.opus"
    expected, stepwise = gallery.identify(clip), Gallery(tmp_path / "stepwise.db", "builtin", jobs=2)
    stepwise.enroll("Cori", demo / "enroll/Cori/1.opus")
    stepwise.enroll("Sam", demo / "test/stranger.opus")
    stepwise.enroll("Other", [demo / "enroll/Cori/2.opus", demo / "enroll/Cori/3.opus"])
    stepwise.enroll("John", [demo / "enroll/John", demo / "test/John.opus"])
    assert stepwise.identify(clip) != expected
    stepwise.enroll("Linda", demo / "enroll/LJ")
    stepwise.merge("Other", "Cori")
    stepwise.remove("Sam")
    stepwise.remove("John", stepwise.recordings("John")[-1].id)
    stepwise.rename("Linda", "LJ")
    assert stepwise.identify(clip) == expected
    stepwise.train()
    assert stepwise.identify(clip) == expected


def test_changes_that_make_no_sense_change_nothing(gallery):
    before = gallery.path.read_bytes()
    for error, change, *arguments in [
        (GalleryError, gallery.rename, "John", "Cori"),
        (UsageError, gallery.rename, "John", " "),
        (NotEnrolledError, gallery.rename, "john", "Jon"),
        (UsageError, gallery.merge, "John", "John"),
        (NotEnrolledError, gallery.merge, "John", "Sam"),
        (NotEnrolledError, gallery.remove, "Sam"),
        (NotEnrolledError, gallery.remove, "John", gallery.recordings("Cori")[0].id),
        (NotEnrolledError, gallery.remove, "John", 10**30),
        (UsageError, gallery.train, "best"),
    ]:
        with pytest.raises(error):
            change(*arguments)
    assert gallery.path.read_bytes() == before


def test_only_train_switches_method(gallery, demo):
    with pytest.raises(UsageError, match="earmark train"):
        Gallery(gallery.path, "ubm")
    expected = gallery.identify(demo / "test/John.opus")
    gallery.train("gmm", components=4)
    gallery.train()
    assert Gallery(gallery.path, components=4).recognizer().classifier
    gallery.train("builtin")
    assert gallery.identify(demo / "test/John.opus") == expected


def test_check_finds_a_mislabelled_clip_a_double_and_a_thin_enrolment(gallery, demo):
    noted = gallery.enroll("Cori", demo / "test/John.opus").notes
    wrong = gallery.recordings("Cori")[-1].id
    assert [note.recording for note in noted] == [wrong]
    assert ("mislabelled", wrong, "John") in {(f.kind, f.recording, f.other) for f in gallery.check()}
    gallery.remove("Cori", wrong)
    gallery.remove("John", gallery.recordings("John")[0].id)
    gallery.enroll("Johnny", [demo / "enroll/John/1.opus", demo / "test/John.opus"])
    findings = gallery.check()
    assert [{f.speaker, f.other} for f in findings if f.kind == "duplicate"] == [{"John", "Johnny"}]
    gallery.enroll("Sam", demo / "test/stranger.opus")
    assert "Sam" in [finding.speaker for finding in gallery.check() if finding.kind == "thin"]


def test_threads_share_a_gallery(gallery, demo):
    with ThreadPoolExecutor(3) as threads:
        changes = [
            threads.submit(gallery.enroll, "Sam", demo / "test/stranger.opus"),
            threads.submit(gallery.remove, "Cori"),
        ]
        answers = list(threads.map(gallery.identify, [demo / "test/John.opus"] * 6))
    assert [change.exception() for change in changes] == [None, None]
    assert {answer.candidates[0].speaker for answer in answers} == {"John"}
    assert gallery.recognizer().names == ["John", "LJ", "Sam"]


def test_a_file_replaced_by_its_backup_is_noticed(gallery, enrolled_file):
    gallery.remove("Cori")
    assert gallery.recognizer().names == ["John", "LJ"]
    shutil.copy(enrolled_file, gallery.path)
    assert gallery.recognizer().names == ["Cori", "John", "LJ"]


def test_a_newcomer_joins_the_models_in_memory_without_a_copy(gallery, demo):
    before = gallery.recognizer()
    assert gallery.recognizer() is before
    gallery.enroll("Sam", demo / "test/stranger.opus")
    old, new = (recognizer.scorers[1].models for recognizer in (before, gallery.recognizer()))
    assert (len(old), len(new)) == (3, 4)
    assert np.shares_memory(old, new)


def test_the_table_reads_only_what_changed_and_never_alters_what_it_gave():
    rng, table, stamps, given = np.random.default_rng(0), ModelTable(), [], []
    kind = np.dtype([("seconds", "f4")])
    for newest in range(100):
        at, asked = int(rng.integers(len(stamps) + 1)), []
        stamps = [[*stamps, newest], [*stamps[:at], newest, *stamps[at + 1 :]], stamps[:-1]][rng.choice([0, 0, 1, 2])]

        def read(n, stamps=stamps, asked=asked):
            asked.append(stamps[n])
            record = np.zeros(2, kind)
            record["seconds"] = stamps[n]
            return record

        given.append((stamps, table.update(stamps, kind, read)))
        assert asked in ([], [newest])
    assert all(records["seconds"].tolist() == [stamps] * 2 for stamps, records in given)


def test_a_gallery_keeps_its_own_false_accept_rate(gallery, demo):
    stranger = demo / "test/stranger.opus"
    assert (gallery.false_accept, gallery.identify(stranger).speaker) == (0.01, None)
    gallery.false_accept = 1 - 1e-15
    reopened = Gallery(gallery.path)
    assert reopened.false_accept == 1 - 1e-15
    assert reopened.identify(stranger) == gallery.identify(stranger, false_accept=1 - 1e-15)
    assert reopened.identify(stranger).speaker is not None
    assert reopened.identify(stranger, false_accept=0.01).speaker is None
    with pytest.raises(UsageError, match="false-accept"):
        gallery.false_accept = 70


def test_each_unknown_says_so_while_the_neural_model_is_missing(gallery, demo, tmp_path):
    waiting, stranger = Gallery(tmp_path / "auto.db", jobs=1), demo / "test/stranger.opus"
    waiting.enroll("John", demo / "enroll/John")
    for answer in waiting.identify(stranger), waiting.verify("John", stranger):
        assert "weaker" in answer.as_json()["note"]
        assert "earmark train" in answer.note
    assert "note" not in waiting.identify(demo / "enroll/John/1.opus").as_json()
    assert gallery.identify(stranger).note is None  # There, builtin was chosen.


def test_the_closed_set_names_a_speaker_whom_the_vad_misses(gallery, demo, monkeypatch):
    gallery.recognizer()
    monkeypatch.setattr(vad, "speech_mask", lambda power: np.zeros(len(power), bool))
    with pytest.raises(NoSpeechError):
        gallery.identify(demo / "test/John.opus")
    assert gallery.identify(demo / "test/John.opus", closed_set=True).speaker == "John"
    with pytest.raises(NoSpeechError):
        gallery.identify((np.random.default_rng(0).normal(0, 0.1, 32000), 16000), closed_set=True)


def test_a_pinned_view_misses_later_changes_which_the_gallery_itself_sees(gallery, demo):
    clip, view = demo / "test/John.opus", gallery.pinned()
    gallery.rename("John", "Jack")
    assert view.identify(clip).speaker == "Jack"
    gallery.rename("Jack", "Jim")
    assert (view.identify(clip).speaker, gallery.identify(clip).speaker) == ("Jack", "Jim")
    gallery.false_accept = 1e-300
    assert (view.identify(clip).speaker, gallery.identify(clip).speaker) == ("Jack", None)


def test_a_name_in_other_capitals_is_pointed_out(gallery, demo):
    clip = demo / "test/John.opus"
    for call in lambda: gallery.verify("john", clip), lambda: gallery.remove("JOHN"):
        with pytest.raises(NotEnrolledError, match="but John is"):
            call()
    assert [(note.kind, note.other) for note in gallery.enroll("john", clip).notes] == [("duplicate", "John")]
    assert not gallery.enroll("john", clip).notes
