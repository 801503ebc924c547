"""CAM++: its front end, its 8-bit graph, and the cache of that graph."""

import logging
import os
import pickle
import shutil
import time
from unittest.mock import Mock

import kaldi_native_fbank as knf
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from small_network import write_small_network
from test_features import kaldi

from earmark.audio import read
from earmark.audio.augment import add_noise, synthetic_noise
from earmark.errors import ModelError
from earmark.features import ENERGY_FRONT_END
from earmark.features.front_end import narrowband
from earmark.neural import Network, open_session, quantisation
from earmark.neural.bandwidth import extension_nodes, reduced_rank_regression
from earmark.neural.graphs import quantised_path


@pytest.fixture(scope="module")
def exact(model):
    """The network in float."""
    exact = Network(model)
    exact._session = open_session(quantisation.load_extended(model).SerializeToString())
    return exact


@pytest.fixture(scope="module")
def network(model):
    network = Network(model)
    assert network.form == "8-bit"
    return network


@pytest.fixture(scope="module")
def graph(network):
    return onnx.load(quantised_path(network.spec))


@pytest.fixture(scope="module")
def fbank(demo):
    """Speech that the calibration has not heard."""
    return ENERGY_FRONT_END.clip(read(demo / "enroll" / "Cori" / "2.opus")).speech_fbank


@pytest.fixture
def cached(network, graph, tmp_path, monkeypatch):
    """The 8-bit graph's file in a cache of the test's own. Making it again takes no time, as that is tested apart."""
    original, fresh = quantised_path(network.spec), onnx.ModelProto()
    fresh.CopyFrom(graph)
    fresh.ClearField("metadata_props")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(quantisation, "quantise", lambda *arguments: fresh)
    monkeypatch.setattr(quantisation, "_examples", lambda *arguments: [np.eye(80, dtype="f4")] * 2)
    monkeypatch.setattr(quantisation, "AGREEMENT", 0.5)
    (tmp_path / "earmark").mkdir()
    return shutil.copy(original, quantised_path(network.spec))


def convolution_weights(graph):
    tensors = {tensor.name: tensor for tensor in graph.graph.initializer}
    return [tensors[node.input[3]] for node in graph.graph.node if node.op_type == "QLinearConv"]


def test_embeddings_agree_with_kaldis_filter_bank_and_the_float_model(network, exact, shared):
    by_front_end, by_both = [], []
    for path in sorted(shared.glob("background/*/00.opus"))[::50]:
        clip = ENERGY_FRONT_END.clip(read(path, end=4))
        expected = exact(kaldi(knf.FbankOptions(), knf.OnlineFbank, clip.sound, 80, 25).astype(np.float32))
        by_front_end.append(exact(clip.fbank) @ expected)
        by_both.append(network(clip.fbank) @ expected)
    assert np.median(by_front_end) > 0.998
    assert np.median(by_both) > 0.99


@pytest.mark.parametrize("frames", [30, 199, 200, 201, 450])
def test_the_8_bit_graph_is_right_at_every_length(network, exact, fbank, frames):
    assert network(fbank[:frames]) @ exact(fbank[:frames]) > 0.95


def test_the_8_bit_graph_stays_close_in_loud_noise(network, exact, demo):
    rng, sounds = np.random.default_rng(1), map(read, sorted(demo.glob("test/*.opus")))
    noisy = [add_noise(sound, synthetic_noise(len(sound.samples), sound.rate, rng), 0) for sound in sounds]
    fbanks = [ENERGY_FRONT_END.clip(sound).speech_fbank for sound in noisy]
    assert np.mean([network(fbank) @ exact(fbank) for fbank in fbanks]) > 0.988


def test_reduced_rank_regression_is_the_truncated_svd_of_the_least_squares_fit():
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(300, 8)) * np.arange(1, 9), rng.normal(size=(300, 6))
    left, values, right = np.linalg.svd(inputs @ np.linalg.lstsq(inputs, targets)[0], full_matrices=False)
    down, up = reduced_rank_regression(inputs, targets, 2)
    np.testing.assert_allclose(inputs @ down @ up, left[:, :2] * values[:2] @ right[:2], atol=0.02)


def test_bandwidth_extension_brings_telephone_speech_nearer_to_its_original(network, exact, shared):
    """In both forms of the network, and on real voices, which it was not fitted to."""
    unextended = open_session(quantisation.load_float(network.path).SerializeToString())
    for path in sorted(shared.glob("background/b*/00.opus"))[:4]:
        clip = ENERGY_FRONT_END.clip(read(path, end=3))
        original, frames = network(clip.fbank), narrowband(clip).fbank
        assert network(frames) @ exact(frames) > 0.98
        assert network(frames) @ original > network.spec.embed(unextended, frames) @ original + 0.03


def test_no_input_can_overflow_a_processor_without_vnni(graph):
    """VPMADDUBSW adds the products of two neighbouring channels in a signed 16-bit number."""
    weights = [numpy_helper.to_array(tensor).astype(int) for tensor in convolution_weights(graph)]
    pairs = [w.reshape(len(w), -1, 2, *w.shape[2:]) for w in weights if w.shape[1] > 1]
    assert len(pairs) > 100
    assert max(255 * np.maximum(sign * w, 0).sum(2).max() for w in pairs for sign in (1, -1)) < 2**15


def test_quantisation_depends_on_no_name_inside_the_graph(network, fbank, tmp_path):
    renamed, names = quantisation.load_extended(network.path), {"x": "x", "embedding": "embedding", "": ""}
    names |= {name: name for node in extension_nodes() for name in (*node.input, *node.output)}
    for tensor in renamed.graph.initializer:
        tensor.name = names.setdefault(tensor.name, f"t{len(names)}")
    for node in renamed.graph.node:
        node.name = ""
        for ends in node.input, node.output:
            ends[:] = [names.setdefault(name, f"t{len(names)}") for name in ends]
    session = open_session(quantisation.quantise(renamed, network.spec, tmp_path).SerializeToString())
    assert network.spec.embed(session, fbank) @ network(fbank) > 0.995


def test_a_good_cached_graph_is_used_as_it_is(model, cached, monkeypatch):
    monkeypatch.setattr(quantisation, "load_float", None)
    assert Network(model).form == "8-bit"


@pytest.mark.parametrize("fault", ["wrong here", "cut short"])
def test_a_worker_makes_a_bad_cached_graph_again(network, cached, fbank, fault):
    if fault == "cut short":
        cached.write_bytes(cached.read_bytes()[:100_000])
    else:
        graph = onnx.load(cached)
        tensor = convolution_weights(graph)[1]
        tensor.raw_data = np.clip(numpy_helper.to_array(tensor), -20, 20).tobytes()
        onnx.save(graph, cached)
    bad = cached.read_bytes()
    opener, arguments = pickle.loads(pickle.dumps(network.__reduce__()))
    again = opener.__wrapped__(*arguments)
    assert again.form == "8-bit"
    np.testing.assert_array_equal(again(fbank), network(fbank))
    assert cached.read_bytes() != bad


def test_a_graph_that_disagrees_is_not_used_nor_tried_again_that_day(model, cached, exact, fbank, monkeypatch, caplog):
    cached.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(quantisation, "AGREEMENT", 0.999999)
        np.testing.assert_allclose(Network(model)(fbank), exact(fbank), atol=1e-6)
    assert Network(model).form == "float"
    assert [record.levelno for record in caplog.records if "cosine" in record.message] == [logging.WARNING] * 2
    os.utime(cached.with_suffix(".refused"), (0, time.time() - 90_000))
    assert Network(model).form == "8-bit"


def test_an_accident_is_logged_and_not_remembered(model, cached, monkeypatch, caplog):
    cached.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(quantisation, "quantise", Mock(side_effect=OSError("No space left on device")))
        assert Network(model).form == "float"
    assert "No space left" in caplog.text
    assert Network(model).form == "8-bit"


def test_without_a_cache_folder_the_network_runs_in_float_and_says_why(model, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr(quantisation, "quantise", None)
    assert Network(model).form == "float"
    assert str(tmp_path / "file") in caplog.text


def test_another_architecture_runs_in_float_without_a_warning(tmp_path, caplog):
    assert Network(write_small_network(tmp_path / "small.onnx")).form == "float"
    assert not caplog.records


@pytest.mark.parametrize(("pads", "expected"), [([0, 0], [1, 1]), ([2, 1], [0.5, 0.75])])
def test_pooling_divides_by_the_frames_that_it_has_and_any_padding(tmp_path, pads, expected):
    """The first case is wrong in ONNX Runtime before 1.29, unless `load_float` clears the attribute."""
    pool = helper.make_node(
        "AveragePool", ["x"], ["y"], kernel_shape=[4], strides=[4], pads=pads, ceil_mode=1, count_include_pad=1
    )
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    graph = helper.make_graph([pool], "pool", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), tmp_path / "m")
    cured = quantisation.load_float(tmp_path / "m")
    assert helper.get_node_attr_value(cured.graph.node[0], "count_include_pad") == any(pads)
    (pooled,) = open_session(cured.SerializeToString()).run(None, {"x": np.ones((1, 1, 5), np.float32)})
    assert pooled.ravel().tolist() == expected


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "junk.onnx").write_bytes(b"junk")
    with pytest.raises(ModelError, match=r"not a usable .*; name another file"):
        Network(tmp_path / "junk.onnx")
