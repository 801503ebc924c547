"""Two changes to the graph of segmentation-3.0, which together make it about three times as fast.

segmentation.py caches the result, so raise its `_GRAPH_VERSION` after any change here.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, helper, numpy_helper

_WEIGHT_LIMIT = 63  # Products of full 8-bit weights overflow on processors without VNNI instructions.


def rewrite(path: Path) -> bytes:
    """The model with a second input, `windows` [windows, length]: the numbers of the frames in each window."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    _share_convolutions(model.graph)
    _quantise_lstms(model.graph)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())


def _share_convolutions(graph: GraphProto) -> None:
    """Runs the convolutions once over a whole clip, and cuts their output into windows only for the LSTMs.

    The network's normalisations then take their statistics from the clip and not from each window, at no loss.
    """
    kinds = [node.op_type for node in graph.node]
    if "LSTM" not in kinds:
        raise ValueError("it has no LSTM")
    last = max(number for number in range(kinds.index("LSTM")) if kinds[number] == "LeakyRelu")
    features, graph.node[last].output[0] = graph.node[last].output[0], "whole_clip"
    graph.input.append(helper.make_tensor_value_info("windows", TensorProto.INT64, ["count", "length"]))
    graph.initializer.append(numpy_helper.from_array(np.array(0, np.int64), "first"))
    cutting = [
        helper.make_node("Gather", ["whole_clip", "first"], ["channels"], axis=0),
        helper.make_node("Gather", ["channels", "windows"], ["cut"], axis=1),
        helper.make_node("Transpose", ["cut"], [features], perm=[1, 0, 2]),
    ]
    for offset, node in enumerate(cutting, last + 1):
        graph.node.insert(offset, node)


def _quantise_lstms(graph: GraphProto) -> None:
    """Gives each LSTM 8-bit weights, with a scale for each gate's unit. ONNX Runtime quantises their inputs itself."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type != "LSTM":
            continue
        node.op_type, node.domain = "DynamicQuantizeLSTM", "com.microsoft"
        node.input.extend([""] * (8 - len(node.input)))  # The scales follow all of the LSTM's optional inputs.
        for name in node.input[1:3]:
            weights = numpy_helper.to_array(tensors[name]).transpose(0, 2, 1)
            scale = np.abs(weights).max(1) / _WEIGHT_LIMIT + np.finfo(np.float32).tiny
            tensors[name].CopyFrom(numpy_helper.from_array(np.round(weights / scale[:, None]).astype(np.int8), name))
            for suffix, values in ("scale", scale), ("zero", np.zeros(scale.shape, np.int8)):
                graph.initializer.append(numpy_helper.from_array(values, f"{name}_{suffix}"))
                node.input.append(f"{name}_{suffix}")
