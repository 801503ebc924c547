"""A small speaker embedding network with another size and front end than CAM++'s, written as WeSpeaker exports one.

It is not trained. It projects each frame on random cepstral directions, and pools the mean and standard deviation of
the rectified result, which tells voices apart somewhat.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIZE, BINS = 96, 40


def write_small_network(path, *, size=SIZE, bins=BINS, seed=0, names=("feats", "embs"), **metadata):
    """Write the network to `path`, which is returned. `metadata` is sherpa-onnx's, such as sample_rate=8000."""
    rng, units = np.random.default_rng(seed), 256
    orders = np.arange(1, bins * 3 // 4)
    cepstra = np.cos(np.pi * np.outer(np.arange(bins) + 0.5, orders) / bins) * orders / bins**1.5 * 8
    projection = cepstra @ rng.normal(size=(len(orders), units)) / len(orders) ** 0.5
    mixing = rng.normal(size=(2, units, size))
    weights = {
        "projection": projection,
        "threshold": rng.normal(size=units),
        # Centring over the units keeps a clip's overall spread out of the embedding.
        "mixing": (mixing - mixing.mean(1, keepdims=True)).reshape(-1, size),
    }
    node = helper.make_node
    nodes = [
        node("MatMul", [names[0], "projection"], ["projected"]),
        node("Add", ["projected", "threshold"], ["shifted"]),
        node("Relu", ["shifted"], ["hidden"]),
        node("Relu", ["threshold"], ["resting"]),
        node("Sub", ["hidden", "resting"], ["response"]),
        node("ReduceMean", ["response"], ["mean"], axes=[1]),
        node("Sub", ["response", "mean"], ["centred"]),
        node("Mul", ["centred", "centred"], ["squared"]),
        node("ReduceMean", ["squared"], ["variance"], axes=[1]),
        node("Sqrt", ["variance"], ["deviation"]),
        node("Concat", ["mean", "deviation"], ["pooled"], axis=2),
        node("Flatten", ["pooled"], ["statistics"]),
        node("MatMul", ["statistics", "mixing"], [names[1]]),
    ]
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info(names[0], TensorProto.FLOAT, ["B", "T", bins])],
        [helper.make_tensor_value_info(names[1], TensorProto.FLOAT, ["B", size])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path
