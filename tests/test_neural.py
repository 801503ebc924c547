from functools import partial

import kaldi_native_fbank as knf
import numpy as np
import onnx
import pytest
from test_features import kaldi

from earmark.audio import read
from earmark.audio.augment import add_noise, synthetic_noise
from earmark.errors import ModelError
from earmark.features import ENERGY_FRONT_END
from earmark.neural import ModelSpec, Network, open_session, quantisation


@pytest.fixture(scope="module")
def exact(model):
    return partial(ModelSpec.read(model).embed, open_session(quantisation.load_float(model).SerializeToString()))


def test_embeddings_agree_with_kaldis_filter_bank_and_the_float_model(model, exact, shared):
    network, by_front_end, by_both = Network(model), [], []
    for path in sorted(shared.glob("background/*/00.opus"))[::50]:
        clip = ENERGY_FRONT_END.clip(read(path, end=4))
        expected = exact(kaldi(knf.FbankOptions(), knf.OnlineFbank, clip.sound, 80, 25).astype(np.float32))
        by_front_end.append(exact(clip.fbank) @ expected)
        by_both.append(network(clip.fbank) @ expected)
    assert np.median(by_front_end) > 0.998
    assert np.median(by_both) > 0.98


@pytest.mark.parametrize("frames", [30, 199, 200, 201, 450])
def test_the_tuned_graph_is_right_at_every_length(model, exact, demo, frames):
    fbank = ENERGY_FRONT_END.clip(read(demo / "enroll" / "Cori" / "2.opus")).speech_fbank[:frames]
    assert Network(model)(fbank) @ exact(fbank) > 0.95


def test_tuning_depends_on_no_name_inside_the_graph(model, exact, demo, tmp_path):
    renamed, names = onnx.load(model), {"x": "x", "embedding": "embedding", "": ""}
    for tensor in renamed.graph.initializer:
        tensor.name = names.setdefault(tensor.name, f"t{len(names)}")
    for node in renamed.graph.node:
        node.name = ""
        for ends in node.input, node.output:
            ends[:] = [names.setdefault(name, f"t{len(names)}") for name in ends]
    onnx.save(renamed, tmp_path / "renamed.onnx")
    fbank = ENERGY_FRONT_END.clip(read(demo / "test" / "LJ.opus")).speech_fbank
    candidate = next(quantisation.candidates(renamed, ModelSpec.read(model), tmp_path, weight_limits=[63]))
    assert ModelSpec.read(model).embed(open_session(candidate.SerializeToString()), fbank) @ exact(fbank) > 0.95


def test_even_seven_bit_weights_stay_close_in_loud_noise(model, exact, demo, tmp_path):
    rng, spec = np.random.default_rng(1), ModelSpec.read(model)
    graph = next(quantisation.candidates(quantisation.load_float(model), spec, tmp_path, weight_limits=[63]))
    runner = open_session(graph.SerializeToString())
    sounds = map(read, sorted(demo.glob("test/*.opus")))
    noisy = [add_noise(sound, synthetic_noise(len(sound.samples), sound.rate, rng), 0) for sound in sounds]
    fbanks = [ENERGY_FRONT_END.clip(sound).speech_fbank for sound in noisy]
    assert np.mean([spec.embed(runner, fbank) @ exact(fbank) for fbank in fbanks]) > 0.988


def test_a_graph_that_disagrees_is_not_kept(model, tmp_path, monkeypatch):
    monkeypatch.setattr(quantisation, "AGREEMENT", 0.99999)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert Network(model).form == "float"


def test_a_file_that_is_no_model_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "junk.onnx").write_bytes(b"junk")
    with pytest.raises(ModelError, match="not a usable"):
        Network(tmp_path / "junk.onnx")
    assert not list(tmp_path.glob("cache/*"))
