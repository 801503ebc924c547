"""Whisper's JSON and its kin: read, given speakers by their overlap with turns, and written again."""

import copy
import json
import random
from dataclasses import dataclass

import numpy as np
import pytest
from audio_kinds import encode

from earmark import ListError, UsageError
from earmark.audio import read
from earmark.cli.report import _with_distinct_voices
from earmark.transcripts import (
    Segment,
    Transcript,
    Word,
    assign_speakers,
    parse_time,
    parse_transcript,
    to_json,
    to_text,
)


@dataclass(frozen=True)
class Turn:
    start: float
    end: float
    speaker: str | None
    voice: int | None = None
    probability: float = 0.9


TURNS = [Turn(0, 4, "Ann", 1), Turn(4.2, 9, None, 2, 0.1)]
TIMED = [(" One", 1.0, 2.0), (" two.", 2.0, 3.5), (" Three", 4.4, 5.5), (" four.", 5.5, 7.0)]
TEXT = " One two. Three four."
WORDS = [{"word": word, "start": start, "end": end, "probability": 0.8} for word, start, end in TIMED]
SEGMENT = {"id": 0, "seek": 0, "start": 1.0, "end": 7.0, "text": TEXT, "tokens": [50364, 1485], "words": WORDS}
LAST = {"id": 1, "seek": 0, "start": 7.0, "end": 8.0, "text": " Five.", "tokens": [9436], "words": None}
X_WORDS = [{"word": word.strip(), "start": start, "end": end, "score": 0.8} for word, start, end in TIMED]
X_WORDS[1] = {"word": "two."}  # WhisperX gives no times to a word that it cannot align


def cpp_entry(text, start, end, **more):
    stamps = {"from": f"00:00:{start:06.3f}".replace(".", ","), "to": f"00:00:{end:06.3f}".replace(".", ",")}
    return {"timestamps": stamps, "offsets": {"from": int(1000 * start), "to": int(1000 * end)}, "text": text} | more


def cpp(text, pieces):
    tokens = [cpp_entry(*piece, id=1, p=0.9, t_dtw=-1) for piece in [("[_BEG_]", 0, 0), *pieces, ("[_TT_350]", 7, 7)]]
    return {"result": {"language": "en"}, "transcription": [cpp_entry(text, 1, 7, tokens=tokens)]}


DOCUMENTS = {
    "whisper": {"text": TEXT + " Five.", "segments": [SEGMENT, LAST], "language": "en"},
    "faster-whisper": [SEGMENT, LAST],
    "faster-whisper 1.0": [SEGMENT | {"words": [[start, end, word, 0.8] for word, start, end in TIMED]}],
    "whisperx": {
        "segments": [{"start": 1.0, "end": 7.0, "text": TEXT, "words": X_WORDS, "speaker": "SPEAKER_00"}],
        "word_segments": X_WORDS,
    },
    # The dot is heard in the next turn, but belongs to its word.
    "whisper.cpp": cpp(TEXT, [(" One", 1, 2), (" two", 2, 4.2), (".", 4.2, 4.4), *TIMED[2:]]),
}


def parse(document):
    return parse_transcript(json.dumps(document).encode(), "call.json")


def named(document, turns=TURNS):
    transcript = parse(document)
    return json.loads(to_json(assign_speakers(transcript, turns), transcript))


def speakers(spans, turns):
    """Who gets each word of one segment."""
    words = tuple(Word(*span, f" w{n}") for n, span in enumerate(spans))
    times = [time for span in spans for time in span if time is not None]
    parts = assign_speakers(Transcript([Segment(min(times), max(times), words=words)]), turns)
    return [part.speaker for part in parts for _ in part.words]


@pytest.mark.parametrize("tool", DOCUMENTS)
def test_a_segment_is_split_where_the_speaker_changes(tool):
    first, second, *_ = assign_speakers(parse(DOCUMENTS[tool]), TURNS)
    assert (first.start, first.speaker, first.voice, first.probability, first.text) == (1, "Ann", 1, 0.9, "One two.")
    assert (second.start, second.end, second.speaker, second.voice, second.text) == (4.4, 7, None, 2, "Three four.")


def test_whispers_structure_comes_back():
    transcript = parse(DOCUMENTS["whisper"])
    ann, guest = {"speaker": "Ann", "voice": 1}, {"speaker": None, "voice": 2}
    first = {"end": 3.5, "text": " One two.", "tokens": [], "words": [word | ann for word in WORDS[:2]]}
    second = {"id": 1, "start": 4.4, "text": " Three four.", "tokens": [], "words": [w | guest for w in WORDS[2:]]}
    segments = [SEGMENT | first | ann, SEGMENT | second | guest, LAST | {"id": 2} | guest]
    written = to_json(assign_speakers(transcript, TURNS), transcript)
    assert json.loads(written) == DOCUMENTS["whisper"] | {"segments": segments}
    assert transcript.document == DOCUMENTS["whisper"]
    assert named(DOCUMENTS["faster-whisper"]) == segments
    assert named(json.loads(written)) == json.loads(written)


def test_one_speaker_changes_nothing_but_the_names():
    ann = {"speaker": "Ann"}
    assert named([SEGMENT], [Turn(0, 9, "Ann")]) == [SEGMENT | {"words": [word | ann for word in WORDS]} | ann]


def test_whisperx_gets_names_in_both_its_lists_of_words():
    document = copy.deepcopy(DOCUMENTS["whisperx"])
    document["segments"][0]["chars"] = [{"char": char} for char in TEXT]
    result = named(document)
    assert [word["speaker"] for word in result["word_segments"]] == ["Ann", "Ann", None, None]
    assert ["".join(c["char"] for c in s["chars"]) for s in result["segments"]] == [" One two.", " Three four."]
    assert parse(document).segments[0].label == "SPEAKER_00"


def test_whisper_cpp_keeps_its_tokens_and_milliseconds():
    first, second = named(DOCUMENTS["whisper.cpp"])["transcription"]
    assert [token["text"] for token in first["tokens"]] == ["[_BEG_]", " One", " two", "."]
    assert {token["speaker"] for token in first["tokens"]} == {"Ann"}
    assert second == cpp_entry(" Three four.", 4.4, 7, tokens=second["tokens"], speaker=None, voice=2)
    (plain,) = named({"transcription": [cpp_entry(TEXT, 1, 4.5)]})["transcription"]
    assert plain == cpp_entry(TEXT, 1, 4.5, speaker="Ann", voice=1)


def test_tokens_on_another_clock_than_their_segment_are_not_trusted():
    tokens = [cpp_entry(" One", 0, 1), cpp_entry(" two", 1, 2)]
    (segment,) = named({"transcription": [cpp_entry(" One two", 5, 7, tokens=tokens)]})["transcription"]
    assert [segment["voice"], *(token["voice"] for token in segment["tokens"])] == [2, 2, 2]


def test_whisper_cpp_may_split_a_character_between_tokens():
    halves = "你".encode()[:2].decode(errors="surrogateescape"), "你".encode()[2:].decode(errors="surrogateescape")
    document = cpp("你好再见", [(halves[0], 1, 2), (halves[1], 2, 3), ("好", 3, 4), ("再见", 5, 7)])
    transcript = parse_transcript(json.dumps(document, ensure_ascii=False).encode(errors="surrogateescape"), "a.json")
    assigned = assign_speakers(transcript, TURNS)
    assert [(part.speaker, part.text) for part in assigned] == [("Ann", "你好"), (None, "再见")]
    assert [s["text"] for s in json.loads(to_json(assigned, transcript).encode())["transcription"]] == ["你好", "再见"]


def test_words_that_are_not_in_the_text_are_joined():
    parts = assign_speakers(parse([SEGMENT | {"text": "1, 2. 3, 4."}]), TURNS)
    assert [part.text for part in parts] == ["One two.", "Three four."]


def test_overlap_pauses_and_words_without_times():
    ann, bo = Turn(0, 10, "Ann"), Turn(4, 20, "Bo")
    assert speakers([(1, 2), (5, 6), (9, 12), (13, 14)], [bo, ann]) == ["Ann", "Ann", "Bo", "Bo"]
    assert speakers([(5, 6), (7, 8), (11, 19)], [ann, bo]) == ["Bo"] * 3
    apart = [Turn(0, 2, "Ann"), Turn(10, 12, "Bo")]
    spans = [(None, None), (1, 1), (2.5, 2.6), (7, 8), (9.3, 9.5), (None, None)]
    assert speakers(spans, apart) == ["Ann"] * 4 + ["Bo"] * 2
    assert speakers([(5, 6)], apart) == speakers([(5, 6)], []) == [None]


def test_each_segment_goes_to_whoever_speaks_for_most_of_it():
    rng = random.Random(0)
    for _ in range(100):
        turns = [Turn(start := rng.uniform(0, 60), start + rng.uniform(0, 15), rng.choice("ABC")) for _ in range(12)]
        segments = [Segment(start := rng.uniform(0, 60), start + rng.uniform(0, 20)) for _ in range(12)]
        for segment, part in zip(segments, assign_speakers(Transcript(segments), turns), strict=True):
            seconds = dict.fromkeys("ABC", 0)
            for turn in turns:
                seconds[turn.speaker] += max(0, min(turn.end, segment.end) - max(turn.start, segment.start))
            if most := max(seconds.values()):
                assert seconds[part.speaker] == pytest.approx(most, abs=0.002)


def test_the_work_grows_with_the_words_and_not_with_words_times_turns():
    looks = []

    class Watched(Turn):
        def __getattribute__(self, name):
            looks.append(name)
            return super().__getattribute__(name)

    def work(count):
        looks.clear()
        turns = [Watched(0, 3 * count, "Ann"), *(Watched(3 * n, 3 * n + 4, None, n + 1) for n in range(count))]
        assign_speakers(Transcript([Segment(3 * n, 3 * n + 2) for n in range(count)]), turns)
        return len(looks)

    assert work(1000) < 11 * work(100)


def test_the_voices_of_two_channels_stay_apart():
    turns = _with_distinct_voices([[Turn(0, 1, None, 1), Turn(1, 2, None, 2)], [Turn(0, 1, None, 1)]])
    assert [turn.voice for turn in turns] == [1, 2, 3]


def test_a_transcript_to_read():
    assert to_text(assign_speakers(parse(DOCUMENTS["whisper"]), TURNS)) == (
        "[00:01 - 00:03] Ann: One two.\n\n[00:04 - 00:08] unknown (voice 2): Three four. Five.\n"
    )
    assert to_text([Turn(3599, 3725, None), Turn(0, 4, "Ann")]) == "[00:00 - 00:04] Ann\n[59:59 - 1:02:05] unknown\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"segments": [\n{"start": 1,}]}', "line 2: not JSON"),
        (b'{"text": "One"}', "no list of segments"),
        (b'{"segments": []}', "no segments"),
        (b'[{"start": 1, "end": 2}, {"start": NaN, "end": 2}]', "segment 2: its start or end"),
        (b'[{"start": "1", "end": 2}]', "segment 1: the time '1' is text"),
        (b'[{"start": 1, "end": 1e9}]', "24 hours"),
        (b'[{"start": 1, "end": 2, "words": ["a"]}]', "its words"),
        ('[{"start": 1, "end": 2, "text": "é"}]'.encode("latin-1"), "not UTF-8"),
        pytest.param(b"[" * 100_000, "not JSON", id="deep"),
    ],
)
def test_mistakes_in_json_are_named(content, message):
    with pytest.raises(ListError, match=f"call.json.*{message}"):
        parse_transcript(content, "call.json")


@pytest.mark.parametrize("tool", DOCUMENTS)
def test_any_value_anywhere_gives_a_transcript_or_a_message(tool):
    rng, read_count = random.Random(tool), 0
    values = [None, True, -1, 0, 3.3, 1e300, 10**400, float("nan"), "", "x", "\ud800", [], [[]], [1], {}, {"a": 1}]
    for _ in range(400):
        document = json.loads(json.dumps(DOCUMENTS[tool]))
        for _ in range(2):
            holder = document
            while True:
                key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
                if not (holder[key] and isinstance(holder[key], dict | list)) or rng.random() < 0.1:
                    break
                holder = holder[key]
            holder[key] = copy.deepcopy(rng.choice(values))
        try:
            transcript = parse(document)
        except ListError:
            continue
        read_count += 1
        assigned = assign_speakers(transcript, TURNS)
        assert all(0 <= part.start <= part.end <= 86400 for part in assigned)
        again = parse_transcript(to_json(assigned, transcript).encode(), "call.json")
        assert [segment.text for segment in again.segments] == [part.text for part in assigned]
        assert to_text(assigned).encode()
    assert read_count > 50


@pytest.mark.parametrize(
    ("text", "seconds"), [("75", 75), (" .5", 0.5), ("1:15.5", 75.5), ("90:00", 5400), ("01:02:03.25", 3723.25)]
)
def test_typed_times(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "nan", "1e3", "1,5", "1:75", "1:2:3:4", "1.5:00", ":30", "9" * 400])
def test_mistyped_times(text):
    with pytest.raises(UsageError, match="mm:ss"):
        parse_time(text)


@pytest.fixture
def call(demo, tmp_path, monkeypatch):
    """Four seconds each of Cori and John, with a transcript that has them in one segment."""
    monkeypatch.chdir(tmp_path)
    cori, john = (np.resize(read(demo / f"test/{voice}.opus").samples, 64000) for voice in ("Cori", "John"))
    encode("call.wav", np.concatenate([cori, john]), 16000)
    encode("sides.wav", np.column_stack([np.pad(cori, (0, 64000)), np.pad(john, (64000, 0))]), 16000)
    (tmp_path / "call.json").write_text(json.dumps(DOCUMENTS["whisper"]))
    return tmp_path


@pytest.mark.parametrize("audio", [["call.wav"], ["sides.wav", "--channel", "each"]], ids=["mixed", "a side each"])
def test_timeline_names_each_word(cli, enrolled_file, call, audio):
    assert cli("timeline", enrolled_file, *audio, "--segments", "call.json", "--out", "named.json").status == 0
    segments = json.loads((call / "named.json").read_text())["segments"]
    assert [segment["speaker"] for segment in segments] == ["Cori", "John", "John"]
    assert [word["speaker"] for s in segments[:2] for word in s["words"]] == ["Cori", "Cori", "John", "John"]


def test_timeline_writes_a_json_transcript_in_every_other_form(cli, enrolled_file, call):
    command = "timeline", enrolled_file, "call.wav", "--segments", "call.json"
    assert cli(*command, "--format", "txt").out == (
        "[00:01 - 00:03] Cori: One two.\n\n[00:04 - 00:08] John: Three four. Five.\n"
    )
    assert "00:00:04,400 --> 00:00:07,000\nJohn: Three four." in cli(*command, "--format", "srt").out
    assert "Three four." in cli(*command, "--format", "html").out
    row = cli(*command, "--json").rows[0]
    assert (row["path"], row["speaker"], row["text"]) == ("call.wav", "Cori", "One two.")
    assert "overwrite" in cli(*command, "--out", "call.json").err


def test_text_and_json_need_no_transcript(cli, enrolled_file, call):
    lines = cli("timeline", enrolled_file, "call.wav", "--format", "txt").out.splitlines()
    segments = json.loads(cli("timeline", enrolled_file, "call.wav", "--format", "json").out)["segments"]
    assert [line.split()[-1] for line in lines] == [segment["speaker"] for segment in segments] == ["Cori", "John"]
    assert cli("timeline", enrolled_file, "call.wav", "sides.wav", "--format", "json").status == 2


def test_a_folder_of_transcripts(cli, enrolled_file, call):
    (call / "call.srt").write_text("1\n00:00:00,000 --> 00:00:03,900\nFrom the subtitles.\n")
    command = "timeline", enrolled_file, "call.wav", "sides.wav", "--segments", ".", "--out", "out", "--format"
    assert "no segments for 'sides'" in cli(*command, "txt").err
    assert "Cori: From the subtitles." in (call / "out/call.txt").read_text()
    assert (cli(*command, "json").status, (call / "out/sides.json").exists()) == (1, False)
    assert json.loads((call / "out/call.json").read_text())["language"] == "en"
    (call / "sides.wav.json").write_text(json.dumps(DOCUMENTS["whisper.cpp"]))
    assert cli(*command, "json").status == 0
    assert len(json.loads((call / "out/sides.json").read_text())["transcription"]) == 2


def test_a_no_break_space_does_not_make_a_second_person():
    cues = "00:01.000 --> 00:02.000\n<v Ann&nbsp;Lee>a\u00a0b\n\n00:03.000 --> 00:04.000\n<v Ann Lee>c\n"
    segments = parse_transcript(f"WEBVTT\n\n{cues}".encode(), "a.vtt").segments
    assert [(segment.label, segment.text) for segment in segments] == [("Ann Lee", "a\u00a0b"), ("Ann Lee", "c")]
