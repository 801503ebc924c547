"""Recordings in which several people speak, in enrolment, `check`, `identify` and `verify`."""

import io
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from earmark import AudioError, Gallery, Recording
from earmark.audio import read
from earmark.backend import Decision
from earmark.diarization import Diarizer, Span, Voice
from earmark.gallery import enrolling
from earmark.recognition import identification, main_voice, screening

RATE = 16000


@pytest.fixture(scope="module")
def said(demo):
    """Test clips, which are in no gallery, by the voice's name. `John1` and the like are the enrolled clips."""
    paths = {path.stem: path for path in demo.glob("test/*")}
    paths |= {path.parent.name + path.stem: path for path in demo.glob("enroll/*/*")}
    sounds = {name: read(path).at(RATE).samples for name, path in paths.items()}
    sounds["pause"] = np.zeros(20 * RATE, np.float32)
    return lambda *names: (np.concatenate([sounds[name] for name in names]), RATE)


@pytest.fixture
def empty(tmp_path):
    return Gallery(tmp_path / "empty.db", "builtin", jobs=1)


def seconds(source):
    return len(source[0]) / RATE


def exported(gallery, folder):
    gallery.export(folder)
    (path,) = folder.rglob("*.flac")
    return read(path)


def test_one_voice_is_stored_whole(empty, said, tmp_path):
    samples = (said("John1", "pause", "John2", "John3")[0] * 20000).astype(np.int16)
    assert empty.enroll("John", (samples, RATE)).notes == []
    assert np.array_equal(exported(empty, tmp_path / "out").samples * 32768, samples)


def test_a_dominant_voice_is_enrolled_alone_and_once(empty, said, tmp_path):
    mixed, own = said("John1", "Cori", "pause", "John2", "John3"), said("John1", "John2", "John3")
    (note,) = empty.enroll("John", mixed).notes
    assert (note.kind, note.speaker, note.recording) == ("trimmed", "John", empty.recordings("John")[0].id)
    start, end = map(int, re.search(r"Left out: voice 2 for \d s at 00:(\d\d)-00:(\d\d)\.$", note.message).groups())
    assert (start, end) == pytest.approx((seconds(said("John1")), seconds(said("John1", "Cori"))), abs=1)
    stored = exported(empty, tmp_path / "out")
    assert stored.seconds == pytest.approx(seconds(own), abs=1.5)
    assert empty.verify("John", said("John"))
    assert not empty.verify("John", said("Cori"))
    assert empty.check() == []
    again = empty.enroll("John", mixed)
    assert (again.added, again.repeats, again.notes) == (0, 1, [])


def test_two_equal_voices_are_refused_with_their_times_in_the_file(empty, said):
    source = said("pause", "John1", "Cori1")
    with pytest.raises(AudioError, match="2 voices, and none has two thirds") as refusal:
        empty.enroll("John", Recording(source, start=15))
    times = [int(time) for time in re.findall(r"00:(\d\d)", str(refusal.value))]
    change = seconds(said("pause", "John1"))
    assert times == pytest.approx([20, change, change, seconds(source)], abs=1)
    assert empty.speakers() == []


def test_voices_on_two_channels_are_refused_with_their_channels_even_from_a_pipe(empty, said):
    (john, _), (cori, _) = said("John1"), said("Cori1")
    sides = np.column_stack([np.pad(cori, (len(john), 0)), np.pad(john, (0, len(cori)))])
    soundfile.write(wav := io.BytesIO(), sides, RATE, format="WAV")
    reader, writer = os.pipe()

    def feed():
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(wav.getvalue())

    with ThreadPoolExecutor(1) as threads, os.fdopen(reader, "rb") as pipe:
        threads.submit(feed)
        with pytest.raises(AudioError, match=r"voice 1 for \d s on channel 1, voice 2 for \d s on channel 0"):
            empty.enroll("John", pipe)
    assert empty.enroll("John", (sides, RATE), channel=1).added == 1


def test_check_finds_what_an_earlier_release_let_in(gallery, said, monkeypatch):
    time = np.arange(5 * RATE) / RATE
    beeps = 0.3 * np.sin(2 * np.pi * 440 * time) * (time % 0.5 < 0.3) + 1e-3 * np.sin(time**3 * 9e3)
    with monkeypatch.context() as earlier:
        earlier.setattr(enrolling.Screening, "voices", lambda _: [])
        earlier.setattr(enrolling.Screening, "clips", lambda s: s._method.front_end.enrolled_clips(s._recording))
        gallery.enroll("John", [said("John", "Cori"), (beeps, RATE)])
    mixed, silent = (stored.id for stored in gallery.recordings("John")[-2:])
    assert [(finding.kind, finding.recording) for finding in gallery.check()] == [("mixed", mixed), ("empty", silent)]


@pytest.mark.parametrize(
    ("names", "speaker", "others"),
    [
        (["John", "John", "John"], "John", []),
        (["Cori", "John", "John"], "John", ["Cori"]),
        (["Cori", "stranger", "Cori"], "Cori", [None]),
        (["stranger", "stranger", "stranger", "stranger", "Cori"], None, ["Cori"]),
        (["stranger", "stranger", "stranger", "Cori", "Cori"], "Cori", [None]),
        (["Cori", "John", "Cori", "LJ", "John", "Cori", "Cori"], "Cori", ["John", "LJ"]),
    ],
)
def test_everyone_who_speaks_is_named_and_verified_and_nobody_else(gallery, said, names, speaker, others):
    match = gallery.identify(said(*names))
    assert (match.speaker, match.others) == (speaker, others)
    for name in "Cori", "John", "LJ":
        assert gallery.verify(name, said(*names)).accepted == (name in names)


@pytest.mark.parametrize("method", ["dsw-plus", "svm"])
def test_a_papers_method_names_two_voices(enrolled_file, tmp_path, said, method):
    gallery = Gallery(shutil.copy(enrolled_file, tmp_path), jobs=1)
    gallery.train(method, components=8, classes=4, reanalyse=False)
    match = gallery.identify(said("Cori", "John", "John"))
    assert (match.speaker, match.others) == ("John", ["Cori"])


def test_the_false_accept_rate_is_shared_among_the_voices(gallery, said, monkeypatch):
    recognizer = gallery.recognizer()
    borderline = Decision(np.array([1.0, -9, -9]), np.array([0.008, 1, 1]), np.array([3.0, -9, -9]))
    monkeypatch.setattr(type(recognizer), "decide", lambda *_: borderline)
    one, two = Recording(said("John", "John")), Recording(said("John", "Cori"))
    for recording, rate, passes in (one, 0.01, True), (two, 0.01, False), (two, 0.02, True):
        assert identification.verify(recognizer, 0, recording, rate).accepted == passes
        assert bool(identification.identify(recognizer, recording, false_accept=rate).speaker) == passes


def test_a_short_clip_is_not_screened_and_one_voice_is_not_diarised(gallery, said, monkeypatch):
    monkeypatch.setattr(screening, "diarizer_for", None)
    assert gallery.identify(said("LJ1", "LJ2", "LJ3", "LJ")).speaker == "LJ"
    monkeypatch.setattr(Diarizer, "subsegments", None)
    assert gallery.identify(said("LJ")).speaker == "LJ"


def test_what_is_kept_of_the_main_voice_is_all_of_its_own_and_none_of_the_others():
    rng = np.random.default_rng(0)
    for _ in range(50):
        spans = [Span(a, b - rng.choice([0, 0.9])) for a, b in pairwise(np.cumsum(rng.uniform(1.5, 9, 13)))]
        owners = rng.permutation(12) % 3
        alone = [tuple(span for span, owner in zip(spans, owners, strict=True) if owner == n) for n in range(3)]
        kept = main_voice.main_spans([Voice(n + 1, np.ones(1), 1, alone[n]) for n in range(3)])
        for (start, end), owner in zip(spans, owners, strict=True):
            shared = sum(max(0, min(end, b) - max(start, a)) for a, b in kept)
            assert shared == 0 if owner else shared > end - start - 0.32


def test_real_voices_with_both_models(tmp_path, shared, model, segmentation):
    def joined(*names):
        return np.concatenate([read(shared / "books" / f"{name}.opus").samples for name in names]), RATE

    gallery = Gallery(tmp_path / "real.db", "fusion", jobs=1)
    with pytest.raises(AudioError, match="2 voices"):
        gallery.enroll("A", joined("b116/03", "b1255/04", "b116/04", "b1255/05"))
    (note,) = gallery.enroll("A", joined("b116/00", "b116/01", "b1255/04", "b116/02")).notes
    assert note.kind == "trimmed"
    assert not gallery.verify("A", joined("b1255/05", "b1272/03", "b1272/04"))
    assert gallery.verify("A", joined("b1255/05", "b116/03", "b1272/03", "b1272/04"))
