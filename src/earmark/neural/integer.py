"""Rewrite CAM++ as an 8-bit graph, recognising its layers by their wiring and never by name.

The arithmetic is that of Jacob et al. (2018), "Quantization and training of neural networks for efficient
integer-arithmetic-only inference". Beyond what ONNX Runtime's own quantiser does, this keeps the tensors 8-bit and
channels-last from end to end, scales each channel separately, cancels the mean error of rounded weights, and computes
each context gate once a segment instead of once a frame. One graph is right on processors with and without VNNI.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from earmark.arrays import Array
from earmark.neural.bandwidth import EXTENDED, FEATURES, extension_nodes
from earmark.neural.ranges import Range

# Headroom is a tensor's 8-bit range over its peak in the calibration clips. Real speech goes beyond the peaks of those
# synthetic voices. Only in the 2-D layers are peaks so rare that finer steps are worth clipping them.
_HEADROOM, _PLANAR_HEADROOM = 1.25, 0.9
# The fast convolution kernel needs four input channels. They are copies of the input, rounded a quarter step apart, and
# so are their weights. Their sum then has two more bits.
_DITHER = np.array([-3, -1, 1, 3], np.float32) / 8
_ONE, _MIDDLE = np.float32(1), np.uint8(128)
_CONTRIBUTED = "QLinearConv", "QLinearAdd", "FusedGemm"


@dataclass(frozen=True)
class _Tensor:
    """A quantised tensor: unsigned bytes [1, time, frequency, channel] that stand for scale × (byte - zero).

    `scale`, `zero` and `mean` are by channel, and `mean` is that of byte - zero.
    """

    name: str
    scale: Array
    zero: Array
    mean: Array | float = 0.0


def rewrite(model: onnx.ModelProto, input_peak: float, ranges: dict[str, Range]) -> onnx.ModelProto:
    """The 8-bit graph of a model with folded constants. Raises LookupError or ValueError if it is not CAM++."""
    return _Rewriter(model, ranges).run(input_peak)


class _Rewriter:
    """Builds the 8-bit graph. `tensor` gives the quantised form of a float tensor, and emits its layer at first use."""

    def __init__(self, model: onnx.ModelProto, ranges: dict[str, Range]) -> None:
        self.source, self.ranges = model, ranges
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.producer = {name: node for node in model.graph.node for name in node.output}
        self.summands = {name for node in model.graph.node if node.op_type == "Add" for name in node.input}
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []
        self.done: dict[str, _Tensor] = {}
        self.segments: tuple[str, str] | None = None

    def run(self, input_peak: float) -> onnx.ModelProto:
        graph = self.source.graph
        first_convolution = next(node for node in graph.node if node.op_type == "Conv")
        self.done[first_convolution.input[0]] = self.input(graph.input[0], input_peak)
        self.done[EXTENDED] = self.extension()
        # Going through the layers in order keeps the recursion shallow.
        for node in graph.node:
            if node.op_type == "Relu" and self.producer[node.input[0]].op_type == "BatchNormalization":
                self.tensor(node.output[0])
        # The last ReLU feeds the pooling over time, which stays in float with all that follows it.
        trunk = [node for node in graph.node if node.op_type == "Relu"][-1].output[0]
        x = self.tensor(trunk)
        frames = self.emit("Transpose", self.emit("Squeeze", x.name, np.array([2])), perm=[0, 2, 1])
        self.emit("Mul", self.emit("Cast", frames, to=TensorProto.FLOAT), x.scale.astype(np.float32)[:, None])
        self.nodes[-1].output[0] = trunk
        known = {trunk}
        for node in graph.node:
            if known.intersection(node.input):
                known.update(node.output)
                self.nodes.append(node)
        used = {name for node in self.nodes for name in node.input}
        weights = self.weights + [tensor for tensor in graph.initializer if tensor.name in used]
        rewritten = helper.make_graph(self.nodes, "int8", graph.input, graph.output, weights)
        return helper.make_model(rewritten, opset_imports=self.source.opset_import, ir_version=8)

    def emit(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, whose inputs are tensors' names or constants, and return the name of its output."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.weights.append(numpy_helper.from_array(np.asarray(value), f"int8_w{len(self.weights)}"))
            names.append(value if isinstance(value, str) else self.weights[-1].name)
        domain = "com.microsoft" if operator in _CONTRIBUTED else None
        output = f"int8_t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def input(self, frames: onnx.ValueInfoProto, peak: float) -> _Tensor:
        """The filter-bank frames as an image of four dithered channels."""
        step, bins = np.float32(peak * _HEADROOM / 127), frames.type.tensor_type.shape.dim[2].dim_value
        # A matrix product makes the copies four times as fast as a broadcast addition does.
        column = self.emit("Reshape", frames.name, np.array([-1, 1]))
        copies = self.emit("Gemm", column, np.ones((1, 4), np.float32), step * _DITHER)
        image = self.emit("Reshape", self.emit("QuantizeLinear", copies, step, _MIDDLE), np.array([1, -1, bins, 4]))
        return _Tensor(image, np.full(4, step / 4), np.full(4, _MIDDLE))

    def tensor(self, name: str) -> _Tensor:
        if name not in self.done:
            node = self.producer[name]
            # A ReLU needs no node: with a zero point of 0, the layer before it saturates there.
            node = self.producer[node.input[0]] if node.op_type == "Relu" else node
            if node.op_type == "Concat":
                self.done[name] = self.concatenation([self.tensor(part) for part in node.input])
            else:
                layers = {
                    "Conv": self.convolution,
                    "BatchNormalization": self.normalisation,
                    "Add": self.sum,
                    "Mul": self.gated,
                }
                x = layers[node.op_type](node, name)
                self.done[name] = replace(x, mean=self.ranges[name].mean / x.scale)
        return self.done[name]

    def scale_and_zero(self, name: str, headroom: float = _HEADROOM, by_channel: bool = True) -> tuple[Array, Array]:
        """Each channel's scale and zero point for a tensor."""
        peak, _, trained_peak = self.ranges[name]
        # Calibration may miss the peak of a rarely active channel. Unless training recorded one, a channel's range
        # therefore lies halfway, in decibels, between its own peak and the whole tensor's.
        shared = peak.max() * np.maximum(peak / peak.max(), 0.01) ** (0.5 if by_channel else 0)
        limit = headroom * shared if trained_peak is None else np.maximum(headroom * peak, trained_peak)
        rectified = self.producer[name].op_type == "Relu"
        return limit / (255 if rectified else 127), np.full(len(limit), 0 if rectified else _MIDDLE)

    def concatenation(self, parts: Sequence[_Tensor]) -> _Tensor:
        name = self.emit("Concat", *(part.name for part in parts), axis=3)
        return _Tensor(name, np.concatenate([p.scale for p in parts]), np.concatenate([p.zero for p in parts]))

    def sum(self, node: NodeProto, name: str) -> _Tensor:
        """A residual connection. Its operator has one scale for all channels, in its inputs too."""
        scale, zero = self.scale_and_zero(name, _PLANAR_HEADROOM, by_channel=False)
        terms = [(x.name, np.float32(x.scale[0]), np.uint8(x.zero[0])) for x in map(self.tensor, node.input)]
        total = self.emit("QLinearAdd", *terms[0], *terms[1], np.float32(scale[0]), np.uint8(zero[0]))
        return _Tensor(total, scale, zero)

    def normalisation(self, node: NodeProto, name: str) -> _Tensor:
        """Batch normalisation, as a depthwise convolution."""
        x = self.tensor(node.input[0])
        gamma, beta, mean, variance = (self.constants[parameter] for parameter in node.input[1:])
        gain = gamma / np.sqrt(variance + _attributes(node).get("epsilon", 1e-5))
        # The channels of a concatenation differ in their zero points, so the bias takes those in.
        bias = beta - gain * (mean + x.scale * x.zero)
        raw = _Tensor(x.name, x.scale, np.zeros_like(x.zero))
        weights = (gain * x.scale)[:, None, None, None]
        return self.product(raw, weights, bias, *self.scale_and_zero(name), group=len(gain))

    def convolution(self, node: NodeProto, name: str) -> _Tensor:
        """A 2-D convolution, or a 1-D one as a 2-D one over a single frequency."""
        weights, bias = self.parameters(node)
        shape = {key: _attributes(node)[key] for key in ("strides", "dilations", "pads")}
        if weights.ndim == 4:
            # The float graph's axes are frequency and time, and ours are time and frequency.
            x, weights = self.tensor(node.input[0]), weights.swapaxes(2, 3)
            shape = {key: [values[i ^ 1] for i in range(len(values))] for key, values in shape.items()}
            scale, zero = self.scale_and_zero(name, _PLANAR_HEADROOM, by_channel=name not in self.summands)
        else:
            x, weights, (before, after) = self.tensor(node.input[0]), weights[..., None], shape["pads"]
            shape = {key: [*shape[key], 1] for key in ("strides", "dilations")} | {"pads": [before, 0, after, 0]}
            scale, zero = self.scale_and_zero(name)
        dither = _DITHER[:, None, None] if weights.shape[1] == 1 else 0
        return self.product(x, weights * x.scale[:, None, None], bias, scale, zero, dither, **shape)

    def extension(self) -> _Tensor:
        """The bandwidth extension, which runs in float. Before it, the frequencies become channels."""
        x = self.tensor(self.producer[FEATURES].input[0])
        scale, zero = self.scale_and_zero(EXTENDED)
        planes = self.emit("Transpose", x.name, perm=[0, 3, 2, 1])
        rows = self.emit("Reshape", planes, np.array([1, len(scale), -1]))
        self.emit("DequantizeLinear", rows, np.repeat(x.scale, len(scale) // len(x.scale)).astype(np.float32))
        self.nodes[-1].output[0] = FEATURES
        self.nodes += extension_nodes()
        rows = self.emit("QuantizeLinear", EXTENDED, scale.astype(np.float32), zero.astype(np.uint8))
        frames = self.emit("Unsqueeze", self.emit("Transpose", rows, perm=[0, 2, 1]), np.array([2]))
        return _Tensor(frames, scale, zero, self.ranges[EXTENDED].mean / scale)

    def product(
        self, x: _Tensor, weights: Array, bias: Array, scale: Array, zero: Array, dither: Array | int = 0, **shape: Any
    ) -> _Tensor:
        """A convolution with weights [outputs, inputs, time, frequency] that apply to `x`'s byte - zero."""
        largest = np.abs(weights).max((1, 2, 3))
        if weights.shape[1] > 1:
            # Without VNNI, x86 adds the products of two neighbouring channels in 16 bits (VPMADDUBSW), which hold 255
            # times 128. So the sum of each such pair of weights must be no larger than a single weight may be.
            largest = np.maximum(largest, np.abs(weights[:, ::2] + weights[:, 1::2]).max((1, 2, 3)))
        # The second bound keeps a nearly dead channel's bias within 32 bits.
        step = np.maximum(largest / 127, np.abs(bias) / 2**23 + 1e-20)
        whole = np.round(weights / step[:, None, None, None] + dither).astype(np.int8)
        # Inputs after a ReLU are all positive, so the errors of rounded weights add up to an offset.
        bias = bias + ((weights - whole * step[:, None, None, None]).sum((2, 3)) * x.mean).sum(1)
        name = self.emit(
            "QLinearConv",
            *(x.name, _ONE, np.uint8(x.zero[0])),
            whole,
            *((step / scale).astype(np.float32), np.int8(0), _ONE, np.uint8(zero[0])),
            np.round(bias / step).astype(np.int32),
            channels_last=1,
            **shape,
        )
        return _Tensor(name, scale, zero)

    def gated(self, node: NodeProto, name: str) -> _Tensor:
        """Context-aware masking: a convolution times a gate that sees its input's mean, overall and in the segment."""
        local, sigmoid = sorted((self.producer[name] for name in node.input), key=lambda producer: producer.op_type)
        second = self.producer[sigmoid.input[0]]
        first = self.producer[self.producer[second.input[0]].input[0]]
        x, y = self.tensor(local.input[0]), self.tensor(local.output[0])
        frames = self.emit("Flatten", self.emit("Cast", x.name, to=TensorProto.FLOAT), axis=3)
        context, segment_of_frame = self.segment_pooling(frames)
        gate = self.emit("MatMul", context, frames)
        for layer, input_scale, activation in (first, x.scale, "Relu"), (second, 1, "Sigmoid"):
            weights, bias = self.parameters(layer)
            matrix = (weights[..., 0] * input_scale).T.astype(np.float32)
            gate = self.emit("FusedGemm", gate, matrix, bias, activation=activation)
        # The gate stays in float, because its rounding error would be the same in every frame and never average out.
        scale, zero = self.scale_and_zero(name)
        gate = self.emit("Gather", self.emit("Mul", gate, (y.scale / scale).astype(np.float32)), segment_of_frame)
        product = self.emit("Mul", self.emit("DequantizeLinear", y.name, _ONE, _MIDDLE), gate)
        return _Tensor(self.emit("QuantizeLinear", product, _ONE, _MIDDLE), scale, zero)

    def segment_pooling(self, frames: str) -> tuple[str, str]:
        """What all gates share: the [segments, T] matrix that gives their contexts, and each frame's segment."""
        if self.segments is None:
            pooling = [node for node in self.source.graph.node if node.op_type == "AveragePool"]
            (length,) = _attributes(pooling[0])["kernel_shape"]
            count = self.emit("Gather", self.emit("Shape", frames), np.int64(0))
            segment = self.emit("Div", self.emit("Range", np.int64(0), count, np.int64(1)), np.int64(length))
            used = self.emit("Add", self.emit("Gather", segment, np.int64(-1)), np.int64(1))
            member = self.emit("OneHot", segment, used, np.array([0, 1], np.float32), axis=0)
            local = self.emit("Div", member, self.emit("ReduceSum", member, np.array([1])))
            overall = self.emit("Reciprocal", self.emit("Cast", count, to=TensorProto.FLOAT))
            self.segments = self.emit("Add", local, overall), self.emit("Unsqueeze", segment, np.array([0, 2]))
        return self.segments

    def parameters(self, node: NodeProto) -> tuple[Array, Array]:
        weights, *bias = (self.constants[name] for name in node.input[1:])
        return weights, bias[0] if bias else np.zeros(len(weights), np.float32)


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
