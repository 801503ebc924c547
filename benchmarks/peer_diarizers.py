"""sherpa-onnx's and Senko's diarisation. They are slow, so each result is kept under a digest of all its inputs."""

import hashlib
import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import soundfile
from peers import SCRIPTS, STEPS, Peers

from earmark.audio import read

# sherpa-onnx reads the segmentation network's geometry from the file's metadata.
GEOMETRY = {
    "sample_rate": 16000,
    "window_size": 160000,
    "receptive_field_size": 991,
    "receptive_field_shift": 270,
    "num_speakers": 3,
    "powerset_max_classes": 2,
    "num_classes": 7,
}


class PeerDiarizers:
    """Each method gives, for each recording, its `turns` as (start, end, label) and the CPU `seconds` they took."""

    def __init__(self, peers: Peers, cache: Path, segmentation: Path, embedding: Path) -> None:
        self.peers, self.cache = peers, cache
        cache.mkdir(parents=True, exist_ok=True)
        self.models = cache / "segmentation.onnx", cache / "embedding.onnx"
        described = onnx.load(segmentation)
        onnx.helper.set_model_props(described, {key: str(value) for key, value in GEOMETRY.items()})
        for model, path in zip((described, _with_exact_pooling(onnx.load(embedding))), self.models, strict=True):
            onnx.save(model, path)

    def sherpa(self, paths: Sequence[Path], threshold: float) -> list[dict[str, Any]]:
        return self._results("sherpa-onnx", "sherpa_diarize.py", [*self.models, threshold], paths)

    def senko(self, paths: Sequence[Path]) -> list[dict[str, Any]]:
        return self._results("senko", "senko_diarize.py", [], paths)

    def _results(self, peer: str, script: str, settings: list[Any], paths: Sequence[Path]) -> list[dict[str, Any]]:
        setup = _digest(STEPS[peer], SCRIPTS / script, *settings)
        kept = {path: self.cache / f"{peer}-{_digest(setup, path)}.json" for path in paths}
        if missing := [path for path in paths if not kept[path].exists()]:
            with tempfile.TemporaryDirectory() as scratch:
                copies = [Path(scratch, f"{number}.wav") for number in range(len(missing))]
                for path, copy in zip(missing, copies, strict=True):  # Both peers take only 16 kHz.
                    soundfile.write(copy, read(path).at(16000).samples.clip(-1, 1), 16000, "PCM_16")
                command = [self.peers.python(peer), SCRIPTS / script, *map(str, settings), *copies]
                with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as running:
                    lines = (line for line in running.stdout if line.startswith("{"))
                    for path, line in zip(missing, lines, strict=True):
                        kept[path].write_text(line)
        return [json.loads(kept[path].read_text()) for path in paths]


def _with_exact_pooling(model: onnx.ModelProto) -> onnx.ModelProto:
    """The ONNX Runtime inside sherpa-onnx 2.0.4 divides a last, partial pooling window by the size of a full one.

    CAM++ pads nothing, so clearing `count_include_pad` gives the right embeddings there too.
    """
    for node in model.graph.node:
        for attribute in node.attribute:
            if node.op_type == "AveragePool" and attribute.name == "count_include_pad":
                attribute.i = 0
    return model


def _digest(*inputs: object) -> str:
    parts = (item.read_bytes() if isinstance(item, Path) else repr(item).encode() for item in inputs)
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:20]
