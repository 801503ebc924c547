"""Bandwidth extension inside CAM++, which was not trained on telephone speech.

The network's 2-D layers turn each frame into a few hundred features. For telephone speech, those of the missing high
and low frequencies are unlike anything that the later layers have met. A linear regression predicts what they would
have been from the others. Filling in the filter bank itself gains much less.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from earmark.arrays import Array, Arrays, pack, unpack
from earmark.audio import Sound, read
from earmark.audio.augment import Room, add_noise, synthetic_noise, telephone
from earmark.data import DEMO
from earmark.features import ENERGY_FRONT_END
from earmark.neural.cache import cache_folder, write_whole
from earmark.neural.runtime import Session
from earmark.neural.spec import ModelSpec

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

FEATURES, EXTENDED = "extension.features", "extension.extended"
"""The tensors [1, features, T] before and after the extension."""

_DOWN, _UP = "extension.down", "extension.up"
_RANK = 96  # About a third of the features need correcting.
_RIDGE = 1e-3  # of the features' mean variance
_SECONDS = 4  # of each example
_SPEEDS = 0.9, 1.0, 1.1  # A recording that is played faster or slower is another voice.
_VERSION = 1  # Raise this when the fit changes, so that cached ones are made again.


def extension_nodes() -> list["NodeProto"]:
    """The layer `EXTENDED = relu(FEATURES + up @ down @ FEATURES)`."""
    from onnx.helper import make_node

    return [
        make_node("MatMul", [_DOWN, FEATURES], ["extension.factors"]),
        make_node("MatMul", [_UP, "extension.factors"], ["extension.correction"]),
        make_node("Add", [FEATURES, "extension.correction"], ["extension.sum"]),
        make_node("Relu", ["extension.sum"], [EXTENDED]),
    ]


def insert_extension(model: "ModelProto") -> None:
    """Put the layer before the first 1-D convolution of CAM++.

    Its two matrices are optional inputs. By default they are zeros of rank 1, which change and cost nothing.
    """
    from onnx import TensorProto, helper, numpy_helper

    graph, shapes = model.graph, {tensor.name: tensor.dims for tensor in model.graph.initializer}
    place = next(n for n, node in enumerate(graph.node) if node.op_type == "Conv" and len(shapes[node.input[1]]) == 3)
    convolution = graph.node[place]
    original, count = convolution.input[0], shapes[convolution.input[1]][1]
    convolution.input[0] = EXTENDED
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = [FEATURES if name == original else name for name in names]
    for node in reversed(extension_nodes()):
        graph.node.insert(place, node)
    for name, shape in (_DOWN, (1, count)), (_UP, (count, 1)):
        graph.initializer.append(numpy_helper.from_array(np.zeros(shape, np.float32), name))
        graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]))
    graph.output.append(helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, [1, count, None]))


def load_extension(session: Session, spec: ModelSpec) -> Arrays:
    """The inputs that turn the extension on, or none for a network without one. They are fitted once, and cached."""
    if not spec.takes_clip_fbank or FEATURES not in (output.name for output in session.get_outputs()):
        return {}
    cached = cache_folder() / f"extension-{spec.checksum[:16]}-{_VERSION}.npz"
    with suppress(Exception):  # zipfile and NumPy have a different error for each kind of damage.
        return unpack(cached.read_bytes())
    pairs = [[session.run([FEATURES], spec.feed(frames))[0][0].T for frames in pair] for pair in _examples()]
    narrow, wide = (np.concatenate(side) for side in zip(*pairs, strict=True))
    down, up = reduced_rank_regression(narrow, wide - narrow, _RANK)
    extension = {_DOWN: np.ascontiguousarray(down.T, np.float32), _UP: np.ascontiguousarray(up.T, np.float32)}
    with suppress(OSError):
        write_whole(cached, pack(extension))
    return extension


def reduced_rank_regression(inputs: Array, targets: Array, rank: int) -> tuple[Array, Array]:
    """The matrices [I, rank] and [rank, O] whose product best predicts `targets` from `inputs` (Izenman, 1975)."""
    inputs = inputs.astype(float)
    gram = inputs.T @ inputs + _RIDGE * len(inputs) * inputs.var(0).mean() * np.eye(inputs.shape[1])
    full = np.linalg.solve(gram, inputs.T @ targets)
    directions = np.linalg.eigh(full.T @ gram @ full)[1][:, -rank:]
    return full @ directions, directions.T


def _examples() -> Iterator[tuple[Array, Array]]:
    """The bundled voices in rooms and noises, each as narrowband and as wideband frames."""
    rng = np.random.default_rng(0)
    for number, path in enumerate(2 * sorted(DEMO.glob("enroll/*/*.opus"))):
        samples = Sound(read(path).at(16000).samples, round(16000 * rng.choice(_SPEEDS))).at(16000).samples
        sound = Sound(np.roll(samples, rng.integers(len(samples)))[: _SECONDS * 16000], 16000)
        if number % 3:
            sound = add_noise(sound, synthetic_noise(len(sound.samples), 16000, rng), rng.uniform(0, 40))
        else:
            sound = Room.random(rng)(sound, rng)
        # Audio that was only resampled keeps the lowest frequencies, which a telephone line takes away.
        narrow, wide = (
            ENERGY_FRONT_END.clip(s).fbank for s in (telephone(sound) if number % 2 else sound.at(8000), sound)
        )
        yield narrow[: len(wide)], wide[: len(narrow)]
