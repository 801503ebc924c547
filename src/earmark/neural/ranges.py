"""The range of each tensor in a float graph, which quantisation needs in order to choose its scales."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from earmark.arrays import Array, Arrays
from earmark.neural.runtime import open_session

_DEVIATIONS = 9  # Activations have heavy tails: the largest often lies eight standard deviations from the mean.


class Range(NamedTuple):
    """A tensor's statistics, by channel.

    `peak` is its largest magnitude and `mean` its mean in the calibration clips. `trained_peak` is the largest
    magnitude to expect from the network's training data, if a batch normalisation recorded that.
    """

    peak: Array
    mean: Array
    trained_peak: Array | None = None


def measure_ranges(model: onnx.ModelProto, feeds: Iterable[Arrays]) -> dict[str, Range]:
    """The ranges of the outputs of CAM++'s convolutions, ReLUs and gates, by tensor name, over some inputs."""
    gates = {node.output[0] for node in model.graph.node if node.op_type == "Sigmoid"}
    names = [node.output[0] for node in model.graph.node if node.op_type in ("Conv", "Relu") or gates & {*node.input}]
    observed = onnx.ModelProto()
    observed.CopyFrom(model)
    observed.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names)
    session = open_session(observed.SerializeToString(), optimise=False)

    seen: dict[str, list[tuple[Array, Array, int]]] = {name: [] for name in names}
    for feed in feeds:
        for name, tensor in zip(names, session.run(names, feed), strict=True):
            channels = tensor.reshape(tensor.shape[1], -1)
            seen[name].append((np.abs(channels).max(1), channels.sum(1), channels.shape[1]))
    ranges = {}
    for name, rows in seen.items():
        peaks, sums, counts = zip(*rows, strict=True)
        ranges[name] = Range(np.max(peaks, 0), np.sum(sums, 0) / sum(counts))
    return _with_trained_peaks(model, ranges)


def _with_trained_peaks(model: onnx.ModelProto, ranges: dict[str, Range]) -> dict[str, Range]:
    """Add what the running statistics of batch normalisation say of its inputs.

    They come from far more speech than a calibration can use. Nagel et al. (2019), "Data-free quantization through
    weight equalization and bias correction", take ranges from batch normalisation in a similar way.
    """
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    concatenated: dict[str, list[str]] = {}
    for node in model.graph.node:
        if node.op_type == "Concat":
            concatenated[node.output[0]] = [part for name in node.input for part in concatenated.get(name, [name])]
        elif node.op_type == "BatchNormalization":
            mean, variance = (numpy_helper.to_array(constants[name]) for name in node.input[3:])
            peak = np.abs(mean) + _DEVIATIONS * np.sqrt(variance)
            for part in concatenated.get(node.input[0], node.input[:1]):
                if part in ranges:
                    own, peak = np.split(peak, [len(ranges[part].peak)])
                    ranges[part] = ranges[part]._replace(trained_peak=own)
    return ranges
