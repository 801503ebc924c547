import pickle
import weakref

import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from earmark.arrays import unit
from earmark.audio import Sound, read
from earmark.diarization import Diarizer, SegmentationNetwork, Subsegments, clustering, graph
from earmark.diarization.clustering import Clusters, cluster
from earmark.diarization.reconstruction import reconstruct
from earmark.errors import ModelError, UsageError
from earmark.features import FRONT_END, Band
from earmark.neural import Network, open_session
from earmark.parallel import Pool

RATE = 16000
# Who speaks from when to when. The first two overlap for two seconds, and the recording makes two clips.
SCRIPT = [(0, 1, 10), (1, 8, 17), (2, 18.5, 27), (0, 27, 33), (1, 34, 41), (2, 41, 47)]


@pytest.fixture(scope="module")
def voices(shared):
    """Three readers' speech."""
    folders = [shared / "talk/practice" / name for name in ("b1998", "b2033", "b3080")]
    found = [np.concatenate([read(path).samples for path in sorted(folder.glob("*.opus"))[:2]]) for folder in folders]
    return [0.05 * samples / samples.std() for samples in found]


@pytest.fixture(scope="module")
def talk(voices):
    samples, used = np.random.default_rng(0).normal(0, 1e-3, 48 * RATE), [RATE // 2] * 3
    for who, start, end in SCRIPT:
        length = int((end - start) * RATE)
        samples[int(start * RATE) :][:length] += voices[who][used[who] :][:length]
        used[who] += length
    return Sound(samples.astype(np.float32), RATE)


@pytest.fixture(scope="module")
def diarizer(segmentation, model):
    return Diarizer(SegmentationNetwork(segmentation), Network(model))


@pytest.fixture(scope="module")
def analysed(diarizer, talk):
    return diarizer.analyse(FRONT_END.all_clips([talk]))


def error_rate(found):
    reference, hypothesis = Annotation(), Annotation()
    for who, start, end in SCRIPT:
        reference[Segment(start, end), who] = who
    for turn in found.turns:
        hypothesis[Segment(turn.start, turn.end), turn.voice] = turn.voice
    return DiarizationErrorRate()(reference, hypothesis, uem=Timeline([Segment(0, 48)]))


def times(found):
    return [(turn.start, turn.end, turn.voice) for turn in found.turns]


def noisy(centres, labels, seconds, rng):
    """Embeddings as noisy as real ones of that duration."""
    noise = unit(rng.standard_normal((len(labels), centres.shape[1]))) * np.sqrt(1.3 / seconds)
    return unit(centres[labels] + noise).astype(np.float32)


def points(centres, labels, rng):
    return Clusters(1.5 * noisy(centres, labels, 1.5, rng), np.full(len(labels), 1.5, np.float32))


def two_people(cosine):
    return np.pad([[1, 0], [cosine, np.sqrt(1 - cosine**2)]], ((0, 0), (0, 190)))


def test_a_conversation_gets_its_voices_in_order_and_its_overlap(diarizer, analysed):
    found = diarizer.resolve(analysed)
    assert len(analysed) == 2
    assert (
        [voice.number for voice in found.voices] == list(dict.fromkeys(turn.voice for turn in found.turns)) == [1, 2, 3]
    )
    assert error_rate(found) < 0.12
    assert {turn.voice for turn in found.turns if turn.start < 9 < turn.end} == {1, 2}
    assert not any(start < 9 < end for voice in found.voices for start, end in voice.alone)
    assert [voice.seconds for voice in found.voices] == pytest.approx([15, 16, 14.5], abs=2)
    centroids = np.array([voice.embedding for voice in found.voices])
    long = [turn for turn in found.turns if turn.end - turn.start > 3]
    assert [(centroids @ turn.embedding).argmax() + 1 for turn in long] == [turn.voice for turn in long] != []


def test_a_voice_picks_its_own_speech_out_of_a_clip(diarizer, analysed, talk):
    second = list(FRONT_END.all_clips([talk]))[1]
    heard = second.start + np.flatnonzero(diarizer.resolve(analysed).voices[1].within(second).speech) / 100
    assert 33.8 < heard.min() < 35.5
    assert 39.5 < heard.max() < 41.3


@pytest.mark.parametrize("speakers", [1, 2, 3, 4])
def test_a_given_number_of_speakers_is_found(diarizer, analysed, speakers):
    assert len(diarizer.resolve(analysed, speakers).voices) == speakers


@pytest.mark.parametrize("speakers", [0, -1, 1.5, 201])
def test_an_impossible_number_of_speakers_is_refused_before_any_work(speakers):
    with pytest.raises(UsageError, match="from 1 to 200"):
        Diarizer()(iter(pytest.fail, None), speakers)


@pytest.mark.parametrize("missing", [["segmentation"], ["network"], ["segmentation", "network"]])
def test_it_works_without_either_model_and_says_so(diarizer, talk, missing):
    lesser = Diarizer(**vars(diarizer) | dict.fromkeys(missing))
    found = lesser(FRONT_END.all_clips([talk]))
    assert len(found.voices) == 3
    assert error_rate(found) < 0.25
    assert len(lesser.shortcomings) == len(missing)
    assert not diarizer.shortcomings


@pytest.mark.parametrize("seconds", [1, 3, 15])
def test_one_voice_stays_one(diarizer, voices, seconds):
    for samples in voices:
        clips = list(FRONT_END.all_clips([Sound(samples[RATE:][: seconds * RATE], RATE)]))
        assert len(diarizer(clips).voices) == len(Diarizer()(clips).voices) == 1


@pytest.mark.parametrize("length", [10, 5 * RATE])
def test_silence_has_no_turns(diarizer, length):
    assert diarizer(FRONT_END.all_clips([Sound(np.zeros(length, np.float32), RATE)])).turns == ()


def test_threads_and_a_pickled_copy_give_the_same_turns(diarizer, analysed, talk):
    copy = pickle.loads(pickle.dumps(diarizer))
    assert times(copy(FRONT_END.all_clips([talk]), pool=Pool(2))) == times(diarizer.resolve(analysed))


def test_clips_are_not_kept_and_progress_is_shown(demo):
    sound, alive, most, shown = read(demo / "test/John.opus"), weakref.WeakSet(), [], []

    def clips():
        for number in range(30):
            alive.add(clip := FRONT_END.clip(sound, 30.0 * number))
            most.append(len(alive))
            yield clip

    def progress(results, total, stage):
        shown.append(total)
        return results

    assert len(Diarizer().analyse(clips(), Pool(2, progress), seconds=900)) == 30
    assert max(most) <= 7
    assert shown == [30]


def test_the_rewritten_network_agrees_with_the_original(diarizer, segmentation, talk):
    samples = talk.samples[4 * RATE : 14 * RATE]
    session = open_session(segmentation)
    exact = np.exp(session.run(None, {session.get_inputs()[0].name: samples[None, None]})[0])
    assert np.abs(diarizer.segmentation(Sound(samples, RATE)).classes - exact).mean() < 0.01


def test_another_file_is_not_taken_for_the_segmentation_model(model, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    for path in model, tmp_path / "text.onnx":
        with pytest.raises(ModelError, match="not a usable segmentation model"):
            SegmentationNetwork(path)


def test_the_rewritten_graph_is_cached_and_made_again_if_damaged(segmentation, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    calls, rewrite = [], graph.rewrite
    monkeypatch.setattr(graph, "rewrite", lambda path: calls.append(path) or rewrite(path))
    for _ in range(2):
        SegmentationNetwork(segmentation)
    (cached,) = tmp_path.glob("earmark/segmentation-*")
    whole = cached.read_bytes()
    assert len(calls) == 1
    cached.write_bytes(whole[:-1000] + bytes(1000))
    SegmentationNetwork(segmentation)
    assert (len(calls), cached.read_bytes()) == (2, whole)


def test_fifty_voices_are_found_without_ever_comparing_all_pairs(monkeypatch):
    rng, sizes, merge = np.random.default_rng(0), [], clustering._merge
    monkeypatch.setattr(clustering, "_merge", lambda given, *a, **k: sizes.append(len(given)) or merge(given, *a, **k))
    centres = unit(rng.standard_normal((50, 192)))
    found = cluster(points(centres, rng.integers(50, size=3000), rng), 0.6)
    assert len(found) == 50
    assert (centres @ found.centroids.T).max(1).min() > 0.97
    assert found.seconds.sum() == 4500
    assert max(sizes) <= 512


def test_the_correction_makes_cosines_independent_of_duration():
    rng = np.random.default_rng(0)
    for seconds in 0.5, 2, 20:
        a, b = (
            Clusters(noisy(two_people(0.5), np.full(500, who), seconds, rng), np.full(500, seconds)) for who in (0, 1)
        )
        assert np.vecdot(a.corrected, b.corrected).mean() == pytest.approx(0.5, abs=0.03)


def test_seeds_part_people_who_sound_alike_and_join_one_who_varies():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    alike, varied = two_people(0.62), two_people(0.54)
    twins, one = points(alike, labels, rng), points(varied, labels, rng)
    assert (len(cluster(twins, 0.6)), len(cluster(twins, 0.6, seeds=alike))) == (1, 2)
    assert (len(cluster(one, 0.6)), len(cluster(one, 0.6, seeds=unit(varied.sum(0, keepdims=True))))) == (2, 1)


def test_a_turn_lasts_through_a_pause_and_its_confidence_is_its_own():
    rng, centres = np.random.default_rng(0), np.eye(3, 192)
    spans = np.array([[0, 2], [2.5, 4], [4, 6], [8, 10], [12, 14]], float)
    # The last subsegment is of a third person, for whom there is no centroid.
    embeddings = noisy(centres, np.array([1, 1, 0, 1, 2]), 2, rng)
    clip = Subsegments(spans, np.ones(5, int), embeddings, np.zeros((5, 5)), np.ones(5), Band.WIDE)
    *clear, stray = reconstruct([clip], centres[:2], 0.6).turns
    assert [(turn.start, turn.end, turn.voice) for turn in clear] == [(0, 4, 1), (4, 6, 2), (8, 10, 1)]
    assert min(turn.confidence for turn in clear) > 0.8
    assert stray.confidence < 0.5


def test_a_voice_that_the_vad_does_not_hear_is_a_murmur():
    spans, centres = np.array([[0, 2], [2, 4], [4, 6]], float), np.eye(2, 192)
    clip = Subsegments(spans, np.ones(3, int), centres[[0, 0, 1]], np.zeros((3, 3)), np.array([1, 0, 0.1]), Band.WIDE)
    assert times(reconstruct([clip], centres, 0.6)) == [(0, 4, 1)]
