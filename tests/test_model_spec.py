"""Other networks than CAM++, and the session that runs them."""

import hashlib
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import pytest
from small_network import BINS, SIZE, write_small_network

import earmark
from earmark import ModelError
from earmark.audio import Sound, read
from earmark.features import ENERGY_FRONT_END
from earmark.neural import ModelSpec, Network, cache, open_session


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def small(tmp_path):
    return write_small_network(tmp_path / "small.onnx")


@pytest.fixture(scope="module")
def clip(demo):
    return ENERGY_FRONT_END.clip(read(demo / "test/John.opus"))


def test_campplus_takes_the_clips_own_frames(model, clip):
    found = ModelSpec.read(model)
    assert replace(found, checksum="") == ModelSpec("", "x", "embedding", 192, 16000, 80, "povey", 1, True)
    assert found.features(clip) is clip.fbank


@pytest.mark.parametrize(
    ("names", "metadata", "front_end"),
    [
        (("feats", "embs"), {}, (16000, "hamming", 32768, True)),
        (("feature", "embedding"), {}, (16000, "povey", 1, True)),
        (("a", "b"), {"framework": "wespeaker", "normalize_samples": 0}, (16000, "hamming", 32768, True)),
        (("x", "embedding"), {"framework": "3d-speaker", "sample_rate": 8000}, (8000, "povey", 1, True)),
        (("x", "y"), {"normalize_samples": 0, "feature_normalize_type": ""}, (16000, "povey", 32768, False)),
    ],
)
def test_each_export_gets_kaldis_frames_for_its_front_end(tmp_path, clip, names, metadata, front_end):
    path = write_small_network(tmp_path / "export.onnx", names=names, **metadata)
    network, (rate, window, scale, normalised) = Network(path), front_end
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    assert network.spec == ModelSpec(checksum, *names, SIZE, rate, BINS, window, scale, normalised)

    options = knf.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.window_type, options.frame_opts.dither = rate, window, 0
    options.mel_opts.num_bins = BINS
    oracle = knf.OnlineFbank(options)
    oracle.accept_waveform(rate, clip.sound.at(rate).samples * scale)
    frames = np.array([oracle.get_frame(t) for t in range(len(clip.fbank))])
    np.testing.assert_allclose(network.features(clip), frames, atol=0.01)
    (expected,) = open_session(path).run(None, {names[0]: (frames - normalised * frames.mean(0))[None]})[0]
    np.testing.assert_allclose(network(network.features(clip)), expected / np.linalg.norm(expected), atol=1e-3)


@pytest.mark.parametrize("rate", [8000, 16000, 24000])
def test_features_have_a_row_for_each_of_the_clips(tmp_path, clip, rate):
    found = ModelSpec.read(write_small_network(tmp_path / "small.onnx", sample_rate=rate))
    for sound in clip.sound, clip.sound.at(8000):
        for length in range(7918, 7923):
            short = ENERGY_FRONT_END.clip(Sound(sound.samples[:length], sound.rate))
            assert found.features(short).shape == (len(short.fbank), BINS)
    np.testing.assert_allclose(found.features(clip.part(50, 150))[2:-2], found.features(clip)[52:148], atol=0.05)


def test_the_small_network_tells_the_demo_voices_apart(small, demo):
    network, voices = Network(small), ["Cori", "John", "LJ"]

    def embed(path):
        clip = ENERGY_FRONT_END.clip(read(path))
        return network(network.features(clip)[clip.speech])

    means = np.array([np.mean([embed(path) for path in demo.glob(f"enroll/{voice}/*")], 0) for voice in voices])
    assert [voices[(means @ embed(demo / f"test/{voice}.opus")).argmax()] for voice in voices] == voices


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"framework": "nemo"}, "from nemo"),
        ({"feature_normalize_type": "per_feature"}, "per_feature"),
        ({"sample_rate": 22050}, "22050 Hz"),
    ],
)
def test_an_unknown_front_end_is_refused(tmp_path, metadata, cause):
    with pytest.raises(ModelError, match=cause):
        Network(write_small_network(tmp_path / "other.onnx", **metadata))


def test_the_segmentation_model_is_no_embedding_model(segmentation):
    with pytest.raises(ModelError, match="not filter-bank frames"):
        Network(segmentation)


def test_a_file_is_hashed_again_only_when_it_has_changed(small, monkeypatch):
    first = ModelSpec.read(small)
    with monkeypatch.context() as patch:
        patch.setattr(cache, "sha256", None)
        assert ModelSpec.read(small) == first
    before = small.stat()
    write_small_network(small, seed=1)
    os.utime(small, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ModelSpec.read(small).checksum == hashlib.sha256(small.read_bytes()).hexdigest() != first.checksum


def test_a_worker_refuses_another_model_at_the_same_path(small):
    sent = pickle.dumps(Network(small))
    write_small_network(small, seed=1)
    with pytest.raises(ModelError, match="differs from the client's"):
        pickle.loads(sent)


def test_a_worker_leaves_no_telemetry(small, tmp_path):
    """ONNX Runtime holds its telemetry back when it sees CI, so the worker gets almost no environment."""
    home = tmp_path / "home"
    home.mkdir()
    environment = {"HOME": str(home), "PYTHONPATH": os.pathsep.join(sys.path)}
    script = "import pickle, sys, numpy; pickle.load(sys.stdin.buffer)(numpy.eye(40))"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(Network(small)), env=environment, check=True)
    assert {path.parent for path in home.rglob("*") if path.is_file()} == {home / ".cache/earmark"}


def test_only_one_module_imports_onnx_runtime():
    sources = Path(earmark.__file__).parent.rglob("*.py")
    importers = [path.name for path in sources if b" onnxruntime" in path.read_bytes()]
    assert importers == ["runtime.py"]
