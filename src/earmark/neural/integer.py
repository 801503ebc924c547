"""Rewrite CAM++ as an 8-bit graph, recognising its layers by their wiring and never by name.

Beyond what ONNX Runtime's own quantiser does, this keeps every tensor 8-bit and channels-last from end
to end, scales each channel separately, cancels the mean error of rounded weights, and computes each context gate
once a segment, not once a frame.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from earmark.arrays import Array, Arrays

# A tensor's range over its peak in the calibration clips. Most peaks are rare, and finer steps are worth clipping them;
# the input and the normalised tensors, though, are more extreme in real speech.
_HEADROOM, _INPUT_HEADROOM, _NORMALISED_HEADROOM = 0.9, 1.25, 1.6
_MOST_GAIN = 4
_ONE = np.float32(1)


@dataclass(frozen=True)
class _Tensor:
    """Unsigned bytes [1, time, frequency, channel] that stand for scale × (byte - zero), by channel."""

    name: str
    scale: Array
    zero: Array
    mean: Array | float = 0.0  # of byte - zero


class Levels(NamedTuple):
    """A tensor's largest magnitude and its mean, by channel."""

    peak: Array
    mean: Array


def observable(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of `model` that also outputs each tensor whose levels `quantise` needs."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    gates = {node.output[0] for node in model.graph.node if node.op_type == "Sigmoid"}
    watched = [
        node.output[0]
        for node in model.graph.node
        if node.op_type in ("Conv", "Relu") or gates.intersection(node.input)
    ]
    copy.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in watched)
    return copy


def measure(runs: Iterable[Arrays]) -> dict[str, Levels]:
    seen = defaultdict(list)
    for tensors in runs:
        for name, tensor in tensors.items():
            channels = tensor[0].reshape(tensor.shape[1], -1)
            seen[name].append([np.abs(channels).max(1), channels.mean(1)])
    return {name: Levels(np.max(rows, 0)[0], np.mean(rows, 0)[1]) for name, rows in seen.items()}


def quantise(
    model: onnx.ModelProto, features_peak: float, levels: dict[str, Levels], weight_limit: int
) -> onnx.ModelProto:
    """`model` has its constants folded. Raises LookupError or ValueError if it is not shaped like CAM++."""
    return _Rewriter(model, levels, weight_limit).run(features_peak)


class _Rewriter:
    def __init__(self, model: onnx.ModelProto, levels: dict[str, Levels], weight_limit: int) -> None:
        self.source, self.levels, self.weight_limit = model, levels, weight_limit
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.maker = {name: node for node in model.graph.node for name in node.output}
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []
        self.done: dict[str, _Tensor] = {}
        self.segments: tuple[str, str] | None = None

    def run(self, features_peak: float) -> onnx.ModelProto:
        graph = self.source.graph
        convolutions = [node for node in graph.node if node.op_type == "Conv"]
        step = np.float32(features_peak * _INPUT_HEADROOM / 127)
        # The fast kernel wants four channels: copies rounded a quarter step apart, whose mean is finer too.
        image = self.emit("Unsqueeze", graph.input[0].name, np.array([3]))
        image = self.emit("Add", image, step * np.array([-3, -1, 1, 3], np.float32) / 8)
        first = self.emit("QuantizeLinear", image, step, np.uint8(128))
        self.done[convolutions[0].input[0]] = _Tensor(first, np.full(4, step / 4), np.full(4, 128))
        # The last ReLU feeds the pooling over time, which with all after it stays as it is.
        trunk = [node for node in graph.node if node.op_type == "Relu"][-1].output[0]
        for node in graph.node:  # in order, so that recursion stays shallow
            if node.op_type == "Relu" and self.maker[node.input[0]].op_type == "BatchNormalization":
                self.tensor(node.output[0])
        frames = self.emit("Squeeze", self.real(self.tensor(trunk)), np.array([2]))
        self.nodes.append(helper.make_node("Transpose", [frames], [trunk], perm=[0, 2, 1]))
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
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.weights.append(numpy_helper.from_array(np.asarray(value), f"int8_w{len(self.weights)}"))
            names.append(value if isinstance(value, str) else self.weights[-1].name)
        domain = "com.microsoft" if operator.startswith("QLinear") else None
        output = f"int8_t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def real(self, x: _Tensor) -> str:
        """A tensor after a ReLU, as floats."""
        return self.emit("Mul", self.emit("Cast", x.name, to=TensorProto.FLOAT), x.scale.astype(np.float32))

    def tensor(self, name: str) -> _Tensor:
        if name not in self.done:
            node = self.maker[name]
            rectified = node.op_type == "Relu"
            node = self.maker[node.input[0]] if rectified else node
            if node.op_type == "Concat":
                self.done[name] = self.concatenation([self.tensor(part) for part in node.input])
            elif node.op_type == "Mul":
                self.done[name] = self.gated(node)
            else:
                layer = {"Conv": self.convolution, "BatchNormalization": self.normalisation, "Add": self.sum}
                x = layer[node.op_type](node, name, rectified)
                self.done[name] = replace(x, mean=self.levels[name].mean / x.scale)
        return self.done[name]

    def coding(self, name: str, rectified: bool, by_channel: bool, headroom: float = _HEADROOM) -> tuple[Array, Array]:
        peak = self.levels[name].peak
        # Only part of the way from the tensor's range to a channel's own, so a rarely active one does not clip.
        peak = peak.max() * np.maximum(peak / peak.max(), 0.01) ** (0.3 if by_channel else 0)
        return peak * headroom / (255 if rectified else 127), np.full(len(peak), 0 if rectified else 128)

    def concatenation(self, parts: Sequence[_Tensor]) -> _Tensor:
        name = self.emit("Concat", *(part.name for part in parts), axis=3)
        return _Tensor(name, np.concatenate([p.scale for p in parts]), np.concatenate([p.zero for p in parts]))

    def sum(self, node: NodeProto, name: str, rectified: bool) -> _Tensor:
        scale, zero = self.coding(name, rectified, by_channel=False)
        terms = [(x.name, np.float32(x.scale[0]), np.uint8(x.zero[0])) for x in map(self.tensor, node.input)]
        total = self.emit("QLinearAdd", *terms[0], *terms[1], np.float32(scale[0]), np.uint8(zero[0]))
        return _Tensor(total, scale, zero)

    def normalisation(self, node: NodeProto, name: str, rectified: bool) -> _Tensor:
        x = self.tensor(node.input[0])
        gamma, beta, mean, variance = (self.constants[parameter] for parameter in node.input[1:])
        gain = gamma / np.sqrt(variance + _attributes(node).get("epsilon", 1e-5))
        bias = beta - gain * (mean + x.scale * x.zero)
        weights = (gain * x.scale)[:, None, None, None]
        coding = self.coding(name, rectified, by_channel=True, headroom=_NORMALISED_HEADROOM)
        raw = _Tensor(x.name, x.scale, np.zeros_like(x.zero))  # the bias has taken in its zero
        return self.product(raw, weights, bias, *coding, group=len(gain))

    def convolution(self, node: NodeProto, name: str, rectified: bool) -> _Tensor:
        weights, bias = self.parameters(node)
        shape = {key: _attributes(node)[key] for key in ("strides", "dilations", "pads")}
        planar = weights.ndim == 4
        if planar:  # frequency × time becomes time × frequency
            x, weights = self.tensor(node.input[0]), weights.swapaxes(2, 3)
            shape = {key: [values[i ^ 1] for i in range(len(values))] for key, values in shape.items()}
        else:
            if node.input[0] not in self.done and self.maker[node.input[0]].op_type == "Reshape":
                x, weights = self.flattened(self.tensor(self.maker[node.input[0]].input[0]), weights)
            else:
                x = self.tensor(node.input[0])
            weights, (before, after) = weights[..., None], shape["pads"]
            shape = {key: [*shape[key], 1] for key in ("strides", "dilations")} | {"pads": [before, 0, after, 0]}
        coding = self.coding(name, rectified, by_channel=not planar)
        return self.product(x, weights * x.scale[:, None, None], bias, *coding, **shape)

    def flattened(self, x: _Tensor, weights: Array) -> tuple[_Tensor, Array]:
        """Frequencies become channels; the next layer's weights follow our order of them."""
        outputs, inputs, taps = weights.shape
        bands = inputs // len(x.scale)
        name = self.emit("Reshape", x.name, np.array([1, -1, 1, inputs]))
        weights = weights.reshape(outputs, -1, bands, taps).swapaxes(1, 2).reshape(weights.shape)
        return _Tensor(name, *(np.tile(part, bands) for part in (x.scale, x.zero, x.mean))), weights

    def product(self, x: _Tensor, weights: Array, bias: Array, scale: Array, zero: Array, **attributes: Any) -> _Tensor:
        # The second bound keeps a nearly dead channel's bias within 32 bits.
        step = np.maximum(np.abs(weights).max((1, 2, 3)) / self.weight_limit, np.abs(bias) / 2**23 + 1e-20)
        whole = np.round(weights / step[:, None, None, None]).astype(np.int8)
        # Inputs after a ReLU are all positive, so the errors of rounded weights add up to an offset.
        bias = bias + ((weights - whole * step[:, None, None, None]).sum((2, 3)) * x.mean).sum(1)
        name = self.emit(
            "QLinearConv",
            *(x.name, _ONE, np.uint8(x.zero[0])),
            whole,
            *((step / scale).astype(np.float32), np.int8(0), _ONE, np.uint8(zero[0])),
            np.round(bias / step).astype(np.int32),
            channels_last=1,
            **attributes,
        )
        return _Tensor(name, scale, zero)

    def gated(self, node: NodeProto) -> _Tensor:
        """A convolution times a gate that sees only its input's mean, overall and in the frame's segment."""
        local, sigmoid = sorted((self.maker[name] for name in node.input), key=lambda maker: maker.op_type)
        second = self.maker[sigmoid.input[0]]
        first = self.maker[self.maker[second.input[0]].input[0]]
        x, y = self.tensor(local.input[0]), self.tensor(local.output[0])
        frames = self.emit("Flatten", self.emit("Cast", x.name, to=TensorProto.FLOAT), axis=3)
        context, segment_of_frame = self.segmentation(frames)
        gate = self.emit("MatMul", context, frames)
        for layer, scale, activation in (first, x.scale, "Relu"), (second, 1, "Sigmoid"):
            weights, bias = self.parameters(layer)
            gate = self.emit(activation, self.emit("Gemm", gate, (weights[..., 0] * scale).T.astype("f4"), bias))
        # A gate is often half shut, so its product gets a finer scale than the convolution's.
        scale = np.clip(self.coding(node.output[0], False, by_channel=True)[0], y.scale / _MOST_GAIN, y.scale)
        gate = self.emit("Mul", gate, (y.scale / scale).astype(np.float32))
        step = np.float32(_MOST_GAIN / 255), np.uint8(0)
        gate = self.emit("Gather", self.emit("QuantizeLinear", gate, *step), segment_of_frame)
        signed = _ONE, np.uint8(128)
        return _Tensor(self.emit("QLinearMul", y.name, *signed, gate, *step, *signed), scale, y.zero)

    def segmentation(self, frames: str) -> tuple[str, str]:
        """Shared by all gates: the [segments, T] matrix that makes contexts, and each frame's segment."""
        if self.segments is None:
            pooling = [node for node in self.source.graph.node if node.op_type == "AveragePool"]
            (length,) = _attributes(pooling[0])["kernel_shape"]
            count = self.emit("Gather", self.emit("Shape", frames), np.int64(0))
            segment = self.emit("Div", self.emit("Range", np.int64(0), count, np.int64(1)), np.int64(length))
            used = self.emit("Add", self.emit("Gather", segment, np.int64(-1)), np.int64(1))
            member = self.emit("OneHot", segment, used, np.array([0, 1], np.float32), axis=0)
            local = self.emit("Div", member, self.emit("ReduceSum", member, np.array([1])))
            overall = self.emit("Reciprocal", self.emit("Cast", count, to=TensorProto.FLOAT))
            self.segments = (
                self.emit("Add", local, overall),
                self.emit("Unsqueeze", segment, np.array([0, 2])),
            )
        return self.segments

    def parameters(self, node: NodeProto) -> tuple[Array, Array]:
        weights, *bias = (self.constants[name] for name in node.input[1:])
        return weights, bias[0] if bias else np.zeros(len(weights), np.float32)


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
