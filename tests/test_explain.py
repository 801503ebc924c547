import io
import json
import os
import shutil
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import add

import numpy as np
import pytest
from matplotlib.text import Text
from typer.testing import CliRunner

from earmark import Gallery
from earmark.audio import encode_flac, read
from earmark.audio.augment import telephone
from earmark.cli import app
from earmark.corpus import Recording
from earmark.errors import NoSpeechError, UsageError
from earmark.explain import figure, rendering
from earmark.explain.curves import STEPS
from earmark.features import Band

NAMES = {"Cori": "张伟", "John": r"$\x$", "LJ": "<b>"}
PNG = b"\x89PNG"


@pytest.fixture(scope="module")
def gallery(demo, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("explain") / "voices.db", "builtin", jobs=1)
    for voice, name in NAMES.items():
        gallery.enroll(name, sorted((demo / "enroll" / voice).iterdir())[:2])
    return gallery


@pytest.fixture(scope="module")
def call(demo):
    return demo / "test" / "John.opus"


@pytest.fixture(scope="module")
def explanation(gallery, call):
    return gallery.explain(call)


@pytest.fixture
def copy(gallery, tmp_path):
    return Gallery(shutil.copy(gallery.path, tmp_path), jobs=1)


def pair(sound, times=1):
    return np.tile(sound.samples, times), sound.rate


def whole(recognizer, source):
    windows = recognizer.windows(recognizer.front_end.clips(Recording(source).blocks()))
    return reduce(add, (window.statistics for window in windows))


def whole_scores(gallery, source):
    return gallery.recognizer().decide(whole(gallery.recognizer(), source)).scores


def assert_curves_end_at_the_scores(explanation, partial=False):
    assert explanation.partial == partial
    scores = [candidate.score for candidate in explanation.match.candidates[:2]]
    assert explanation.curves.weighted.sum(0) - explanation.threshold == pytest.approx(scores, abs=2e-3)


def test_the_answer_is_that_of_identify(gallery, demo):
    for path in sorted((demo / "test").iterdir()):
        explanation = gallery.explain(path, false_accept=0.2)
        assert explanation.match == gallery.identify(path, false_accept=0.2)
        assert_curves_end_at_the_scores(explanation)


def test_with_two_voices_the_curves_follow_the_one_that_is_named(gallery, demo):
    john, cori = (read(demo / "test" / f"{voice}.opus") for voice in ("John", "Cori"))
    samples = np.concatenate([cori.samples, np.zeros(70 * john.rate, np.float32), john.samples, john.samples])
    explanation = gallery.explain((samples, john.rate))
    assert explanation.match == gallery.identify((samples, john.rate))
    assert (explanation.match.speaker, explanation.match.others) == (NAMES["John"], [NAMES["Cori"]])
    assert explanation.summary.endswith(f"Also heard: {NAMES['Cori']}.")
    assert_curves_end_at_the_scores(explanation, partial=True)
    curves = explanation.curves
    early, late = curves.times < cori.seconds + 0.5, curves.times > cori.seconds + 69.5
    assert curves.seconds == pytest.approx(len(samples) / john.rate, abs=0.02)
    assert not curves.weighted[~late].any()
    assert curves.peaks[early].any()
    assert not curves.peaks[~early & ~late].any()


@pytest.mark.parametrize("method", ["gmm", "dsw", "dsw-plus", "svm"])
def test_a_papers_method_ends_at_its_scores_less_their_mean(copy, call, method):
    copy.train(method, components=8, classes=4, reanalyse=False)
    source = pair(read(call), 3)
    explanation = copy.explain(source)
    scores, best = whole_scores(copy, source), [copy.recognizer().names.index(name) for name in explanation.speakers]
    assert explanation.curves.weighted.sum(0) == pytest.approx(scores[best] - scores.mean(), abs=1e-3)
    assert explanation.threshold is None
    assert explanation.png().startswith(PNG)


@pytest.mark.parametrize("method", ["builtin", "ubm"])
def test_one_enrolled_speaker(tmp_path, demo, call, method):
    gallery = Gallery(tmp_path / "one.db", method, jobs=1)
    gallery.enroll("John", demo / "enroll" / "John" / "1.opus")
    explanation = gallery.explain(call)
    assert explanation.speakers == ["John"]
    assert explanation.experts[0].share == 1
    assert "John" in explanation.html()


def test_a_speaker_enrolled_by_telephone_is_followed_in_that_band(copy, demo, call):
    copy.remove(NAMES["John"])
    copy.enroll("Caller", [pair(telephone(read(path))) for path in (demo / "enroll" / "John").iterdir()])
    explanation = copy.explain(call)
    assert explanation.speakers[0] == "Caller"
    assert explanation.notes[0].endswith("threshold: Caller.")
    scorer = copy.recognizer().scorers[Band.NARROW]
    expected = scorer.scores(whole(copy.recognizer(), call).bands[Band.NARROW])[0, -1]
    assert explanation.curves.weighted[:, 0].sum() == pytest.approx(expected, abs=1e-3)


def test_the_experts_make_up_a_fused_score(tmp_path, demo, call, model):
    gallery = Gallery(tmp_path / "fused.db", "fusion", model=model, jobs=1)
    gallery.enroll_all([Recording(demo / "enroll" / voice / "1.opus", voice) for voice in ("John", "Cori")])
    explanation = gallery.explain(pair(read(call), 2))
    assert_curves_end_at_the_scores(explanation)
    first, second = (candidate.score for candidate in explanation.match.candidates)
    assert len(explanation.experts) == 2
    for expert in explanation.experts:
        assert expert.share == pytest.approx((expert.scores[0] - expert.scores[1]) / (first - second), abs=1e-3)
    gallery.train("neural", reanalyse=False)
    explanation = gallery.explain(call)
    assert [expert.expert for expert in explanation.experts] == ["neural embedding"]
    assert_curves_end_at_the_scores(explanation)
    assert explanation.png().startswith(PNG)


def test_a_pipe_is_read_once(gallery, call, explanation):
    reader, writer = os.pipe()

    def feed():
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(call.read_bytes())

    with ThreadPoolExecutor(1) as threads, os.fdopen(reader, "rb") as pipe:
        threads.submit(feed)
        assert gallery.explain(pipe).experts == explanation.experts


def test_memory_does_not_grow_with_length(gallery, call):
    peaks = []
    for times in 25, 50:
        data = io.BytesIO(encode_flac([read(call)] * times))
        tracemalloc.start()
        curves = gallery.explain(data).curves
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(curves.times) <= STEPS
    assert peaks[1] < 1.15 * peaks[0]


def test_silence_is_refused(gallery):
    with pytest.raises(NoSpeechError):
        gallery.explain((np.zeros(16000), 16000))


def test_names_stay_text(gallery, demo):
    for voice, name in NAMES.items():
        explanation = gallery.explain(demo / "test" / f"{voice}.opus")
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Glyph")  # Matplotlib's warning of an empty box
            page = explanation.html()
        assert "<b>" not in page
        assert name.replace("<b>", "&lt;b&gt;") in page
        assert page.count("src=") == page.count('src="data:image/png') == 1
        label = figure.draw(explanation).legends[0].get_texts()[0].get_text()
        assert label in (f"1. {name}", "1. [U+5F20][U+4F1F]")


def test_the_text_can_be_read_on_a_phone_and_none_is_cut_off(gallery, call):
    drawn = figure.draw(gallery.explain(Recording(call, title="a long name for a recording " * 5)))
    drawn.draw_without_rendering()
    pixels_a_point = 350 / drawn.get_figwidth() / 72
    assert min(text.get_fontsize() for text in drawn.findobj(Text) if text.get_text()) * pixels_a_point >= 11
    content = drawn.get_tightbbox()
    assert 0 <= content.x0 < content.x1 <= drawn.get_figwidth()


def test_a_character_that_no_font_has_becomes_its_code_point():
    rendering.plain(text := Text(text="é\U000e0fff"))
    assert text.get_text() == "é[U+E0FFF]"


def test_threads_draw_the_same_picture(explanation):
    with ThreadPoolExecutor(2) as threads:
        assert set(threads.map(lambda _: explanation.png(), range(2))) == {explanation.png()}


def test_the_suffix_chooses_the_format(explanation, tmp_path):
    explanation.save(tmp_path / "why.PNG")
    assert (tmp_path / "why.PNG").read_bytes().startswith(PNG)
    with pytest.raises(UsageError, match=r"\.png or \.html"):
        explanation.save(tmp_path / "why.wav")
    assert not (tmp_path / "why.wav").exists()


def test_the_command(gallery, call, explanation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["explain", str(gallery.path), str(call), "--json"])
    assert json.loads(result.stdout) == explanation.as_json()
    assert (tmp_path / "John.explain.html").read_text("utf-8").startswith("<!doctype html>")
