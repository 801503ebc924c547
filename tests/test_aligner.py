import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from earmark.audio import Sound
from earmark.cli.align import align
from earmark.corpus import Recording, recordings
from earmark.errors import ListError
from earmark.features import ENERGY_FRONT_END
from earmark.hmm import flat_start
from earmark.hmm.aligner import Aligner, search
from earmark.hmm.phones import FINALS, INITIALS, SILENCE, STATES, in_final, phones
from earmark.hmm.pinyin import syllables, transcribe
from earmark.hmm.pitch import is_female, pitch
from earmark.hmm.textgrid import file_names, intervals
from earmark.parallel import Pool


def spelt(text):
    return " ".join("+".join(syllable) if syllable else "?" for syllable in transcribe(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("你好，世界！", "n+i h+ao sh+i(zh) j+ie"),
        ("银行行走", "+in h+ang x+ing z+ou"),
        ("我去贵州四次", "+uo q+v g+uei zh+ou s+i(z) c+i(z)"),
        ("在２０１０年，用 iPhone 4。", "z+ai ? n+ian +iong ?"),
        ("Nǐ hǎo, Xī'ān nǚ'ér", "n+i h+ao x+i +an n+v +er"),
        ("ni3hao3 lv4 nu:3 lue4 dianr3 42", "n+i h+ao l+v n+v l+ve d+ian ?"),
        ("fangan xian", "f+an g+an x+ian"),
        ("the quick man", "?"),
        ("…", "?"),
        ("", "?"),
    ],
)
def test_transcripts(text, expected):
    assert spelt(text) == expected


def test_every_syllable_has_states():
    assert 400 < len(syllables()) < 420
    assert {initial for initial, _ in syllables().values()} == set(INITIALS)
    assert {final for _, final in syllables().values()} == set(FINALS)


def test_a_null_initial_belongs_to_its_final():
    path = np.repeat([SILENCE, *INITIALS["z"], *FINALS["i(z)"], *INITIALS[""], *FINALS["i"]], 2)
    assert list(phones(path)) == [(0, ""), (2, "z"), (8, "i"), (18, "i")]
    assert in_final(path).tolist() == [False] * 8 + [True] * 26


@pytest.mark.parametrize(("hertz", "rate"), [(90, 16000), (140, 8000), (220, 16000), (300, 8000)])
def test_pitch(hertz, rate):
    time = np.arange(2 * rate) / rate
    buzz = sum(np.sin(2 * np.pi * hertz * n * time) / n for n in range(1, 3500 // hertz))
    clip = ENERGY_FRONT_END.clip(Sound((buzz * (0.001 + 0.1 * (time % 0.5 < 0.3))).astype(np.float32), rate))
    assert pitch(clip) == pytest.approx(hertz, rel=0.03)
    assert is_female(clip, None) == (hertz > 200)
    assert is_female(clip, "Female")
    assert not is_female(clip, "m")


def test_a_flat_start_finds_hidden_states():
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 2, (STATES, 8))
    vocabulary = transcribe("ba ma bi mi du lu da li")

    def say():
        transcript = [vocabulary[n] for n in rng.integers(len(vocabulary), size=4)]
        chain = [state for initial, final in transcript for state in (*INITIALS[initial], *FINALS[final])]
        states = np.pad(np.repeat(chain, rng.integers(1, 5, len(chain))), 6)
        frames = rng.normal(centres[states], 0.7).astype(np.float32)
        return flat_start.TranscribedClip(frames, states != SILENCE, transcript, bool(rng.integers(2))), states

    mixture_set = Aligner(flat_start.train([say()[0] for _ in range(40)], Pool(1), [1] * 5)).mixture_sets[0]
    unheard, truth = say()
    for transcript in (unheard.transcript, [None]):
        states, _ = search(mixture_set, unheard.frames, unheard.speech, transcript)
        assert (states == truth).mean() > 0.9
    with pytest.raises(ListError, match="text"):
        flat_start.train([], Pool(1))


@pytest.fixture(scope="module")
def mandarin(shared):
    return recordings([shared / "mandarin" / "enroll.csv"])[:14]


def labels(text):
    return [part.split("(")[0] for syllable in transcribe(text) for part in syllable if part]


def spoken(recording):
    return [interval for interval in intervals(Aligner.shipped(), recording) if interval[2]]


def test_sibilants_hiss_and_finals_do_not(mandarin):
    hiss = {True: [], False: []}
    for recording in mandarin[:5]:
        tier, samples = spoken(recording), recording.read().samples
        assert [label for *_, label in tier] == labels(recording.text)
        for start, end, label in tier:
            if label in ("s", "sh", "x") or label[0] in "aeiou":
                power = np.abs(np.fft.rfft(samples[int(start * 16000) : int(end * 16000)], 8000)) ** 2
                hiss[label in ("s", "sh", "x")].append(power[1250:].sum() / power.sum())
    assert np.median(hiss[True]) > 20 * np.median(hiss[False])


def test_digits_and_letters_leave_the_rest_in_place(mandarin):
    recording = mandarin[1]
    whole, gapped = spoken(recording), spoken(replace(recording, text=f"X1{recording.text[3:]}"))
    count = len(labels(recording.text[4:]))
    assert [label for *_, label in gapped[-count:]] == labels(recording.text[4:])
    np.testing.assert_allclose([i[0] for i in gapped[-count:]], [i[0] for i in whole[-count:]], atol=0.03)


def test_a_long_recording_is_aligned_as_its_parts_are(mandarin):
    sounds = [recording.read() for recording in mandarin]
    offsets = np.cumsum([0, *(sound.seconds for sound in sounds)])
    assert offsets[-1] > 60
    text = "".join(recording.text for recording in mandarin)
    tier = spoken(Recording((np.concatenate([sound.samples for sound in sounds]), 16000), text=text))
    assert [label for *_, label in tier] == labels(text)
    parts = [offset + start for r, offset in zip(mandarin, offsets, strict=False) for start, *_ in spoken(r)]
    assert (np.abs(np.array(parts) - [start for start, *_ in tier]) < 0.05).mean() > 0.85


def test_an_overlong_transcript_gives_way_to_the_loop(demo):
    recording = Recording(demo / "test" / "LJ.opus")
    assert spoken(replace(recording, text="你好" * 5000)) == spoken(recording)


def test_file_names_never_clash():
    paths = ["a/x.wav", "b/X.wav", "a/y.wav", "a/y.wav", "a/y.mp3", "y_2.wav", "z.1.wav"]
    names = [name.removesuffix(".TextGrid") for name in file_names(list(map(Recording, paths)))]
    assert names == ["a_x", "b_X", "y", "y_2", "y_3", "y_2_2", "z.1"]


def test_the_command_writes_textgrids_and_goes_on_after_a_failure(demo, tmp_path):
    app, source = typer.Typer(), demo / "test" / "LJ.opus"
    app.command()(align)
    result = CliRunner().invoke(app, [str(tmp_path / "missing.wav"), str(source), "--out", str(tmp_path)])
    assert result.exit_code == 1
    assert "missing.wav: no such file" in result.stderr
    assert CliRunner().invoke(app, [str(source), "--out", str(tmp_path), "--text", "你好吗"]).exit_code == 0
    grid = (tmp_path / "LJ.TextGrid").read_text()
    assert grid.startswith('File type = "ooTextFile"\nObject class = "TextGrid"\n')
    tier = re.findall(r'xmin = (\S+)\s+xmax = (\S+)\s+text = "(.*)"', grid)
    assert f"intervals: size = {len(tier)}\n" in grid
    assert [label for *_, label in tier if label] == ["n", "i", "h", "ao", "m", "a"]
    assert all(float(a[0]) < float(a[1]) == float(b[0]) for a, b in pairwise(tier))
    assert (float(tier[0][0]), float(tier[-1][1])) == pytest.approx((0, Recording(source).read().seconds))
