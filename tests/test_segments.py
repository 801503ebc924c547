import random
from types import SimpleNamespace

import pytest

from earmark import ListError
from earmark.timeline import NamedSegment, Segment, formats, read_segments

SAMPLES = {
    "rttm": "SPEAKER call 1 0.5 2.25 <NA> <NA> SPEAKER_00 <NA> <NA>\nSPEAKER call 1 61 1.5 <NA> <NA> 张伟 0.9 <NA>\n",
    "srt": "1\n00:00:00,500 --> 00:00:02,750\n[SPEAKER_00]: <i>One</i>,\n42\n\n"
    "2\n00:01:01,000 --> 00:01:02,500\n1 < 2\n",
    "vtt": "WEBVTT - a call\n\nNOTE made by a test\n\nfirst\n00:00.500 --> 00:02.750 line:0\n"
    "<v.loud SPEAKER_00><i>One</i>,\n<00:01.000>42</v>\n\nNOTE later\n\n00:01:01.000 --> 00:01:02.500\n1 &lt; 2\n",
}
CUES = [Segment(0.5, 2.75, "SPEAKER_00", "One,\n42"), Segment(61, 62.5, None, "1 < 2")]
LINES = [Segment(0.5, 2.75, "SPEAKER_00", file="call"), Segment(61, 62.5, "张伟", file="call")]
SAVINGS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "carriage returns": lambda text: text.replace("\n", "\r"),
    "padded": lambda text: "\n" + text.replace("\n", " \t\n") + "\n\n",
    "no last newline": str.rstrip,
}


@pytest.fixture
def parse(tmp_path):
    def parse(kind, content):
        path = tmp_path / f"call.{kind}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_segments(path)

    return parse


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", SAMPLES)
def test_however_a_file_is_saved(parse, kind, saving):
    assert parse(kind.upper(), SAVINGS[saving](SAMPLES[kind])) == (LINES if kind == "rttm" else CUES)


def test_rttm_with_tabs_comments_and_other_rows(parse):
    other = ";; a comment\nSPKR-INFO call 1 <NA> <NA> <NA> unknown SPEAKER_00 <NA> <NA>\n"
    assert parse("rttm", other + SAMPLES["rttm"].replace(" ", "\t")) == LINES


@pytest.mark.parametrize("gap", ["\n", "\n\n\n"])
def test_srt_with_other_gaps_between_cues(parse, gap):
    assert parse("srt", SAMPLES["srt"].replace("\n\n", gap)) == CUES


def test_a_number_that_is_said_is_not_a_cues_number(parse):
    assert parse("srt", SAMPLES["srt"].replace("\n\n2\n", "\n\n")) == CUES


@pytest.mark.parametrize(
    ("text", "label", "kept"),
    [
        ("Speaker 2: yes", "Speaker 2", "yes"),
        ("[SPEAKER_01] yes", "SPEAKER_01", "yes"),
        ("[Music] Note: yes", None, "[Music] Note: yes"),
        ("<v Ann>yes <v Bo>no", None, "yes no"),
        ("10:30 is fine", None, "10:30 is fine"),
    ],
)
def test_labels_in_cues(parse, text, label, kept):
    assert parse("vtt", f"WEBVTT\n\n00:01.000 --> 00:02.000\n{text}") == [Segment(1, 2, label, kept)]


def vtt(*cues):
    return "WEBVTT\n" + "".join(f"\n{times}\n{text}\n" for times, text in cues)


def test_zoom_puts_the_name_before_the_words(parse):
    said = ["Ann Lee: one", "Room 4: note: two", "three", "张伟 (she/her): 10:30"]
    found = parse("vtt", vtt(*((f"{n}\n00:00:0{n}.000 --> 00:00:0{n}.500", text) for n, text in enumerate(said))))
    assert [s.label for s in found] == ["Ann Lee", "Room 4", None, "张伟 (she/her)"]
    assert [s.text for s in found] == ["one", "note: two", "three", "10:30"]


def test_a_colon_in_a_few_cues_is_part_of_the_words(parse):
    said = ["Rule one: listen.", "Yes.", "Rule two: speak.", "No.", "Why?"]
    found = parse("vtt", vtt(*((f"00:0{n}.000 --> 00:0{n}.500", text) for n, text in enumerate(said))))
    assert [(s.label, s.text) for s in found] == [(None, text) for text in said]


def test_teams_pads_no_number_with_zeros(parse):
    times = ["0:0:0.0 --> 0:0:6.80", "0:0:6.90 --> 0:0:6.500", "0:12:30.5 --> 1:10:10.10"]
    found = parse("vtt", vtt(*((timing, "<v Lee, Ann>one</v>") for timing in times)))
    assert found == [Segment(*span, "Lee, Ann", "one") for span in [(0, 6.08), (6.09, 6.5), (750.005, 4210.01)]]
    assert parse("vtt", vtt(("0:00:06.5 --> 0:00:06.90", "one"))) == [Segment(6.5, 6.9, None, "one")]


def test_youtube_gives_each_word_once(parse):
    cues = [
        ("00:00:00.160 --> 00:00:02.000 align:start position:0%", " \n3.5<00:00:00.480><c> million</c>"),
        ("00:00:02.000 --> 00:00:02.010", "3.5 million\n "),
        ("00:00:02.010 --> 00:00:03.000", "3.5 million\nyes"),
        ("00:00:03.000 --> 00:00:03.010", "yes\n "),
        ("00:00:03.010 --> 00:00:04.000", "yes\nyes"),
        ("00:00:04.000 --> 00:00:04.010", " \n "),
        ("00:00:06.000 --> 00:00:07.000", " \nyes"),
    ]
    expected = [(0.16, "3.5 million"), (2.01, "yes"), (3.01, "yes"), (6, "yes")]
    for text in vtt(*cues), vtt(*cues).rstrip(), vtt(*cues).replace("\n", "\r\n"):
        assert [(s.start, s.text) for s in parse("vtt", text)] == expected


@pytest.mark.parametrize("blank", ["", " "])
def test_an_empty_cue_does_not_take_the_next_ones_name(parse, blank):
    text = f"WEBVTT\n\n00:01.000 --> 00:02.000\n{blank}\nsecond\n00:02.000 --> 00:03.000\nyes\n"
    assert [s.text for s in parse("vtt", text)] == ["", "yes"]


def test_a_cue_that_ends_just_before_it_starts(parse):
    found = parse("srt", "1\n00:00:01,000 --> 00:00:07,000\none\n\n2\n00:00:07,020 --> 00:00:07,000\ntwo\n")
    assert found == [Segment(1, 7, None, "one"), Segment(7.02, 7.02, None, "two")]
    named = [SimpleNamespace(path="a.wav", channel=None, speaker="Ann", probability=1, **vars(s)) for s in found]
    assert [row.split()[3:5] for row in formats.rttm(named).splitlines()] == [["1.000", "6.000"]]
    assert "Ann: two" in formats.srt(named)


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("rttm", "2.25", "2,25", "line 1: duration is '2,25'"),
        ("rttm", "61", "nan", "line 2: start is 'nan'"),
        ("rttm", "61", "1e9", "line 2: .* 24 hours"),
        ("rttm", "SPEAKER_00", "Ann Lee", "line 1: not RTTM"),
        ("rttm", "call", "my call", "line 1: not RTTM"),
        ("srt", "00:01:02,500", "00:00:02,500", "line 7: .* ends before"),
        ("srt", "000 -->", "000 ->", "line 7: not a cue's times"),
        ("vtt", "00:02.750", "00:72.750", "line 6: not a cue's times"),
        ("vtt", "01.000 -->", "01.000 ->", "line 12: not a cue's times"),
    ],
)
def test_mistakes_name_their_line(parse, kind, old, new, message):
    with pytest.raises(ListError, match=message):
        parse(kind, SAMPLES[kind].replace(old, new))


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [("srt", "", "no segments"), ("srt", "é".encode("latin-1"), "not UTF-8"), ("txt", "{}", r"give an \.rttm")],
)
def test_other_files_are_refused(parse, kind, content, message):
    with pytest.raises(ListError, match=message):
        parse(kind, content)


@pytest.mark.parametrize("kind", SAMPLES)
def test_damage_gives_segments_or_a_message(parse, kind):
    rng = random.Random(kind)
    scraps = [*"\n\r\0 -:,.<>[]&²٣", "-->", "<v ", "9" * 5000, "inf", "&#xD800;", "&#" + "9" * 5000, "\u2028", ""]
    for _ in range(600):
        text = SAMPLES[kind]
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(scraps) + text[at + rng.randint(0, 4) :]
        try:
            segments = parse(kind, text)
        except ListError:
            continue
        assert all(0 <= s.start <= s.end <= 86400 for s in segments)


def test_any_words_survive_webvtt(parse):
    rng = random.Random(0)
    scraps = ["<v x>", "</i>", "&amp;", "-->", "00:01.000", "张", "a b", "7", "NOTE", "a\nb", "[x]:"]
    for _ in range(300):
        text, start = "".join(rng.choices(scraps, k=5)), rng.randrange(10**7) / 1000
        (cue,) = parse("vtt", formats.vtt([NamedSegment("a.wav", start, start + 1, "Ann", 1, None, text)]))
        assert (cue.start, cue.label, cue.text) == (start, "Ann", f"Ann: {text}")
