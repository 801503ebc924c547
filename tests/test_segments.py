import random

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


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("rttm", "2.25", "2,25", "line 1: '2,25' is not a time"),
        ("rttm", "61", "nan", "line 2: 'nan' is not a time"),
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
    [("srt", "", "no segments"), ("srt", "é".encode("latin-1"), "not UTF-8"), ("json", "{}", r"give an \.rttm")],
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
