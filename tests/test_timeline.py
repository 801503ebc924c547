import csv
import io
import json
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from earmark import Gallery, NoSpeechError, Recording, UsageError
from earmark.audio import Sound, read
from earmark.cli import app
from earmark.features import FRONT_END
from earmark.timeline import NamedSegment, Segment, Turn, changes, formats, name_segments, read_segments, voices

RATE = 16000
NAMES = ["Ann Lee", "<b>", "a/b", "张伟", "=1+1", "R&D --> {x}", '"><script>']


@pytest.fixture(scope="module")
def gallery(demo, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("timeline") / "voices.db", "builtin", jobs=1)
    gallery.enroll_all(demo / "enroll")
    return gallery


@pytest.fixture(scope="module")
def talk(demo):
    """Joins turns of (voice, seconds); enrolled voices say what they enrolled, so no test hangs on a threshold."""
    said = {who: read(demo / "enroll" / who / "1.opus").samples for who in ("Cori", "John", "LJ")}
    said |= {None: read(demo / "test" / "stranger.opus").samples, "pause": np.zeros(1, np.float32)}
    return lambda *turns: np.concatenate([np.resize(said[who], int(seconds * RATE)) for who, seconds in turns])


@pytest.fixture
def calls(talk, tmp_path):
    folder = tmp_path / "calls"
    (folder / "may").mkdir(parents=True)
    soundfile.write(folder / "10:30 call.wav", talk(("Cori", 4), ("John", 4)), RATE)
    soundfile.write(folder / "may" / "b.wav", talk(("LJ", 4)), RATE)
    return folder


def run(gallery, *arguments):
    return CliRunner().invoke(app, ["timeline", str(gallery.path), *map(str, arguments), "--jobs", "1"])


def speakers(turns):
    return [turn.speaker for turn in turns]


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_changes_are_found_without_pauses(gallery, talk, rate):
    sound = Sound(talk(("Cori", 3.5), ("John", 3), (None, 4), ("LJ", 3.5)), RATE).at(rate)
    turns = gallery.timeline((sound.samples, rate))
    assert speakers(turns) == ["Cori", "John", None, "LJ"]
    assert [turn.start for turn in turns] == pytest.approx([0, 3.5, 6.5, 10.5], abs=0.35)
    assert list(turns[0].as_json()) == ["path", "start", "end", "speaker", "probability"]


def test_only_a_long_pause_ends_a_turn(gallery, talk):
    turns = gallery.timeline((talk(("John", 3), ("pause", 0.3), ("John", 3), ("pause", 70), ("John", 3)), RATE))
    assert speakers(turns) == ["John", "John"]
    assert [turns[0].end, turns[1].start] == pytest.approx([6.3, 76.3], abs=0.35)


def test_turns_cross_the_cuts_between_clips(gallery, talk):
    turns = gallery.timeline((talk(("Cori", 40), ("John", 30)), RATE))
    assert speakers(turns) == ["Cori", "John"]
    assert turns[1].start == pytest.approx(40, abs=0.35)


def test_every_name_must_pass_the_threshold(gallery, talk):
    assert speakers(gallery.timeline((talk(("Cori", 3), ("John", 3)), RATE), false_accept=1e-200)) == [None]


def test_times_count_from_the_start_of_the_file(gallery, talk):
    (turn,) = gallery.timeline(Recording((talk(("Cori", 4), ("John", 4)), RATE), start=4))
    assert (turn.speaker, turn.start) == ("John", pytest.approx(4, abs=0.35))


def test_silence_is_an_error(gallery):
    with pytest.raises(NoSpeechError):
        gallery.timeline((np.zeros(3 * RATE), RATE))


@pytest.mark.parametrize("seed", range(6))
def test_turns_are_ordered_and_apart(gallery, talk, seed):
    rng = np.random.default_rng(seed)
    cast = ["Cori", "John", "LJ", None, "pause"]
    samples = talk(("LJ", 2), *((cast[rng.integers(5)], rng.uniform(0.05, 1.6)) for _ in range(14)))
    turns = gallery.timeline((samples, RATE))
    assert all(0 <= turn.start < turn.end <= len(samples) / RATE for turn in turns)
    assert all(a.end <= b.start and (a.speaker != b.speaker or b.start - a.end >= 1) for a, b in pairwise(turns))


def test_a_change_moves_to_where_the_spectrum_changes(talk):
    clip = FRONT_END.clip(Sound(talk(("John", 5)), RATE))
    fbank = np.random.default_rng(0).normal(size=clip.fbank.shape)
    fbank[237:] += np.sin(np.arange(80) / 3)
    for guess in (200, 237, 270):
        assert changes._exact(replace(clip, fbank=fbank), np.arange(450), 0, guess, 450) == 237


def test_like_utterances_are_judged_together(gallery, talk, monkeypatch):
    recognizer = gallery.recognizer()
    monkeypatch.setattr(voices, "name", lambda _, heard, __: (None, heard.seconds))
    monkeypatch.setattr(voices, "_REMEMBERED", 2)
    cast = voices.Cast(recognizer, 0.01)

    def utterance(direction):
        heard = recognizer.extract(FRONT_END.clip(Sound(talk(("John", 1)), RATE)))
        for band in heard.bands:
            records = np.zeros(1, [("embedding", "f4", 3)])
            records["embedding"][0, direction] = 1
            heard.bands[band] = type(heard.bands[band]).from_records(records)
        return replace(heard, seconds=1)

    first, second, again, third, forgotten = (cast.add(utterance(n)) for n in (0, 1, 0, 2, 1))
    assert again is first
    assert forgotten is not second
    assert [voice.name[1] for voice in (first, second, third)] == [2, 1, 1]


def test_fusion_keeps_a_stranger_apart(demo, model, talk, tmp_path):
    gallery = Gallery(tmp_path / "voices.db", "fusion", model=model, jobs=1)
    gallery.enroll_all(demo / "enroll")
    turns = gallery.timeline((talk(("Cori", 3), (None, 3), ("LJ", 3), (None, 3), ("Cori", 2)), RATE))
    assert speakers(turns) == ["Cori", None, "LJ", None, "Cori"]
    assert turns[0].probability == turns[-1].probability


def test_segments_with_one_label_get_one_name(gallery, talk):
    recording = Recording((talk(("Cori", 28), ("John", 20), (None, 4)), RATE))
    spans = [(28, 48, "B"), (1, 1.05, "A"), (2, 28, "A"), (48, 52, "C"), (0, 4, None), (90, 95, None)]
    named = name_segments(gallery.recognizer(), recording, [Segment(*span, "words") for span in spans])
    assert speakers(named) == ["John", "Cori", "Cori", None, "Cori", None]
    assert [(n.start, n.end, n.label, n.text) for n in named] == [(*span, "words") for span in spans]


def test_a_bad_file_does_not_stop_a_folder(gallery, calls):
    (calls / "a.wav").write_text("not audio")
    result = run(gallery, calls, "--json")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == 1
    assert [row.get("speaker", "error") for row in rows] == ["Cori", "John", "error", "LJ"]


def test_each_channel_has_its_own_turns(gallery, talk, tmp_path):
    soundfile.write(tmp_path / "call.wav", np.column_stack([talk(("LJ", 4)), talk(("John", 4))]), RATE)
    rows = csv.DictReader(io.StringIO(run(gallery, tmp_path / "call.wav", "--channel", "each", "--csv").stdout))
    assert [(row["channel"], row["speaker"]) for row in rows] == [("0", "LJ"), ("1", "John")]


def test_a_folder_gets_a_file_for_each_call(gallery, calls, tmp_path):
    (calls / "a.wav").touch()
    assert run(gallery, calls, "--format", "vtt", "--out", tmp_path / "out").exit_code == 1
    labels = {path.name: [s.label for s in read_segments(path)] for path in (tmp_path / "out").rglob("*.*")}
    assert labels == {"10:30 call.vtt": ["Cori", "John"], "b.vtt": ["LJ"]}


def test_one_rttm_serves_a_folder(gallery, calls, tmp_path):
    assert run(gallery, calls, "--out", tmp_path / "all.rttm").exit_code == 0
    shutil.copy(calls / "may" / "b.wav", calls / "new.wav")
    result = run(gallery, calls, "--segments", tmp_path / "all.rttm", "--json")
    *rows, missing = sorted(map(json.loads, result.stdout.splitlines()), key=lambda row: "error" in row)
    assert [(row["label"], row["speaker"]) for row in rows] == [(who, who) for who in ("Cori", "John", "LJ")]
    assert "no segments for 'new'" in missing["error"]


def test_subtitles_keep_their_text(gallery, calls, tmp_path):
    (tmp_path / "b.srt").write_text("1\n00:00:00,000 --> 00:00:03,900\nOne & two,\n三.\n", "utf-8")
    result = run(gallery, calls, "--segments", tmp_path, "--format", "srt", "--out", tmp_path / "out")
    assert result.exit_code == 1  # the other call has no subtitles
    named = (tmp_path / "out" / "may" / "b.srt").read_text("utf-8")
    assert named == "1\n00:00:00,000 --> 00:00:03,900\nLJ: One & two,\n三.\n\n"
    overwriting = run(gallery, calls / "may", "--segments", tmp_path / "b.srt", "--out", tmp_path / "b.srt")
    assert "overwrite" in str(overwriting.exception)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--format", "vtt"],
        ["--format", "pdf"],
        ["--format", "rttm"],
        ["--out", "x.doc"],
        ["--format", "html", "--json"],
    ],
)
def test_wrong_usage(gallery, calls, arguments):
    shutil.copy(calls / "may" / "b.wav", calls / "b.wav")
    assert isinstance(run(gallery, calls, *arguments).exception, UsageError)


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(name, tmp_path):
    turns = [NamedSegment(f"{name} x.wav", 3599.9996, 3601.5, name, 0.9, None, name)]
    for form, write in formats.WRITERS.items():
        (tmp_path / f"a.{form}").write_text(write(turns), "utf-8")
    (rttm,), (vtt,), (srt,) = (read_segments(tmp_path / f"a.{form}") for form in ("rttm", "vtt", "srt"))
    assert (rttm.start, vtt.start, srt.start, srt.end) == (3600, 3600, 3600, 3601.5)
    assert (rttm.label, vtt.label) == (name.replace(" ", "_"), name)
    assert vtt.text == srt.text.replace("\u2060", "") == f"{name}: {name}"
    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    parser.feed((tmp_path / "a.html").read_text("utf-8"))
    assert texts.count(name) == 3  # its lane, its row and its words


def test_strangers_in_rttm():
    turns = [Turn("a/10:30 call.wav", 0.5, 2, None, 0.25, channel=1), NamedSegment("b.mp3", 2, 3, None, 0, "S1", "")]
    assert formats.rttm(turns).splitlines() == [
        "SPEAKER 10:30_call 2 0.500 1.500 <NA> <NA> unknown 0.2500 <NA>",
        "SPEAKER b 1 2.000 1.000 <NA> <NA> unknown_(S1) 0.0000 <NA>",
    ]


def test_a_click_on_the_page_plays_that_turn(gallery, calls, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    run(gallery, calls, "--out", tmp_path / "pages" / "calls.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.goto((tmp_path / "pages" / "calls.html").as_uri())
        page.evaluate("void (document.querySelector('audio').onseeked = e => window.firstSeek = e.target.currentTime)")
        page.click(".track a[title^=John]")
        page.wait_for_function("window.firstSeek")
        assert "John" in page.inner_text("tr.playing")
        assert page.evaluate("firstSeek") > 3.6
