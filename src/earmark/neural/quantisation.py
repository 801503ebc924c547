"""Post-training quantisation of CAM++: calibrate on the bundled voices, rewrite the graph, and test the result."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from earmark.arrays import Array
from earmark.audio import read
from earmark.audio.augment import Room, add_noise, synthetic_noise, telephone
from earmark.data import DEMO
from earmark.features import ENERGY_FRONT_END
from earmark.neural import integer
from earmark.neural.runtime import Session, open_session
from earmark.neural.spec import ModelSpec

AGREEMENT = 0.975
"""The least mean cosine to the float model's embeddings, on clips that were not used for calibration."""


def load_float(path: Path) -> onnx.ModelProto:
    """A model as it is in its file, but safe from a fault of ONNX Runtime before 1.29.

    With `count_include_pad`, those versions divide the last, partial window of an AveragePool by the size of a whole
    one. Where nothing is padded the attribute means nothing, and clearing it gives PyTorch's result in every version.
    """
    model = onnx.load(path, format="protobuf")
    for node in model.graph.node:
        if node.op_type == "AveragePool":
            attributes = {attribute.name: attribute for attribute in node.attribute}
            padded = any(a.ints and any(a.ints) if n == "pads" else b"SAME" in a.s for n, a in attributes.items())
            if "count_include_pad" in attributes and not padded:
                attributes["count_include_pad"].i = 0
    return model


def is_campplus(model: onnx.ModelProto) -> bool:
    """Whether a graph has the context gates of CAM++, the one architecture that `integer` can rewrite."""
    return {"AveragePool", "Sigmoid", "Concat", "Conv"} <= {node.op_type for node in model.graph.node}


def quantise(model: onnx.ModelProto, spec: ModelSpec, exact: Session, scratch: Path) -> onnx.ModelProto:
    """The 8-bit graph of a model whose float session is `exact`. Raises ValueError if it is not right here."""
    trial = _examples("test/*.opus", spec)[::3]
    expected = [spec.embed(exact, frames) for frames in trial]
    # Without VNNI instructions, products of full 8-bit weights overflow.
    for graph in candidates(model, spec, scratch, weight_limits=[127, 63]):
        session = open_session(graph.SerializeToString())
        agreement = np.mean([spec.embed(session, frames) @ e for frames, e in zip(trial, expected, strict=True)])
        if agreement >= AGREEMENT:
            return graph
    raise ValueError(f"its embeddings have a cosine of only {agreement:.3f} to the float model's")


def candidates(
    model: onnx.ModelProto, spec: ModelSpec, scratch: Path, weight_limits: list[int]
) -> Iterator[onnx.ModelProto]:
    """The 8-bit graph for each limit on the magnitude of its weights."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        open_session(model.SerializeToString(), folded=Path(folder, "folded.onnx"))
        model = onnx.load(Path(folder, "folded.onnx"))
    observer = open_session(integer.observable(model).SerializeToString())
    names = [output.name for output in observer.get_outputs()]
    inputs = [spec.feed(frames) for frames in _examples("enroll/*/1.opus", spec)]
    levels = integer.measure(dict(zip(names, observer.run(None, x), strict=True)) for x in inputs)
    features_peak = max(float(np.abs(x[spec.input]).max()) for x in inputs)
    for weight_limit in weight_limits:
        yield integer.quantise(model, features_peak, levels, weight_limit)


def _examples(pattern: str, spec: ModelSpec) -> list[Array]:
    rng = np.random.default_rng(0)
    examples = []
    for path in sorted(DEMO.glob(pattern)):
        sound = read(path)
        noisy = add_noise(sound, synthetic_noise(len(sound.samples), sound.rate, rng), 3)
        for copy in sound, noisy, telephone(sound), Room.random(rng)(sound, rng):
            clip = ENERGY_FRONT_END.clip(copy)
            examples.append(spec.features(clip)[clip.speech][:300])
    return examples
