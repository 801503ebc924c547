"""The archive, on conversations that are made of the demo voices."""

import io
import json
import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import chain

import numpy as np
import pytest
import soundfile

from earmark import Gallery, GalleryError, ListError, NotEnrolledError, Recording, UsageError
from earmark.audio import Sound, read
from earmark.audio.opus import encode_opus, silence_opus
from earmark.gallery import catalogue
from earmark.gallery.archive import archive, discovery, queries
from earmark.gallery.archive.duplicates import alike
from earmark.gallery.spans import without
from earmark.transcripts import parse_transcript
from earmark.transcripts.times import timestamp

TALKS = {
    "monday": ["enroll/Cori/1", "enroll/John/1", "enroll/Cori/2"],
    "tuesday": ["enroll/John/2", "enroll/LJ/1", "enroll/John/3", "enroll/LJ/2"],
    "wednesday": ["enroll/LJ/3", "enroll/Cori/3"],
}
CAST = [[clip.split("/")[1] for clip in clips] for clips in TALKS.values()]
NAMES = {"Speaker 1": "Cori", "Speaker 2": "John", "Speaker 3": "LJ"}


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, parameters).fetchall()


@pytest.fixture(scope="module")
def pile(tmp_path_factory, demo):
    """A WAV file for each talk, beside a transcript as Zoom writes it. Each cue's words name the clip."""
    folder = tmp_path_factory.mktemp("pile")
    for title, clips in TALKS.items():
        parts, cues, now = [], ["WEBVTT\n"], 0
        for clip in clips:
            sound = read(demo / f"{clip}.opus")
            parts += [sound.samples, np.zeros(8000)]
            name, number = clip.split("/")[1:]
            cues.append(f"{timestamp(now)} --> {timestamp(now + sound.seconds)}\n{name}: Été {name.lower()}{number}.\n")
            now += sound.seconds + 0.5
        soundfile.write(folder / f"{title}.wav", np.concatenate(parts), 16000)
        (folder / f"{title}.vtt").write_text("\n".join(cues), "utf-8")
    return folder


@pytest.fixture(scope="module")
def discovered(pile, tmp_path_factory, model, segmentation):
    """A gallery of the pile, of which wednesday came as an upload."""
    gallery = Gallery(tmp_path_factory.mktemp("discovered") / "pile.db", "fusion", jobs=1)
    gallery.discover([pile / "monday.wav", pile / "tuesday.wav"])
    upload = Recording(io.BytesIO((pile / "wednesday.wav").read_bytes()), title="wednesday")
    gallery.discover(upload, segments=parse_transcript((pile / "wednesday.vtt").read_bytes(), "wednesday.vtt"))
    return gallery.path


@pytest.fixture
def found(discovered, tmp_path):
    return Gallery(shutil.copy(discovered, tmp_path), jobs=1)


@pytest.fixture
def named(found):
    for provisional, name in NAMES.items():
        found.rename(provisional, name)
    return found


@pytest.fixture
def no_analysis(monkeypatch):
    monkeypatch.setattr(discovery, "analyse", lambda *_, **__: pytest.fail("a recording was analysed again"))


def cast(gallery):
    """Who says each cue of each recording."""
    ids = [recording.id for recording in gallery.archive.recordings()]
    return [[row.speaker for row in gallery.archive.search(recording=n, segments=True)] for n in ids]


def turn_of(gallery, words):
    (turn,) = gallery.archive.search(words=words)
    return turn


def test_each_voice_is_one_provisional_speaker_across_recordings(found):
    assert [[NAMES[name] for name in talk] for talk in cast(found)] == CAST
    assert {(p.speaker, p.provisional, p.appearances) for p in found.archive.people()} == {(n, True, 2) for n in NAMES}
    assert sql(found.path, "SELECT count(*) FROM cache") == [(0,)]


def test_a_name_that_is_given_once_is_in_every_recording_and_in_identify(named, demo):
    assert cast(named) == CAST
    assert not any(person.provisional for person in named.archive.people())
    for name in NAMES.values():
        assert named.identify(demo / f"test/{name}.opus").speaker == name
        assert named.identify(named.archive.sample(name)).speaker == name


def test_search_finds_people_and_words_and_adds_up_to_the_talk_time(named):
    assert [turn.text for turn in named.archive.search("John") if turn.text] == [f"Été john{n}." for n in (1, 2, 3)]
    assert turn_of(named, "e\u0301TÉ  LJ2").speaker == "LJ"
    times = named.archive.talk_time()
    assert len(times) == 6
    for row in times:
        turns = named.archive.search(row.speaker, recording=row.recording)
        assert row.speech_seconds == pytest.approx(sum(turn.end - turn.start for turn in turns), abs=0.01)
    assert sum(row.share for row in times) == pytest.approx(3, abs=0.001)
    assert named.archive.talk_time("LJ", recording=2) == [t for t in times if (t.speaker, t.recording) == ("LJ", 2)]


def test_a_limited_search_gives_the_first_turns_and_reads_no_later_recording(found, monkeypatch):
    everything, turns, calls = found.archive.search(), queries.turns, []
    monkeypatch.setattr(archive, "_RECORDINGS_AT_ONCE", 1)
    assert all(found.archive.search(limit=n) == everything[:n] for n in range(1, len(everything) + 2))
    monkeypatch.setattr(queries, "turns", lambda *given, **options: calls.append(1) or turns(*given, **options))
    assert (found.archive.search(limit=2), calls) == (everything[:2], [1])


def test_a_file_is_analysed_once_and_followed_when_it_moves(found, pile, tmp_path, no_analysis):
    turns, before = found.archive.search(), found.path.read_bytes()
    assert found.discover([pile / "monday.wav", pile / "tuesday.wav"]).repeats == 2
    assert found.path.read_bytes() == before
    copy = shutil.copy(pile / "monday.wav", tmp_path / "copy.wav")
    assert found.discover(copy).recordings == [1]
    assert found.archive.audio(1) == pile / "monday.wav"
    sql(found.path, "UPDATE archive SET file = ? WHERE id = 1", bytes(tmp_path / "gone.wav"))
    assert found.archive.audio(1) is None
    found.discover(copy)
    assert (found.archive.audio(1), found.archive.recordings()[0].path) == (copy, str(copy))
    assert [(t.id, t.text) for t in found.archive.search()] == [(t.id, t.text) for t in turns]


def test_the_same_sound_in_another_format_is_one_recording(pile, tmp_path, monkeypatch, cli):
    gallery, sound = Gallery(tmp_path / "new.db", "builtin", jobs=1), read(pile / "monday.wav")
    soundfile.write(video := tmp_path / "a.wav", sound.samples, 16000)
    copy = np.concatenate([np.zeros(300), sound.samples / 2, np.zeros(4000)]).astype(np.float32)
    (tmp_path / "b.opus").write_bytes(encode_opus([Sound(copy, 16000)]))
    shutil.copy(pile / "monday.vtt", tmp_path / "b.vtt")
    other = Recording((np.roll(sound.samples, 100_000), 16000), title=str(video))
    done = gallery.discover([video, tmp_path / "b.opus", other])
    assert (done.recordings, done.added, done.repeats) == ([1, 1, 2], 2, 1)
    assert turn_of(gallery, "john1").recording == 1
    assert f"{video} (2)" in cli("search", gallery.path, "--format", "txt").out
    monkeypatch.setattr(discovery, "analyse", None)
    assert gallery.discover([tmp_path / "b.opus", video]).repeats == 2
    gallery.archive.drop(1)
    assert b"b.opus" not in gallery.path.read_bytes()


def test_different_sounds_are_not_alike_in_loudness():
    rng = np.random.default_rng(0)
    for _ in range(200):
        count, spread = rng.integers(15, 60), rng.choice([0.5, 2, 20])
        first, second = rng.normal(100, spread, (2, count)).round().astype("u1")
        assert not alike(first.tobytes(), second.tobytes())
    speech, silence = rng.integers(40, 80, (2, 20), "u1"), bytes([200] * 500)
    assert alike(speech[0].tobytes() + silence, (speech[0] + 9).tobytes() + silence)
    assert not alike(speech[0].tobytes() + silence, speech[1].tobytes() + silence)
    assert not alike(silence, silence)


def test_a_later_transcript_replaces_the_words_and_is_split_between_speakers(named, pile, tmp_path, no_analysis):
    cues = named.archive.search(recording=1, segments=True)
    words = [{"word": f" w{n}", "start": c.start + 1, "end": c.start + 2} for n, c in enumerate(cues)]
    segments = [{"start": 0, "end": cues[-1].end, "text": " w0 w1 w2", "words": words}]
    segments.append({"start": 90, "end": 91, "text": "Thanks for watching."})
    (tmp_path / "monday.json").write_text(json.dumps({"segments": segments}))
    named.discover(pile / "monday.wav", segments=tmp_path)
    said = [(row.speaker, row.text) for row in named.archive.search(recording=1, segments=True)]
    assert said == [("Cori", "w0"), ("John", "w1"), ("Cori", "w2"), (None, "Thanks for watching.")]


def test_an_enrolment_takes_over_the_provisional_speaker(found, demo, no_analysis):
    found.enroll("Ann", demo / "test/Cori.opus")
    found.enroll("Guest", demo / "test/stranger.opus")
    assert [speaker.speaker for speaker in found.speakers()] == ["Ann", "Guest", "Speaker 2", "Speaker 3"]
    assert [row.recording for row in found.archive.talk_time("Ann")] == [1, 3]
    assert found.archive.search("Guest") == []
    assert found.identify(demo / "enroll/Cori/3.opus").speaker == "Ann"


def test_moving_one_voice_splits_a_wrong_merge_everywhere(named, demo):
    named.merge("LJ", "Cori")
    assert cast(named)[2] == ["Cori", "Cori"]
    assert named.archive.move(turn_of(named, "lj1").id, whole_voice=True) == "Speaker 4"
    named.rename("Speaker 4", "LJ")
    assert cast(named) == CAST
    assert [named.identify(demo / f"test/{name}.opus").speaker for name in ("LJ", "Cori")] == ["LJ", "Cori"]


def test_a_merge_reads_no_audio_and_moving_an_enrolled_recording_undoes_it(named, monkeypatch):
    (sample,) = named.recordings("LJ")
    with monkeypatch.context() as patch:
        patch.setattr(catalogue, "flac", lambda *_: pytest.fail("stored audio was read"))
        named.merge("LJ", "John")
    assert named.move(sample.id, "LJ") == "LJ"
    assert cast(named) == CAST


def test_a_correction_sticks_against_what_the_voice_sounds_like(named, demo):
    named.archive.move(turn_of(named, "cori3").id, "John")
    named.enroll("Cori", demo / "test/Cori.opus")
    assert cast(named) == [*CAST[:2], ["LJ", "John"]]


def test_a_moved_turn_takes_its_words_time_and_audio_along(named, demo):
    turn, before = turn_of(named, "john3"), {p.speaker: p.speech_seconds for p in named.archive.people()}
    named.archive.move(turn.id, "Cori")
    assert cast(named)[1] == ["John", "LJ", "Cori", "LJ"]
    after = {person.speaker: person.speech_seconds for person in named.archive.people()}
    assert after["Cori"] - before["Cori"] == pytest.approx(turn.end - turn.start, abs=0.02)
    assert sum(after.values()) == pytest.approx(sum(before.values()), abs=0.03)
    query = "SELECT spans FROM samples JOIN voices ON voice = id WHERE recording = 2 AND number = 1"
    assert np.frombuffer(sql(named.path, query)[0][0]).max() <= turn.start + 0.01
    assert len(named.recordings("Cori")) == 2


def test_a_correction_that_cannot_be_made_changes_nothing(named):
    turn = turn_of(named, "john3")
    sql(named.path, "UPDATE turns SET end = start + 0.2 WHERE id = ?", turn.id)
    before = named.path.read_bytes()
    with pytest.raises(UsageError, match="too little speech"):
        named.archive.move(turn.id, "Somebody")
    for wrong in (
        lambda: named.archive.move([turn.id, 10**30], "Cori"),
        lambda: named.move(10**30, "Cori"),
        lambda: named.archive.drop(10**30),
        lambda: named.archive.search("Nobody"),
        lambda: named.archive.audio(9),
    ):
        with pytest.raises(NotEnrolledError):
            wrong()
    assert named.path.read_bytes() == before


def test_nothing_of_a_removed_person_is_left_in_the_archive(named, pile, no_analysis):
    own = "IN (SELECT voices.id FROM voices JOIN speakers ON speaker = speakers.id WHERE name = 'Cori')"
    tables = ("vector", "embeddings"), ("vector", "turns"), ("opus", "samples")
    blobs = [
        blob
        for column, table in tables
        for (blob,) in sql(named.path, f"SELECT {column} FROM {table} WHERE voice {own}")
    ]
    secrets = {blob[n : n + 24] for blob in filter(None, blobs) for n in range(150, len(blob) - 24, 3000)}
    upload = named.archive.audio(3)
    secrets |= {b"Cori", b"cori1", b"cori2", b"cori3", upload[-9000:][:24], upload[-7000:][:24]}
    spoken, others = turn_of(named, "cori3"), [turn for turn in named.archive.search() if turn.speaker != "Cori"]
    assert sum(secret in named.path.read_bytes() for secret in secrets) > 20
    named.remove("Cori")
    named.discover(pile)  # The transcripts that lie there must not bring the words back.
    assert [secret for secret in secrets if secret in named.path.read_bytes()] == []
    assert [(t.id, t.text) for t in named.archive.search()] == [(t.id, t.text) for t in others]
    before, after = read(upload).samples, read(named.archive.audio(3)).samples
    first, last = round(spoken.start * 16000), round(spoken.end * 16000)
    assert np.abs(after[first:last]).max() < 1e-3 < 0.1 < np.abs(before[first:last]).max()
    np.testing.assert_array_equal(after[: first - 2000], before[: first - 2000])


def test_a_recording_of_a_removed_person_alone_loses_its_path_and_is_not_added_again(tmp_path, demo):
    gallery = Gallery(tmp_path / "new.db", "builtin", jobs=1)
    sources = [demo / "enroll/John/1.opus", Recording((demo / "test/John.opus").read_bytes(), title="John calls")]
    for person in gallery.discover(sources).people:
        gallery.remove(person.speaker)
    again = gallery.discover(sources)
    assert (again.people, again.repeats) == ([], 2)
    assert [(each.path, each.audio_kept) for each in gallery.archive.recordings()] == [("(erased)", False)] * 2
    assert b"John" not in gallery.path.read_bytes()
    assert gallery.archive.opus(1) is None


def test_a_segment_that_holds_words_of_a_removed_person_goes_too(named, pile):
    cues = named.archive.search(recording=1, segments=True)
    both = {"start": 0, "end": cues[1].start + 3, "text": "Hello. It is a secret."}
    segments = [both, {"start": cues[2].start, "end": cues[2].end, "text": "Bye."}]
    # John also speaks over Cori, who is given those words.
    segments.insert(0, {"start": 2, "end": 2.8, "text": "Not so."})
    sql(named.path, "INSERT INTO turns VALUES (NULL, ?, 2.1, 2.8, 1, NULL)", cues[1].voice)
    named.archive.add_transcript(1, parse_transcript(json.dumps({"segments": segments}).encode(), "a.json"))
    assert turn_of(named, "secret").speaker == turn_of(named, "not so").speaker == "Cori"
    named.remove("John")
    with pytest.raises(UsageError, match="someone was removed"):
        named.archive.add_transcript(1, pile / "monday.vtt")
    assert [row.text for row in named.archive.search(recording=1, segments=True)] == ["Bye."]


def test_removing_a_last_recording_frees_the_voices_and_keeps_the_words(named):
    named.remove("John", named.recordings("John")[0].id)
    assert cast(named) == [[name.replace("John", "Speaker 4") for name in talk] for talk in CAST]


def test_dropping_recordings_erases_them_and_keeps_only_those_who_were_named(found, demo):
    found.rename("Speaker 1", "Cori")
    assert found.archive.drop(1) == []
    assert b"monday" not in found.path.read_bytes()
    assert b"cori1" not in found.path.read_bytes()
    assert [stored.path for stored in found.recordings("Cori")] == ["wednesday"]
    found.archive.drop(2)
    assert found.archive.drop(3) == ["Cori"]
    assert [speaker.speaker for speaker in found.speakers()] == ["Cori"]
    assert found.identify(demo / "test/Cori.opus").speaker == "Cori"


def test_the_archive_survives_a_change_of_model(found, demo):
    found.train("builtin")
    found.enroll("John", demo / "test/John.opus")
    assert {model[:4] for (model,) in sql(found.path, "SELECT model FROM embeddings")} == {"gmm:"}
    found.train("fusion")
    found.discover(demo / "test/LJ.opus")
    assert found.archive.recordings()[-1].speakers == ["Speaker 3"]
    assert cast(found)[1] == ["John", "Speaker 3", "John", "Speaker 3"]


def test_without_any_model_it_links_the_same_voices_and_says_what_is_lost(pile, tmp_path, cli, demo):
    path, missing = tmp_path / "new.db", tmp_path / "missing.wav"
    soundfile.write(silent := tmp_path / "silent.wav", np.zeros(32000), 16000)
    run = cli("discover", path, pile, missing, silent, pile / "monday.wav", "--json", "--jobs", 2)
    assert run.status == 1
    assert "no neural model" in run.err
    assert "3 added, 1 there already, 2 failed" in run.err
    assert list(run.rows[0]) == ["speaker", "provisional", "appearances", "speech_seconds"]
    assert [row["path"] for row in run.rows[-2:]] == [str(missing), str(silent)]
    # A person may be split, but no speaker may hold two people.
    pairs = set(zip(chain(*cast(Gallery(path))), chain(*CAST), strict=True))
    assert len(pairs) == len(dict(pairs)) <= 4
    assert cli("enroll", path, demo / "test/John.opus", "--speaker", "=John").status == 0
    assert "'=John" in cli("search", path, "--talk-time", "--csv").out


def test_the_commands(found, cli, tmp_path):
    path = found.path
    assert cli("sample", path, "Speaker 2", tmp_path / "who.flac").status == 0
    assert 4 < read(tmp_path / "who.flac").seconds <= 15
    assert cli("sample", path, "Speaker 1", tmp_path / "who.flac").status == 2
    cli("rename", path, "Speaker 2", "John")
    rows = cli("search", path, "John", "--json").rows
    assert rows == [turn.as_json() for turn in found.archive.search("John")]
    assert {"path", "start", "end", "speaker", "probability", "voice", "text"} < set(rows[0])
    assert "John: Été john2." in cli("search", path, "--recording", 2, "--format", "srt").out
    assert cli("search", path, "--format", "srt").status == 2
    assert "Moved to Speaker 1" in cli("move", path, "Speaker 1", "--turn", rows[0]["id"], "--whole-voice").err
    assert cli("move", path, "John").status == 2
    assert cli("drop", path, 1).status == 0
    listed = cli("archive", path, "--json").rows
    assert [(row["id"], row["audio_kept"], row["has_transcript"]) for row in listed] == [
        (2, False, True),
        (3, True, True),
    ]


def test_others_read_and_write_while_a_recording_is_analysed(gallery, demo):
    other, seconds = Gallery(gallery.path, jobs=1), []

    def interfere(done):
        if not seconds:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(other.rename, "John", "Jon").result(timeout=30)
        seconds.append(done)

    clip = demo / "test/John.opus"
    assert [person.speaker for person in gallery.discover(clip.read_bytes(), progress=interfere).people] == ["Jon"]
    assert seconds[-1] == pytest.approx(read(clip).seconds)


def test_each_channel_gets_only_its_own_words(pile, tmp_path):
    samples, cues = read(pile / "monday.wav").samples, parse_transcript((pile / "monday.vtt").read_bytes(), "a.vtt")
    johns = (np.arange(len(samples)) / 16000 - cues.segments[1].start) // (
        cues.segments[2].start - cues.segments[1].start
    ) == 0
    soundfile.write(tmp_path / "call.wav", np.column_stack([samples * ~johns, samples * johns]), 16000)
    gallery = Gallery(tmp_path / "new.db", "builtin", jobs=1)
    gallery.discover(tmp_path / "call.wav", channel="each", segments=cues)
    said = [(row.channel, row.text) for row in gallery.archive.search(segments=True)]
    assert said == [(0, "Été cori1."), (0, "Été cori2."), (1, "Été john1.")]
    played = np.abs(read(gallery.archive.opus(2)).samples[: len(johns)])
    assert played[johns].mean() > 100 * played[~johns].mean()


def test_a_passage_is_enrolled_and_listed_with_its_span_and_date(pile, tmp_path, cli):
    path, talk = tmp_path / "new.db", pile / "monday.wav"
    for wrong in ["--start", "5", "--end", "0:04"], ["--start", "soon"], ["--end", "3", pile / "tuesday.wav"]:
        assert cli("enroll", path, talk, "--speaker", "Cori", *wrong).status == 2
    assert not path.exists()
    assert cli("enroll", path, talk, "--speaker", "Cori", "--start", 1, "--end", "0:04.5").status == 0
    (row,) = cli("list", path, "Cori", "--json").rows
    assert (row["start"], row["end"]) == (1, 4.5)
    assert abs(datetime.fromisoformat(row["added"]) - datetime.now(UTC)) < timedelta(minutes=5)
    np.testing.assert_array_equal(
        read(Gallery(path).archive.sample("Cori")).samples, read(talk, start=1, end=4.5).samples
    )


def test_everyone_whom_a_transcript_names_is_enrolled(pile, tmp_path, demo, cli):
    path, rttm = tmp_path / "new.db", tmp_path / "monday.rttm"
    run = cli("enroll", path, pile / "tuesday.wav", "--segments", pile / "tuesday.vtt", "--json")
    assert [(row["speaker"], row["recordings"]) for row in run.rows] == [("John", 2), ("LJ", 2)]
    rows = [(0, 6, "Cori"), (4, 1, "unknown"), (900, 5, "Cori"), (990, 5, "Ghost")]
    rttm.write_text("".join(f"SPEAKER monday 1 {a} {b} <NA> <NA> {name} <NA> <NA>\n" for a, b, name in rows))
    gallery = Gallery(path, jobs=1)
    (failure,) = gallery.enroll_all(pile / "monday.wav", segments=rttm).failures
    assert "no passage of Ghost" in failure.error
    assert [(stored.start, stored.end) for stored in gallery.recordings("Cori")] == [(0, 4), (5, 6)]
    for name in NAMES.values():
        assert gallery.identify(demo / f"test/{name}.opus", closed_set=True).speaker == name
    with pytest.raises(ListError, match="no passage in which Sam"):
        gallery.enroll_all(pile / "monday.wav", segments=rttm, speaker="Sam")


def test_a_backup_is_whole_private_and_never_half_of_a_change(gallery, tmp_path, cli, demo):
    target = tmp_path / "copy.db"
    with closing(sqlite3.connect(gallery.path)) as writer, ThreadPoolExecutor(1) as thread:
        writer.execute("UPDATE speakers SET name = 'Half' WHERE name = 'LJ'")
        copying = thread.submit(gallery.backup, target)
        writer.execute("UPDATE speakers SET name = 'Whole' WHERE name = 'Half'")
        writer.commit()
        copying.result(timeout=30)
    assert target.stat().st_mode & 0o777 == 0o600
    assert Gallery(target).identify(demo / "test/LJ.opus", closed_set=True).speaker == "Whole"
    assert "overwrites nothing" in cli("backup", gallery.path, target).err
    with pytest.raises(GalleryError, match="cannot write a backup"):
        gallery.backup(tmp_path / "no such folder" / "copy.db")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy.db", "gallery"]


def test_subtracting_spans_agrees_with_sets():
    rng = random.Random(0)
    for _ in range(200):
        first, second = ([sorted(rng.choices(range(30), k=2)) for _ in range(rng.randrange(6))] for _ in range(2))
        result = without(first, second)
        first, second, cells = ({n for a, b in spans for n in range(a, b)} for spans in (first, second, result))
        assert cells == first - second
        assert (np.diff(np.ravel(result)) > 0).all()


@pytest.mark.parametrize("rate", [8000, 16000])
def test_silencing_opus_keeps_its_clock(rate):
    tone = 0.5 * np.sin(np.arange(6 * rate, dtype=np.float32) * (2000 / rate))
    levels = np.abs(read(silence_opus(encode_opus([Sound(tone, rate)]), [(4, 5), (1, 3), (1.5, 2)])).samples)
    levels = levels[: 6 * 16000].reshape(6, -1)
    assert (levels.max(1) < 1e-3).tolist() == [False, True, True, False, True, False]
    assert (levels[[0, 3, 5], 4000:-4000].max(1) > 0.4).all()
