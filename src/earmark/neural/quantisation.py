"""Post-training quantisation of CAM++: calibrate on the bundled voices, rewrite the graph, and test the result."""

from pathlib import Path

import numpy as np
import onnx
from onnx import version_converter

from earmark.arrays import Array
from earmark.audio import Sound, read
from earmark.audio.augment import Room, add_noise, synthetic_noise, telephone
from earmark.data import DEMO
from earmark.features import ENERGY_FRONT_END
from earmark.neural import integer
from earmark.neural.bandwidth import insert_extension
from earmark.neural.ranges import measure_ranges
from earmark.neural.runtime import Session, open_session
from earmark.neural.spec import ModelSpec

AGREEMENT = 0.975
"""The least mean cosine to the float model's embeddings, on clips that were not used for calibration."""

_OPSET = 13  # `integer` writes operators of at least this version, and 3D-Speaker's own exports have 11.
_SHORTEST, _TYPICAL = 30, 300  # frames in a clip


class UnsuitableError(Exception):
    """A model cannot be quantised, or gives other embeddings when it is."""


def load_float(path: Path) -> onnx.ModelProto:
    """A model as it is in its file, but safe from a fault of ONNX Runtime before 1.29.

    With `count_include_pad`, those versions divide the last, partial window of an AveragePool by the size of a whole
    one. Where nothing is padded the attribute means nothing, and clearing it gives PyTorch's result in every version.
    """
    model = onnx.load(path, format="protobuf")
    for node in model.graph.node:
        if node.op_type == "AveragePool":
            attributes = {attribute.name: attribute for attribute in node.attribute}
            padded = any((a.name == "pads" and any(a.ints)) or a.s.startswith(b"SAME") for a in node.attribute)
            if "count_include_pad" in attributes and not padded:
                attributes["count_include_pad"].i = 0
    return model


def load_extended(path: Path) -> onnx.ModelProto:
    """The float model that earmark runs: that of `load_float`, and for CAM++ the layer for bandwidth extension."""
    model = load_float(path)
    if is_campplus(model):
        insert_extension(model)
    return model


def is_campplus(model: onnx.ModelProto) -> bool:
    """Whether a graph has the context gates of CAM++, the one architecture that `integer` can rewrite."""
    return {"AveragePool", "Sigmoid", "Concat", "Conv"} <= {node.op_type for node in model.graph.node}


def quantise(model: onnx.ModelProto, spec: ModelSpec, scratch: Path) -> onnx.ModelProto:
    """The 8-bit graph of CAM++. `scratch` is a temporary folder."""
    if next(entry.version for entry in model.opset_import if not entry.domain) < _OPSET:
        model = version_converter.convert_version(model, _OPSET)
    open_session(model.SerializeToString(), folded=scratch / "folded.onnx")
    model = onnx.load(scratch / "folded.onnx")
    examples = _examples("enroll/*/1.opus", spec)
    # Short clips of clean speech give far more extreme activations than long clips do.
    for path in sorted(DEMO.glob("enroll/*/[13].opus")):
        frames = _speech(read(path), spec)
        examples += np.array_split(frames, len(frames) // _SHORTEST)
    feeds = [spec.feed(frames) for frames in examples]
    input_peak = max(float(np.abs(feed[spec.input]).max()) for feed in feeds)
    try:
        return integer.rewrite(model, input_peak, measure_ranges(model, feeds))
    except (LookupError, ValueError) as error:
        raise UnsuitableError("its layers are not wired as those of CAM++ are") from error


def require_agreement(quantised: Session, exact: Session, spec: ModelSpec) -> None:
    """Raise UnsuitableError unless an 8-bit graph gives nearly the float graph's embeddings on this processor."""
    trial = _examples("test/*.opus", spec)[::3]
    agreement = np.mean([spec.embed(quantised, frames) @ spec.embed(exact, frames) for frames in trial])
    if not agreement >= AGREEMENT:
        raise UnsuitableError(f"its embeddings have a cosine of only {agreement:.3f} to the float model's")


def _examples(pattern: str, spec: ModelSpec) -> list[Array]:
    """The frames of some bundled voices: as they are, in noise, by telephone and in a room."""
    rng = np.random.default_rng(0)
    examples = []
    for path in sorted(DEMO.glob(pattern)):
        sound = read(path)
        noisy = add_noise(sound, synthetic_noise(len(sound.samples), sound.rate, rng), 3)
        for copy in sound, noisy, telephone(sound), Room.random(rng)(sound, rng):
            examples.append(_speech(copy, spec)[:_TYPICAL])
    return examples


def _speech(sound: Sound, spec: ModelSpec) -> Array:
    clip = ENERGY_FRONT_END.clip(sound)
    return np.asarray(spec.features(clip)[clip.speech])
