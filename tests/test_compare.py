"""`compare`, trial lists and `embed`, which need no gallery."""

import hashlib
import io
import json
import shutil

import numpy as np
import pytest
import soundfile
from scipy.optimize import brentq
from sklearn.metrics import roc_curve
from test_server import serving, upload

import earmark
from earmark import ListError, ModelError, NoSpeechError, Recording, UsageError
from earmark.audio import read
from earmark.audio.augment import telephone
from earmark.comparison import compare_trials
from earmark.comparison.trial_list import read_trials
from earmark.evaluation.detection import detection_errors

PAIRS = [
    ("enroll/John/1.opus", "test/John.opus", True),
    ("enroll/John/1.opus", "test/Cori.opus", False),
    ("test/Cori.opus", "enroll/Cori/2.opus", True),
    ("test/John.opus", "enroll/Cori/2.opus", False),
]


def compare(first, second, **options):
    return earmark.compare(first, second, method="builtin", **options)


def joined(demo, *names):
    return np.concatenate([read(demo / name).at(16000).samples for name in names]), 16000


def answer(comparison):
    return comparison.same, comparison.probability, comparison.score


def written(folder, text):
    (path := folder / "trials.txt").write_bytes(text.encode())
    return path


@pytest.mark.parametrize(("first", "second", "same"), PAIRS)
def test_the_answer_is_right_in_either_order(demo, model, first, second, same):
    forward, backward = earmark.compare(demo / first, demo / second), earmark.compare(demo / second, demo / first)
    assert (bool(forward), forward.score > 0, forward.probability > 0.5, forward.note) == (same, same, same, None)
    assert answer(forward) == answer(backward)


def test_the_score_is_the_mean_of_what_two_galleries_would_give(demo, tmp_path):
    clips = [demo / name for name in PAIRS[0][:2]]
    scores = []
    for number, (enrolled, tested) in enumerate([clips, clips[::-1]]):
        gallery = earmark.Gallery(tmp_path / f"{number}.db", "builtin", jobs=1)
        gallery.enroll("John", enrolled)
        scores.append(gallery.identify(tested).candidates[0].score)
    assert compare(*clips).score == pytest.approx(np.mean(scores), abs=0.03)


def test_a_telephone_call_is_compared_with_wideband_speech(demo, model):
    call, own = telephone(read(demo / "test" / "Cori.opus")), joined(demo, "enroll/Cori/1.opus", "enroll/Cori/2.opus")
    assert earmark.compare((call.samples, call.rate), own)
    assert not earmark.compare((call.samples, call.rate), demo / "test" / "John.opus")


def test_of_several_voices_the_main_one_is_compared(demo):
    mixed = joined(demo, "enroll/John/1.opus", "enroll/Cori/1.opus", "enroll/John/2.opus")
    john, cori = (compare(mixed, demo / "test" / f"{name}.opus") for name in ("John", "Cori"))
    assert (john.same, cori.same) == (True, False)
    assert "2 voices" in john.note


def test_the_command_falls_back_on_builtin_and_leaves_nothing(cli, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second, third = (demo / name for name in (*PAIRS[0][:2], PAIRS[1][1]))
    run = cli("compare", first, second, "--json")
    assert (run.status, list(run.rows[0])) == (0, ["path", "note", "other", "same", "probability", "score"])
    assert "weaker builtin" in run.rows[0]["note"]
    assert run.rows[0]["score"] == compare(first, second).score
    assert cli("compare", first, third).status == 3
    assert cli("compare", first).status == cli("compare", first, second, "--false-accept", "70").status == 2
    missing = cli("compare", first, "gone.wav")
    assert (missing.status, missing.out) == (1, "")
    assert "gone.wav: no such file" in missing.err
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_refused(demo):
    with pytest.raises(NoSpeechError, match="quiet"):
        compare(demo / PAIRS[0][0], Recording((np.zeros(16000), 16000), title="quiet"))
    with pytest.raises(UsageError, match="takes one"):
        compare(demo / "test", demo / PAIRS[0][0])
    with pytest.raises(UsageError, match="not by 'dsw'"):
        earmark.compare(b"", b"", method="dsw")
    with pytest.raises(ModelError, match="could not be downloaded"):
        earmark.embed(demo / PAIRS[0][0])


def test_a_trial_list_gives_the_answers_of_compare_and_its_error_rates(cli, demo, tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"no audio")
    lines = [f"{same:d} {first} {second}\n" for first, second, same in [*PAIRS, (PAIRS[0][0], "broken.wav", False)]]
    folders = "--audio", demo, "--audio", tmp_path
    run = cli("compare", "--trials", written(tmp_path, "".join(lines)), *folders, "--method", "builtin", "--json")
    *rows, failure, summary = run.rows
    assert [(row["path"], row["other"], row["target"]) for row in rows] == PAIRS
    assert [row["score"] for row in rows] == [compare(demo / a, demo / b).score for a, b, _ in PAIRS]
    assert (run.status, failure["path"]) == (1, str(tmp_path / "broken.wav"))
    assert summary == {"trials": 4, "failed": 1, "eer": 0, "min_dcf": 0}


def test_audio_is_read_no_more_often_for_being_in_more_trials(demo, tmp_path, monkeypatch):
    reads, blocks, counts = [], Recording.blocks, []
    monkeypatch.setattr(Recording, "blocks", lambda recording: reads.append(recording) or blocks(recording))
    names = sorted({name for pair in PAIRS for name in pair[:2]})
    for pairs in [names[:2], names[2:]], [(a, b) for a in names for b in names]:
        trials = written(tmp_path, "\n".join(map(" ".join, pairs)))
        assert len(list(compare_trials(trials, audio=demo, method="builtin"))) == len(pairs)
        counts.append(len(reads))
    assert counts[1] == 2 * counts[0]


def test_kaldi_trials_name_utterances_and_speakers(demo, tmp_path):
    paths = {"j1": "enroll/John/1", "j2": "enroll/John/2", "t1": "test/John", "t2": "test/Cori"}
    (tmp_path / "wav.scp").write_text("".join(f"{key} {demo / path}.opus\n" for key, path in paths.items()))
    (tmp_path / "utt2spk").write_text("j1 john\nj2 john\nt1 t1\nt2 t2\n")
    trials = written(tmp_path, "john t1 target\njohn t2 nontarget\nj1 t1 target\n")
    assert [len(side) for side in read_trials(trials).sides] == [2, 1, 1, 1]
    results = list(compare_trials(trials, method="builtin"))
    assert [(r.path, r.same, r.target) for r in results] == [
        ("john", True, True),
        ("john", False, False),
        ("j1", True, True),
    ]


@pytest.mark.parametrize(
    "text",
    [
        '1 a.wav "b c.wav"\n0 d/e.wav a.wav\n',
        '\ufeff# a comment\r\n\r\n1  a.wav  "b c.wav" \r\n0 d\\e.wav a.wav',
        "a.wav\tb c.wav\tTarget\n\t\t\nd/e.wav\ta.wav\tnontarget\n",
        "a.wav, b c.wav, 1\n,,\nd/e.wav, a.wav, 0\n",
        "1;a.wav;b c.wav;\n0;d/e.wav;a.wav;\n",
        "#NOTE\n1.0,a.wav,b c.wav\n0.0,d/e.wav,a.wav\n",
    ],
)
def test_a_list_reads_the_same_however_it_is_saved(tmp_path, text):
    (tmp_path / "d").mkdir()
    for path in (paths := [tmp_path / name for name in ("a.wav", "b c.wav", "d/e.wav")]):
        path.touch()
    listed = read_trials(written(tmp_path, text))
    assert (listed.trials, listed.sides) == ([(0, 1, True), (2, 0, False)], [[Recording(path)] for path in paths])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no trials"),
        ("a a\n1 a a", "line 2: some trials have a label"),
        ("1 a a\n2 a a", "line 2: this is not a trial"),
        ("a", "line 1: this is not a trial"),
        ("1,a,a\n#N/A,a,a", "line 2: this is not a trial"),
        ("#DIV/0!,a,a", "line 1: this is not a trial"),
        ("\n1 a b", "line 2: 'b' is neither a file nor a Kaldi id"),
    ],
)
def test_a_faulty_list_is_refused_at_its_line(tmp_path, text, cause):
    (tmp_path / "a").touch()
    with pytest.raises(ListError, match=cause):
        read_trials(written(tmp_path, text))


@pytest.mark.parametrize("seed", range(8))
def test_error_rates_agree_with_scikit_learn_and_with_trying_every_threshold(seed):
    rng = np.random.default_rng(seed)
    targets = rng.random(500) < 0.3
    scores = (rng.normal(size=500) + seed / 2 * targets).round(1 + seed % 2 * 8)  # Half of the cases have ties.
    false_accepts, hits, _ = roc_curve(targets, scores)
    along = np.arange(len(hits))
    crossing = brentq(lambda place: np.interp(place, along, false_accepts + hits - 1), 0, along[-1])
    costs = [np.mean(scores[targets] < t) + 99 * np.mean(scores[~targets] >= t) for t in [*scores, np.inf]]
    assert detection_errors(scores, targets) == pytest.approx((np.interp(crossing, along, false_accepts), min(costs)))


def test_embeddings_are_unit_vectors_of_the_main_voice(cli, demo, model):
    run = cli("embed", *(demo / name for name in (*PAIRS[0][:2], PAIRS[1][1])), "gone.wav", "--json")
    assert (run.status, list(run.rows[0])) == (1, ["path", "embedding", "model"])
    assert run.rows[0]["model"] == hashlib.sha256(model.read_bytes()).hexdigest()[:16]
    john, again, cori = vectors = np.array([row["embedding"] for row in run.rows[:3]])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert john @ again > 0.6 > 0.4 > john @ cori
    assert json.loads(cli("embed", demo / PAIRS[0][0]).out.split("\t")[-1]) == john.tolist()
    mixed = earmark.embed(joined(demo, "enroll/John/1.opus", "enroll/Cori/1.opus", "enroll/John/2.opus"))
    alone = earmark.embed(joined(demo, "enroll/John/1.opus", "enroll/John/2.opus"))
    assert np.dot(mixed.embedding, alone.embedding) > 0.97
    assert (alone.note, "2 voices" in mixed.note) == (None, True)


def test_over_http(enrolled_file, tmp_path, demo, model):
    first, second = (demo / name for name in PAIRS[0][:2])
    soundfile.write(quiet := io.BytesIO(), np.zeros(16000), 16000, format="WAV")
    with serving(earmark.Gallery(shutil.copy(enrolled_file, tmp_path), jobs=1)) as client:
        reply = client.post("/compare", files=upload(first) + upload(second)).json()
        assert reply == compare(first, second).as_json() | {"path": first.name, "other": second.name}
        assert client.post("/compare", files=upload(first)).status_code == 422
        assert client.post("/compare", content=first.read_bytes()).status_code == 422
        refused = client.post("/compare", files=[*upload(first), ("audio", ("quiet.wav", quiet.getvalue()))])
        assert (refused.status_code, refused.json()["path"]) == (422, "quiet.wav")
        assert client.post("/embed", files=upload(first)).json()["embedding"] == earmark.embed(first).embedding
