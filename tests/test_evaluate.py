import csv
import json
import warnings

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.metrics import roc_curve
from typer.testing import CliRunner

from earmark import Gallery
from earmark.audio import Sound, encode_flac
from earmark.cli import app
from earmark.errors import UsageError
from earmark.evaluation import measures, report
from earmark.evaluation.trials import Outcome, Trial, _plans, evaluate
from earmark.recognition.results import Candidate, Match


def trial(speaker, ranking, *, named=True, score=0.0, probability=0.5, condition=None):
    """Speakers called `?` are strangers, and an empty ranking is a refusal."""
    candidates = [Candidate(name, score, probability) for name in ranking]
    match = Match("", ranking[0] if named else None, probability, 1, candidates, []) if ranking else None
    return Trial(speaker, condition, speaker == "?", match)


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "speaker", "condition"), *rows])
    return path


def run(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments), "--jobs", "1"])


@pytest.fixture
def enroll(demo, tmp_path):
    return write(tmp_path / "enroll.csv", [(demo / "enroll" / v / "1.opus", v, "") for v in ("Cori", "John")])


def test_counts():
    trials = [
        trial("a", "ab", condition="quiet"),
        trial("a", "ab", named=False, condition="quiet"),
        trial("a", "ba", condition="loud"),
        trial("b", "ab", named=False, condition="all"),
        trial("b", ""),
        trial("?", "ab", condition="loud"),
        trial("?", "ab", named=False),
        trial("?", ""),
    ]
    rows = Outcome("gmm", 2, trials).rows()
    assert list(rows[0])[2:] == ["trials", "errors", "missed", "misnamed", "strangers", "strangers_named"]
    assert [list(row.values()) for row in rows] == [
        ["gmm", "quiet", 2, 0, 1, 0, 0, 0],
        ["gmm", "loud", 1, 1, 0, 1, 1, 1],
        ["gmm", "all", 5, 3, 3, 1, 3, 1],
    ]
    assert Outcome("gmm", 2, trials[:5]).rows()[-1] == {"method": "gmm", "condition": "all", "trials": 5, "errors": 3}
    assert measures.top_k(trials[:5], 2) == [0.4, 0.8]
    assert measures.confusions([*trials[:5], trials[3]]) == [("b", "a", 2, 3), ("a", "b", 1, 3)]


def test_the_interval_resamples_speakers_not_clips():
    trials = [trial(str(n), ["x" if n < 10 else str(n)]) for n in range(50) for _ in range(30)]
    rate, *interval = measures.error_interval(trials)
    assert rate == 0.2
    assert interval == pytest.approx(binom.ppf([0.025, 0.975], 50, 0.2) / 50, abs=0.021)


def test_det_curve_agrees_with_scikit_learn_despite_ties():
    enrolled = np.arange(4000) % 2
    scores = (np.random.default_rng(0).normal(size=4000) + 2 * enrolled).round(1)
    trials = [trial("?a"[known], "a", score=score) for known, score in zip(enrolled, scores, strict=True)]
    false_accepts, misses = measures.det_curve(trials, by_probability=False)
    false_positives, true_positives, _ = roc_curve(enrolled, scores, drop_intermediate=False)
    assert false_accepts == pytest.approx(false_positives)
    assert misses == pytest.approx(1 - true_positives)
    assert measures.equal_error_rate(false_accepts, misses) == pytest.approx(0.1587, abs=0.015)  # Φ(−1)


def test_no_threshold_mends_a_wrong_name_or_a_refusal():
    trials = [trial("a", "a", probability=0.9), trial("a", "b", probability=0.8), trial("a", ""), trial("?", "a")]
    false_accepts, misses = measures.det_curve(trials, by_probability=True)
    assert list(false_accepts) == [0, 0, 0, 1]
    assert misses == pytest.approx([1, 2 / 3, 2 / 3, 2 / 3])
    assert measures.equal_error_rate(false_accepts, misses) == pytest.approx(2 / 3)


def test_calibration_weights_strangers_to_a_half():
    trials = [trial("a", "a", probability=1.0)] * 9 + [trial("?", "a", probability=p) for p in (0.02, 0.04, 1.0)]
    stated, observed, clips = measures.reliability(trials)
    assert stated == pytest.approx([0.03, 1])
    assert observed == pytest.approx([0, 0.75])
    assert list(clips) == [2, 10]


def test_a_preset_brings_its_papers_methods_and_leaves_the_others_alone():
    assert list(_plans([], preset=None)) == ["auto"]
    assert list(_plans([], preset="suh-kim")) == ["ubm", "dsw", "dsw-plus"]
    assert list(_plans([], preset="wang-fan")) == ["gmm", "gmm-mce", "hmm", "hmm-mce"]
    assert _plans(["builtin", "gmm"], preset="wang-fan") == {"builtin": {}, "gmm": {"preset": "wang-fan"}}
    for methods, preset in (["gmm", "gnm"], None), ([], "suh"):
        with pytest.raises(UsageError):
            _plans(methods, preset=preset)


def test_each_method_answers_as_a_gallery_of_its_own_would(enroll, demo, tmp_path):
    test = write(tmp_path / "test.csv", [(path, path.stem, "") for path in sorted((demo / "test").iterdir())])
    outcomes = list(evaluate(enroll, test, ["ubm", "builtin", "gmm"], components=4, false_accept=0.2))
    assert [outcome.method for outcome in outcomes] == ["ubm", "builtin", "gmm"]
    for outcome, components in zip(outcomes[1:], (None, 4), strict=True):
        gallery = Gallery(tmp_path / outcome.method, outcome.method, components=components, jobs=1)
        gallery.enroll_all(enroll)
        assert [t.match for t in outcome.trials] == list(gallery.identify_all(test, false_accept=0.2))
        assert [t.speaker for t in outcome.trials if not t.stranger] == ["Cori", "John"]


def test_silence_is_an_error_and_a_missing_file_a_failure(enroll, demo, tmp_path):
    (tmp_path / "silence.flac").write_bytes(encode_flac([Sound(np.zeros(16000, np.float32), 16000)]))
    john = demo / "test" / "John.opus"
    rows = [(john, "John", "true"), (john, "Cori", "=false"), ("silence.flac", "John", "silent")]
    result = run(enroll, write(tmp_path / "test.csv", rows), "--method", "builtin", "--json")
    assert result.exit_code == 0
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        {"method": "builtin", "condition": condition, "trials": trials, "errors": errors}
        for condition, trials, errors in [("true", 1, 0), ("=false", 1, 1), ("silent", 1, 1), ("all", 3, 2)]
    ]
    test, page = write(tmp_path / "test.csv", [*rows, ("gone.wav", "John", "true")]), tmp_path / "report.html"
    result = run(enroll, test, "--method", "builtin", "--csv", "--report", page)
    assert result.exit_code == 1
    assert "gone.wav" in result.stderr
    assert result.stdout.splitlines()[2::2] == ["builtin,'=false,1,1,100.0", "builtin,all,3,2,66.67"]
    assert "gone.wav" in page.read_text("utf-8")


def test_testing_on_the_enrolment_gets_a_warning(enroll, caplog):
    list(evaluate(enroll, enroll, ["builtin"]))
    assert "also enrolled" in caplog.text


def test_a_report_never_replaces_a_list(enroll):
    assert isinstance(run(enroll, enroll, "--report", enroll).exception, UsageError)


@pytest.mark.parametrize(
    ("trials", "charts"),
    [
        ([trial("<b>", ["$x$"], condition=r"$\x$ 张伟 <b>")], 2),
        ([trial("<b>", ["<b>"]), trial("?", ["<b>"], condition="<b>")], 4),
        ([trial("<b>", []), trial("?", [])], 4),
        ([trial("?", ["<b>"])], 0),
        ([], 0),
    ],
)
def test_the_report_stands_alone_and_keeps_text_as_text(trials, charts):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph|invalid value|divide by zero")
        page = report.page([Outcome("builtin", 2, trials)], 0.01, {"test": "<b>.csv", "preset": None})
    assert page.count("src=") == page.count('src="data:image/png') == charts
    assert ("EER" in page) == (charts == 4)
    assert "<b>" not in page
    assert "&lt;b&gt;.csv" in page
