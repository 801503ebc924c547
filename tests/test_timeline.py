import csv
import io
import json
import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from html.parser import HTMLParser
from itertools import combinations, groupby

import av
import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

import earmark
from earmark import Gallery, NoSpeechError, Recording, UsageError
from earmark.audio import Sound, read
from earmark.cli import app
from earmark.corpus import recordings
from earmark.diarization import Diarizer, Span
from earmark.parallel import Pool
from earmark.recognition.excerpts import excerpts
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.trainer import Trainer
from earmark.timeline import NamedSegment, Segment, Turn, formats, name_segments, read_segments, timeline

RATE = 16000
NAMES = ["Ann Lee", "<b>", "a/b", "张伟", "=1+1", "R&D --> {x}", '"><script>']


@pytest.fixture(scope="module")
def gallery(demo, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("timeline") / "voices.db", "builtin", jobs=1)
    gallery.enroll_all(demo / "enroll")
    gallery.false_accept = 0.05  # So that no test hangs on the exact place of the threshold.
    return gallery


@pytest.fixture(scope="module")
def talk(demo):
    """Joins turns of (voice, seconds), in which nobody says what they enrolled."""
    said = {who: read(demo / "test" / f"{who}.opus").samples for who in ("Cori", "John", "LJ")}
    said |= {None: read(demo / "test" / "stranger.opus").samples, "pause": np.zeros(1, np.float32)}
    return lambda *turns: np.concatenate([np.resize(said[who], int(seconds * RATE)) for who, seconds in turns])


@pytest.fixture(scope="module")
def meeting(shared, model, tmp_path_factory):
    """A gallery of two real readers, and a talk on another day in which they overlap and two strangers follow."""
    folder, samples = tmp_path_factory.mktemp("meeting"), np.random.default_rng(0).normal(0, 1e-3, 34 * RATE)
    gallery = Gallery(folder / "voices.db", "fusion", model=model, jobs=1)
    lists = {name: recordings([shared / f"talk/practice/{name}.csv"]) for name in ("enroll", "talk")}
    enrolled = list(dict.fromkeys(recording.speaker for recording in lists["enroll"]))
    guests = sorted({recording.speaker for recording in lists["talk"]} - set(enrolled))
    for name, who in zip(("Ann", "Bo"), enrolled, strict=False):
        gallery.enroll(name, [recording.source for recording in lists["enroll"] if recording.speaker == who])
    for who, start, end in (enrolled[0], 0, 10), (enrolled[1], 7, 18), (guests[0], 19, 26), (guests[1], 27, 34):
        said = next(recording for recording in lists["talk"] if recording.speaker == who).read().samples
        samples[start * RATE : end * RATE] += 0.05 * said[RATE:][: (end - start) * RATE] / said.std()
    soundfile.write(folder / "talk.wav", samples, RATE)
    return gallery, folder / "talk.wav"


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


def at(turns, time):
    return {(turn.speaker, turn.voice) for turn in turns if turn.start < time < turn.end}


def test_overlap_gets_both_names_and_strangers_get_numbers(meeting, segmentation, model):
    gallery, path = meeting
    turns = gallery.timeline(path)
    ann, bo = ("Ann", 1), ("Bo", 2)
    assert [at(turns, time) for time in (3, 8.5, 14, 22, 31)] == [{ann}, {ann, bo}, {bo}, {(None, 3)}, {(None, 4)}]
    assert all(turn.probability > 0.7 for turn in turns if turn.speaker and turn.end - turn.start > 3)
    assert all(turn.probability < 0.3 for turn in turns if not turn.speaker)
    anonymous = earmark.diarize(path, jobs=1)
    assert [(t.start, t.end, t.voice) for t in anonymous] == [(t.start, t.end, t.voice) for t in turns]
    assert list(anonymous[0].as_json()) == ["path", "start", "end", "speaker", "voice"]


def test_a_turn_that_is_forced_on_the_wrong_voice_shows_it(meeting, segmentation):
    gallery, path = meeting
    turns = gallery.timeline(Recording(path, end=22), speakers=2)
    assert {(turn.speaker, turn.voice) for turn in turns} == {("Ann", 1), ("Bo", 2)}
    assert turns[-1].start > 18
    assert turns[-1].probability < 0.5 < 0.8 < turns[0].probability


def test_a_room_in_which_hardly_anyone_speaks_has_hardly_any_speech(shared, segmentation):
    assert sum(turn.end - turn.start for turn in earmark.diarize(shared / "ami/trn02.flac", jobs=1)) < 3


@pytest.mark.parametrize("rate", [8000, 44100])
def test_changes_are_found_without_pauses(gallery, talk, rate, segmentation, model):
    sound = Sound(talk(("Cori", 4), ("John", 4.5), (None, 4), ("LJ", 4)), RATE).at(rate)
    turns = gallery.timeline((sound.samples, rate), speakers=4)
    assert [turn.voice for turn in turns] == [1, 2, 3, 4]
    assert speakers(turns)[:2] == ["Cori", "John"]
    assert [turn.start for turn in turns] == pytest.approx([0, 4, 8.5, 12.5], abs=0.5)
    assert list(turns[0].as_json()) == ["path", "start", "end", "speaker", "probability", "voice"]


def test_without_the_models_it_works_and_says_so(cli, gallery, calls):
    for arguments in ["timeline", gallery.path], ["diarize"]:
        result = cli(*arguments, calls / "10:30 call.wav", "--json")
        assert [row["voice"] for row in result.rows] == [1, 2]
        assert result.rows[1]["start"] == pytest.approx(4, abs=0.2)
        assert "Without the segmentation model" in result.err
        assert "Without the neural embedding model" in result.err


@pytest.mark.parametrize("method", ["ubm", "gmm"])
def test_a_papers_method_names_the_voices(demo, talk, tmp_path, method):
    gallery = Gallery(tmp_path / "voices.db", method, jobs=1)
    gallery.enroll_all([Recording(demo / "enroll" / who / f"{n}.opus", who) for who in ("Cori", "John") for n in "12"])
    assert speakers(gallery.timeline((talk(("Cori", 5), ("pause", 1), ("John", 5)), RATE))) == ["Cori", "John"]


def test_only_a_long_pause_ends_a_turn(gallery, talk):
    turns = gallery.timeline((talk(("John", 3), ("pause", 0.3), ("John", 3), ("pause", 70), ("John", 3)), RATE))
    assert [(turn.speaker, turn.voice) for turn in turns] == [("John", 1)] * 2
    assert [turns[0].end, turns[1].start] == pytest.approx([6.3, 76.3], abs=0.35)


def test_turns_cross_the_cuts_between_clips_and_each_voice_is_judged_once(gallery, talk, monkeypatch, model):
    judged, decide = [], Recognizer.decide
    monkeypatch.setattr(Recognizer, "decide", lambda *given: judged.append(given[1].seconds) or decide(*given))
    turns = gallery.timeline((talk(("John", 60), ("Cori", 4)), RATE))
    assert [(turn.speaker, turn.voice) for turn in turns] == [("John", 1), ("Cori", 2)]
    assert turns[1].start == pytest.approx(60, abs=0.75)
    assert judged == pytest.approx([30, 4], rel=0.3)


def test_voices_with_one_name_become_one(gallery, talk, monkeypatch):
    monkeypatch.setattr(Diarizer, "threshold", lambda *_: 9.0)
    recording = Recording((talk(("John", 6), ("pause", 2), ("Cori", 3)), RATE))
    turns = timeline(gallery.recognizer(), recording, false_accept=0.5, diarizer=Diarizer())
    assert [who for who, _ in groupby((turn.speaker, turn.voice) for turn in turns)] == [("John", 1), ("Cori", 2)]
    assert len(turns) <= 3  # The diariser alone makes a voice of each 1.5 s.


def test_every_name_must_pass_the_threshold(gallery, talk):
    turns = gallery.timeline((talk(("Cori", 4), ("John", 4)), RATE), false_accept=1e-200)
    assert [(turn.speaker, turn.voice) for turn in turns] == [(None, 1), (None, 2)]


def test_times_count_from_the_start_of_the_file(gallery, talk):
    (turn,) = gallery.timeline(Recording((talk(("Cori", 4), ("John", 4)), RATE), start=4))
    assert (turn.speaker, turn.start) == ("John", pytest.approx(4, abs=0.35))


def test_silence_is_an_error(gallery):
    for find in gallery.timeline, earmark.diarize:
        with pytest.raises(NoSpeechError):
            find((np.zeros(3 * RATE), RATE))


def test_a_pipe_gives_the_turns_of_its_file(gallery, calls):
    path, (source, sink) = calls / "10:30 call.wav", os.pipe()

    def write():
        with os.fdopen(sink, "wb") as pipe:
            pipe.write(path.read_bytes())

    with ThreadPoolExecutor(1) as thread, os.fdopen(source, "rb") as pipe:
        thread.submit(write)
        assert gallery.timeline(Recording(pipe, title=str(path))) == gallery.timeline(path)


def test_one_long_file_shows_its_progress(gallery, talk, tmp_path):
    soundfile.write(tmp_path / "long.flac", talk(("John", 4), ("pause", 90), ("John", 4)), RATE)
    shown = []

    def progress(results, total, stage):
        return (shown.append((result + 1, total)) for result in results)

    Gallery(gallery.path, pool=Pool(2, progress)).timeline(tmp_path / "long.flac")
    assert shown == [(1, 4), (2, 4), (3, 4), (4, 4)]


@pytest.mark.parametrize("seed", range(4))
def test_turns_are_ordered_and_one_voice_never_overlaps_itself(gallery, talk, seed, segmentation):
    rng = np.random.default_rng(seed)
    cast = ["Cori", "John", "LJ", None, "pause"]
    samples = talk(("LJ", 2), *((cast[rng.integers(5)], rng.uniform(0.05, 2.5)) for _ in range(14)))
    turns = gallery.timeline((samples, RATE))
    assert all(0 <= turn.start < turn.end <= len(samples) / RATE and 0 <= turn.probability <= 1 for turn in turns)
    assert all(a.start <= b.start and (a.voice != b.voice or a.end < b.start) for a, b in combinations(turns, 2))
    numbers = list(dict.fromkeys(turn.voice for turn in turns))
    assert numbers == list(range(1, len(numbers) + 1))


@pytest.mark.parametrize("seed", range(5))
def test_excerpts_are_slices_however_the_audio_arrives(seed):
    rng, samples = np.random.default_rng(seed), np.arange(1000, dtype=np.float32)
    blocks = [Sound(part, 10) for part in np.split(samples, np.sort(rng.integers(1000, size=12)))]
    spans = sorted(Span(start, start + int(rng.integers(1, 20))) for start in rng.integers(110, size=15).tolist())
    expected = [samples[10 * start : 10 * end].tolist() for start, end in spans if start < 100]
    assert [sound.samples.tolist() for sound in excerpts(blocks, spans)] == expected


def test_segments_with_one_label_get_one_name_and_their_own_probabilities(gallery, talk, model):
    recording = Recording((talk(("Cori", 28), ("John", 20), (None, 4)), RATE))
    spans = [(28, 44, "B"), (1, 1.05, "A"), (2, 28, "A"), (48, 52, "C"), (0, 4, None), (90, 95, None), (45, 47, "A")]
    named = name_segments(gallery.recognizer(), recording, [Segment(*s, "words") for s in spans], false_accept=0.01)
    assert speakers(named) == ["John", "Cori", "Cori", None, "Cori", None, "Cori"]
    assert [segment.voice for segment in named] == [2, 1, 1, 3, 1, None, 1]
    assert [(n.start, n.end, n.label, n.text) for n in named] == [(*span, "words") for span in spans]
    assert named[2].probability > 0.7 > 0.1 > named[-1].probability  # The other tool gave John's words to Cori.


def test_diarize_numbers_the_voices_of_subtitles(cli, calls, tmp_path):
    cues = "1\n00:00:00,000 --> 00:00:03,500\nHi.\n\n2\n00:00:04,500 --> 00:00:08,000\nYes.\n"
    (tmp_path / "a.srt").write_text(cues)
    command = "diarize", calls / "10:30 call.wav", "--segments", tmp_path / "a.srt"
    lines = cli(*command, "--format", "srt").out.splitlines()
    assert lines[2::4] == ["unknown (voice 1): Hi.", "unknown (voice 2): Yes."]
    rows = cli(*command, "--speakers", 1, "--json").rows
    assert [row["voice"] for row in rows] == [1, 1]
    assert list(rows[0]) == ["path", "start", "end", "speaker", "voice", "label", "text"]
    assert cli(*command, "--speakers", 500).status == 2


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


def with_tracks(path, *tracks):
    with av.open(path, "w") as output:
        streams = [output.add_stream("pcm_f32le", RATE, layout="mono") for _ in tracks]
        for stream, samples in zip(streams, tracks, strict=True):
            for first in range(0, len(samples), RATE):
                frame = av.AudioFrame.from_ndarray(samples[None, first : first + RATE], format="flt", layout="mono")
                frame.sample_rate, frame.pts = RATE, first
                output.mux(stream.encode(frame))
    return path


def test_people_who_talk_at_once_on_their_own_tracks_are_all_found(gallery, talk, tmp_path):
    tracks = talk(("pause", 1), ("John", 4)), talk(("pause", 5)), talk(("Cori", 5))
    path = with_tracks(tmp_path / "call.mkv", *tracks)
    turns = gallery.timeline(path)
    assert [(turn.speaker, turn.voice) for turn in turns] == [("Cori", 1), ("John", 2)]
    assert [time for turn in turns for time in (turn.start, turn.end)] == pytest.approx([0, 5, 1, 5], abs=0.35)
    assert [turn.voice for turn in earmark.diarize(path)] == [1, 2]
    assert {turn.voice for turn in earmark.diarize(path, speakers=1)} == {1}
    assert speakers(gallery.timeline(path, track=0)) == ["John"]


def test_the_archive_takes_people_on_their_own_tracks_apart_and_keeps_the_mix(gallery, talk, tmp_path):
    path = with_tracks(tmp_path / "call.mkv", talk(("pause", 1), ("John", 4)), talk(("Cori", 5)))
    (recording,) = gallery.discover(path.read_bytes()).recordings
    turns = gallery.archive.search()
    assert [turn.voice for turn in turns] == [1, 2]
    assert [time for turn in turns for time in (turn.start, turn.end)] == pytest.approx([0, 5, 1, 5], abs=0.35)
    assert [gallery.identify(gallery.archive.sample(turn.speaker)).others for turn in turns] == [[], []]
    kept, mix = Recording(gallery.archive.audio(recording)).read(), Recording(path).read()
    assert np.corrcoef(kept.samples[: 4 * RATE], mix.samples[: 4 * RATE])[0, 1] > 0.9


def test_tracks_that_hear_the_same_people_give_each_turn_once(talk, tmp_path):
    samples = talk(("Cori", 4), ("John", 4))
    assert [turn.voice for turn in earmark.diarize(with_tracks(tmp_path / "a.mkv", samples, samples / 4))] == [1, 2]


def test_the_recognisers_note_comes_with_unnamed_turns_alone(cli, gallery, calls, tmp_path, monkeypatch):
    noted, path = replace(gallery.recognizer(), note="weak"), calls / "10:30 call.wav"
    monkeypatch.setattr(Trainer, "recognizer", lambda *_: noted)
    gallery = Gallery(gallery.path)
    assert [turn.note for turn in gallery.timeline(path, false_accept=0.5)] == [None, None]
    (tmp_path / "a.json").write_text('{"segments": [{"start": 0, "end": 3, "text": "Hi."}]}')
    (tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:03,000\nHi.\n")
    for options in [], ["--format", "vtt"], ["--segments", tmp_path / "a.json"], ["--segments", tmp_path / "a.srt"]:
        logging.getLogger("earmark").handlers.clear()
        assert cli("timeline", gallery.path, path, "--false-accept", 1e-200, *options).err.count("note: weak") == 1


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
    turns.append(Turn("b.mp3", 2.5, 4, None, 0, voice=2))
    assert formats.rttm(turns).splitlines() == [
        "SPEAKER 10:30_call 2 0.500 1.500 <NA> <NA> unknown 0.2500 <NA>",
        "SPEAKER b 1 2.000 1.000 <NA> <NA> unknown_(S1) 0.0000 <NA>",
        "SPEAKER b 1 2.500 1.500 <NA> <NA> unknown_(voice_2) 0.0000 <NA>",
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
