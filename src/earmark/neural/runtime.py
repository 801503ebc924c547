"""ONNX Runtime, which no other module imports."""

import os
from pathlib import Path
from typing import Any

Session = Any
"""An `onnxruntime.InferenceSession`; that library has no type annotations."""


def open_session(model: Path | bytes, *, optimise: bool = True, folded: Path | None = None) -> Session:
    """An ONNX Runtime session for a model's file or bytes, with telemetry off.

    Each call of it uses one thread, because callers run one call on each core. Without `optimise`, the graph runs as
    it is written, and opens sooner. If `folded` is given, that file receives the graph with its constants folded and no
    change that depends on the processor.
    """
    # The import itself starts the telemetry and writes a device id, so the function that turns it off comes too late.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # On Windows, events go to the system's tracing, which this call stops.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # It would keep a plan for each length of input.
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if folded:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
