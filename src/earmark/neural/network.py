"""Filter-bank frames in, an embedding out."""

import hashlib
import os
import platform
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from earmark.arrays import Array
from earmark.errors import ModelError
from earmark.neural.model_file import cache_folder, digest, require_model

_REWRITE = 2  # raise when `integer` or `tuning` changes, so that cached graphs are made again


def session(model: Path | bytes, folded: Path | None = None) -> Any:
    """One thread a call, as callers run a call a core. `folded` receives the graph with constants folded."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it keeps a plan for each length of input
    if folded:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def network_input(fbank: Array) -> dict[str, Array]:
    return {"x": (fbank - fbank.mean(0))[None]}


def embed(runner: Any, fbank: Array) -> Array:
    embedding = runner.run(["embedding"], network_input(fbank))[0][0]
    return np.asarray(embedding / np.linalg.norm(embedding))


class Network:
    """CAM++ in the fastest form that is right on this machine."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._runner = session(_fastest(path))
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(f"{path}: not a usable CAM++ model ({error}); delete it or name another") from error

    def __call__(self, fbank: Array) -> Array:
        """Log filter-bank frames [T, 80] → a unit vector."""
        return embed(self._runner, fbank)

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.path,)


@lru_cache(1)
def _on_worker(path: Path) -> Network:
    return Network(path if path.is_file() else require_model())


def _fastest(path: Path) -> Path:
    """The 8-bit graph for this model, runtime and processor, made once. An empty file records that float won."""
    import onnxruntime

    instructions = np.show_config(mode="dicts")["SIMD Extensions"]
    key = repr((digest(path), onnxruntime.__version__, platform.machine(), instructions, _REWRITE))
    tuned = cache_folder() / f"int8-{hashlib.sha256(key.encode()).hexdigest()[:16]}.onnx"
    try:
        if not tuned.exists():
            tuned.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=tuned.parent) as scratch:
                from earmark.neural.tuning import tune

                with Path(scratch, "int8.onnx").open("wb") as file:
                    file.write(tune(path, Path(scratch)) or b"")
                    os.fsync(file.fileno())
                Path(file.name).replace(tuned)
        return tuned if tuned.stat().st_size else path
    except OSError:  # with nowhere to keep it, tuning would cost more on each start than it saves
        return path
