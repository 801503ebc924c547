"""The methods that adapt a background: ubm, dsw, dsw-plus, ubm-mce and svm."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import SVC

from earmark.arrays import pack, section, unpack
from earmark.corpus import Recording
from earmark.features import FRONT_END
from earmark.gaussian import Mixture, em
from earmark.methods import classifier_named, svm
from earmark.methods.classifier import FOLDS, Settings, SpeakerFrames, TrainingSet, Utterance
from earmark.methods.dsw import Dsw, DswPlus
from earmark.methods.ubm import Ubm
from earmark.methods.ubm_mce import UbmMce
from earmark.parallel import Pool

METHODS = ["ubm", "dsw", "dsw-plus", "ubm-mce", "svm"]
SETTINGS = Settings(components=4, classes=2)


class DistantPool(Pool):
    """Like a cluster: functions travel pickled, and what is kept can only be mapped over."""

    def map(self, function, items, stage=""):
        items = [item() if callable(item) else item for item in items]
        return super().map(pickle.loads(pickle.dumps(function)), items, stage)

    def keep(self, function, items, stage=""):
        return [lambda result=result: result for result in self.map(function, items)]


def voices(seed, speakers=6, takes=10):
    """Half of each take is speech, placed by its speaker. Half is noise, placed by chance, which misleads."""
    rng, places = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 0.5, (speakers, 3))

    def take(place, n):
        speech, noise = rng.normal(place + 4, 1, (30, 3)), rng.normal(rng.normal(-4, 1, 3), 0.5, (30, 3))
        return Utterance(Recording("made up"), np.float32([*speech, *noise]), n % FOLDS)

    return [SpeakerFrames([take(place, n) for n in range(takes)]) for place in places]


def error(model, tests):
    return np.mean([model.scores(t.frames).argmax() != n for n, voice in enumerate(tests) for t in voice.utterances])


@pytest.fixture(scope="module")
def enrolment():
    return TrainingSet(voices(1), Pool(1))


@pytest.fixture(scope="module")
def spoken(demo):
    """The bundled voices, and a test clip's frames for each."""
    names = sorted(folder.name for folder in (demo / "enroll").iterdir())
    enrolled = [[Recording(path) for path in sorted((demo / "enroll" / name).iterdir())] for name in names]
    tests = [
        Settings().frames(next(FRONT_END.clips(Recording(demo / "test" / f"{name}.opus").blocks()))) for name in names
    ]
    return [SpeakerFrames.of(Settings(), own) for own in enrolled], tests


@pytest.mark.parametrize("name", METHODS)
def test_names_the_bundled_voices_from_stored_arrays(name, spoken):
    (enrolled, tests), method, pool = spoken, classifier_named(name), DistantPool(2)
    arrays = method.train(TrainingSet(pool.keep(replace, enrolled), pool), Settings())
    model = method(unpack(pack(arrays)))
    assert [model.scores(frames).argmax() for frames in tests] == list(range(len(tests)))


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("speakers", [1, 2])
@pytest.mark.parametrize("shipped", [False, True])
def test_one_short_recording_each_is_enough(name, speakers, shipped, spoken):
    background = em.train([voice.frames for voice in spoken[0]], 8) if shipped else None
    short = [SpeakerFrames([replace(voice.utterances[0], frames=voice.frames[:30])]) for voice in spoken[0][:speakers]]
    method = classifier_named(name)
    model = method(method.train(TrainingSet(short, Pool(1)), Settings(background=background)))
    scores = np.array([model.scores(voice.frames) for voice in short])
    assert np.isfinite(scores).all()
    assert scores.argmax(1).tolist() == list(range(speakers))


@pytest.mark.parametrize("method", [Ubm, Dsw, DswPlus, UbmMce])
def test_a_trace_adds_up_to_the_score(method, enrolment):
    model, frames = method(method.train(enrolment, SETTINGS)), voices(2)[0].frames
    trace = model.trace(frames)
    assert np.allclose((trace.weights * trace.scores + trace.bias).mean(0), model.scores(frames), atol=1e-4)


def test_the_papers_weights_are_a_distribution_for_each_speaker(enrolment):
    weights = Dsw(Dsw.train(enrolment, SETTINGS)).weights / SETTINGS.classes
    assert (weights > 0).all()
    assert np.allclose(weights.sum(0), 1)
    assert np.ptp(weights) > 0


def test_weighting_discounts_the_noise():
    enrolment, tests = TrainingSet(voices(1, 20, 100), Pool(1)), voices(2, 20, 20)
    plain, weighted = (error(method(method.train(enrolment, SETTINGS)), tests) for method in (Ubm, DswPlus))
    assert weighted < 0.9 * plain


def test_held_out_scores_come_from_models_that_never_saw_the_fold(enrolment):
    background, classes = (em.train(enrolment.shards, size) for size in (4, 2))
    scores, shares, labels = DswPlus.held_out(enrolment, background, classes, background)
    without = [SpeakerFrames([take for take in voice.utterances if take.fold != 0]) for voice in enrolment.voices]
    model = Ubm(Ubm.train(TrainingSet(without, Pool(1)), Settings(background=background)))
    held = [(n, take) for n, voice in enumerate(enrolment.voices) for take in voice.utterances if take.fold == 0]
    assert labels[: len(held)].tolist() == [n for n, _ in held]
    for rows in slice(2), slice(2, 6):
        assert np.allclose(scores[: len(held), rows].sum(1), [model.scores(t.frames) for _, t in held], atol=1e-3)
        assert np.allclose(shares[:, rows].sum(1), 1)


def test_examples_are_thinned_to_fit_memory(enrolment):
    mixture = em.train(enrolment.shards, 2)
    scores, _, labels = Dsw.held_out(enrolment, mixture, mixture, most_scores=400)
    assert scores.size <= 400
    assert np.bincount(labels).tolist() == [FOLDS] * 6


@pytest.mark.parametrize("part", ["weights", "means", "variances"])
def test_mce_changes_only_the_part_named(part, enrolment):
    arrays = Ubm.train(enrolment, SETTINGS)
    before, after = (
        section("background", each) | section("speakers", each)
        for each in (arrays, UbmMce.retrain(arrays, enrolment, [part]))
    )
    assert [name for name in before if not np.allclose(before[name], after[name])] == [part]
    assert np.allclose(after["weights"].sum(-1), 1)


@pytest.mark.parametrize("speakers", [2, 5])
def test_svm_arrays_give_libsvms_decisions(speakers, monkeypatch):
    monkeypatch.setattr(svm, "_ROWS", 7)
    rng, labels = np.random.default_rng(4), np.repeat(np.arange(speakers), np.arange(speakers) + 8)
    vectors, tests = (
        np.float32(rng.normal(size=(len(labels), 6)) + labels[:, None]),
        rng.normal(2, 2, (30, 6)),
    )
    background = {f"background.{name}": np.ones(1) for name in Mixture.__dataclass_fields__}
    model = svm.Svm(background | svm.fit(vectors, labels))
    theirs = SVC(C=svm.COST, kernel="linear", decision_function_shape="ovo").fit(vectors, labels)
    expected = theirs.decision_function(tests).reshape(30, -1) * (-1 if speakers == 2 else 1)
    assert np.allclose(model.margins(tests)[:, *np.triu_indices(speakers, 1)], expected, atol=0.02)
    assert (model.votes(tests).argmax(1) == theirs.predict(tests)).mean() > 0.9  # ties are broken otherwise
