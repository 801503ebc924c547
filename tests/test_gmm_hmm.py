import wave
from functools import partial

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from earmark.arrays import pack, unpack
from earmark.corpus import Recording, recordings
from earmark.errors import ListError, UsageError
from earmark.evaluation import wang_fan
from earmark.features import ENERGY_FRONT_END
from earmark.gaussian import Mixture
from earmark.gaussian.mixture_set import MixtureSet
from earmark.methods import classifier_named
from earmark.methods.classifier import PRESETS, Settings, SpeakerFrames, TrainingSet, Utterance
from earmark.methods.gmm import Gmm
from earmark.methods.gmm_mce import GmmDiscriminant, GmmMce
from earmark.methods.hmm import Hmm, from_states
from earmark.parallel import Pool

METHODS = ["gmm", "hmm", "gmm-mce", "hmm-mce"]
VOICES = ["Cori", "John", "LJ"]


def random_arrays(rng, speakers, sizes, dimensions=3):
    shape = speakers, sum(sizes), dimensions
    return {
        "weights": np.hstack([rng.dirichlet(np.full(size, 3), speakers) for size in sizes]),
        "means": rng.normal(size=shape),
        "variances": rng.uniform(0.5, 2, shape),
        "sizes": np.array(sizes),
    }


@pytest.mark.parametrize("length", [1, 33, 600])
def test_a_mixture_set_agrees_with_scipy(length):
    rng = np.random.default_rng(length)
    weights, means, variances = (part[0] for part in list(random_arrays(rng, 1, [1, 5, 2]).values())[:3])
    frames = rng.normal(0, 3, (length, 3))
    terms = np.log(weights) + norm.logpdf(frames[:, None], means, np.sqrt(variances)).sum(2)
    expected = np.array([logsumexp(part, 1) for part in np.split(terms, [1, 6], axis=1)])
    mixture_set = MixtureSet.of(Mixture(weights, means, variances), [1, 5, 2])
    np.testing.assert_allclose(mixture_set.log_likelihoods(frames), expected, atol=1e-4)
    np.testing.assert_allclose(mixture_set.log_likelihoods(frames, np.array([2, 0])), expected[[2, 0]], atol=1e-4)


@pytest.mark.parametrize("name", ["weights", "means", "variances"])
@pytest.mark.parametrize(("method", "sizes"), [(Gmm, [3]), (Hmm, [2, 3])])
def test_gradients_agree_with_finite_differences(method, sizes, name):
    rng = np.random.default_rng(1)
    pieces, batch = rng.normal(size=(4, 12, 3)).astype(np.float32), np.arange(4)
    scorer = GmmDiscriminant(method, random_arrays(rng, 3, sizes), pieces.__getitem__)
    changes = {key: rng.normal(0, 0.3, zeros.shape) for key, zeros in scorer.unchanged().items()}
    slopes = rng.normal(size=(4, 3)) * (rng.random((4, 3)) < 0.7)
    scores, backward = scorer(changes, batch)
    model = method(scorer.arrays(changes))
    np.testing.assert_allclose(scores, [model.scores(piece) for piece in pieces], atol=1e-4)
    numeric = np.zeros_like(changes[name])
    for index in np.ndindex(numeric.shape):
        for step in (0.005, -0.005):
            moved = changes[name].copy()
            moved[index] += step
            numeric[index] += (scorer(changes | {name: moved}, batch)[0] * slopes).sum() / (2 * step)
    assert np.abs(numeric).max() > 0.05
    np.testing.assert_allclose(backward(slopes)[name], numeric, atol=2e-3)


def test_mce_corrects_a_model_too_simple_for_its_speakers():
    rng = np.random.default_rng(0)

    def speak(speaker, count):  # skewed opposite ways, which one Gaussian cannot see
        return ((rng.exponential(size=(count, 2)) - 1) * (-1) ** speaker + 0.1 * speaker).astype(np.float32)

    enrolment = TrainingSet([SpeakerFrames([Utterance(Recording(b""), speak(n, 20000), 0)]) for n in (0, 1)], Pool(1))
    wrong = Gmm.train(enrolment, Settings(components=2))
    wrong["means"][0] += 0.5

    def errors(model):
        return sum(model.scores(speak(n % 2, 20)).argmax() != n % 2 for n in range(300))

    assert errors(Gmm(GmmMce.retrain(wrong, enrolment))) < errors(Gmm(wrong)) / 2


def test_viterbi_training_mends_a_poor_alignment():
    rng = np.random.default_rng(0)
    truth = np.tile([0] * 5 + [1] * 10, 100)
    frames = rng.normal(4.0 * truth[:, None], 1, (len(truth), 2)).astype(np.float32)
    mixture = from_states([1, 1], SpeakerFrames([Utterance(Recording(b""), frames, 0)]), np.roll(truth, 2))
    np.testing.assert_allclose(mixture.means, [[0, 0], [4, 4]], atol=0.15)


def test_components_are_divided_as_in_the_paper():
    assert [Hmm.divide(size) for size in (2, 8, 16, 32)] == [[1, 1], [2, 6], [4, 12], [10, 22]]
    with pytest.raises(UsageError, match="components"):
        Hmm.divide(1)


def trained(method, settings, speakers):
    pool, kind = Pool(1), classifier_named(method)
    arrays = kind.train(TrainingSet(pool.keep(partial(SpeakerFrames.of, settings), speakers), pool), settings)
    return kind(unpack(pack(arrays)))


def frames_of(settings, path):
    return settings.frames(next(ENERGY_FRONT_END.clips(Recording(path).blocks())))


@pytest.mark.parametrize("settings", [Settings(), PRESETS["wang-fan"]], ids=["default", "wang-fan"])
@pytest.mark.parametrize("method", METHODS)
def test_english_voices_are_named_and_traced(demo, method, settings):
    model = trained(method, settings, [recordings([demo / "enroll" / voice]) for voice in VOICES])
    for label, voice in enumerate(VOICES):
        frames = frames_of(settings, demo / "test" / f"{voice}.opus")
        scores, trace = model.scores(frames), model.trace(frames)
        assert scores.argmax() == label
        np.testing.assert_allclose((trace.weights * trace.scores + trace.bias).mean(0), scores, rtol=1e-4)
        assert set(trace.classes) == ({0, 1} if "hmm" in method else {0})


@pytest.mark.parametrize("method", METHODS)
def test_one_speaker_with_one_short_recording(demo, method):
    path = demo / "test" / "LJ.opus"
    scores = trained(method, Settings(), [[Recording(path, end=0.8)]]).scores(frames_of(Settings(), path))
    assert scores.shape == (1,)
    assert np.isfinite(scores).all()


def test_reproduction_reads_aishell_and_resumes(demo, tmp_path, monkeypatch):
    corpus, out, lines = tmp_path / "data_aishell", tmp_path / "out", []
    for number, voice in enumerate(VOICES):
        (folder := corpus / "wav" / "train" / f"S000{number}").mkdir(parents=True)
        for n, recording in enumerate(recordings([demo / "enroll" / voice])):
            lines.append(f"BAC009{folder.name}W{n} 你好 世界")
            with wave.open(str(folder / f"BAC009{folder.name}W{n}.wav"), "wb") as file:
                file.setparams((1, 2, 16000, 0, "NONE", ""))
                file.writeframes((recording.read().at(16000).samples * 30000).astype("<i2").tobytes())
    with pytest.raises(ListError, match="aishell_transcript"):
        wang_fan.reproduce(corpus, out, Pool(1))
    (corpus / "transcript").mkdir()
    (corpus / "transcript" / "aishell_transcript_v0.8.txt").write_text("\n".join(lines), "utf-8")
    monkeypatch.setattr(wang_fan, "ENROLMENT", 1)
    split = wang_fan.aishell(corpus, Pool(1))
    assert [[len(own) for own in half] for half in (split.enroll, split.test)] == [[1] * 3, [2] * 3]
    assert split.enroll[0][0].text == "你好世界"

    report = wang_fan.reproduce(corpus, out, Pool(1))
    assert [len(table.rows) for table in report.tables] == [3, 3, 6]
    row = report.tables[2].rows["hmm-mce 32"]
    assert (row[2], row[5:9]) == (0, [14.5, 4.8, 2.6, 2.0])
    assert report.figures[1].paper["8 components"][1] == pytest.approx(48.3, abs=0.05)
    assert (out / "figure-3.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setattr(wang_fan, "_count", None)
    assert wang_fan.reproduce(corpus, out, Pool(1)).markdown() == report.markdown()
