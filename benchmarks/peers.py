"""The other tools, each installed on first use in its own environment, away from the project."""

import shutil
import subprocess
import sys
from pathlib import Path

from earmark.neural import require_model
from earmark.neural.quantisation import load_float

SCRIPTS = Path(__file__).with_name("peer_scripts")
# One pip call a step. Resemblyzer would otherwise take the newest PyTorch, and its VAD imports pkg_resources.
STEPS = {
    "sherpa-onnx": [["sherpa-onnx==2.0.4", "numpy", "soundfile"]],
    "librosa": [["librosa==0.11.0"]],
    # Senko's wheel dies of an illegal instruction on some older processors, so it is built here.
    "senko": [["torch==2.13.0"], ["--no-binary=senko", "senko==0.2.2"]],
    "resemblyzer": [["torch==2.13.0"], ["resemblyzer==0.1.4", "setuptools<81"]],
}


class Peers:
    def __init__(self, folder: Path, kaldi: Path | None = None) -> None:
        self.folder, self._kaldi = folder, kaldi

    def python(self, peer: str) -> Path:
        home = self.folder / peer
        if not (home / "installed").exists():
            print(f"Installing {peer} in {home}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            for packages in STEPS[peer]:
                subprocess.run([home / "bin/pip", "install", "--quiet", "--no-compile", *packages], check=True)
            (home / "installed").touch()
        return home / "bin/python"

    def model(self) -> Path:
        """The embedding model, cured of the pooling fault of the ONNX Runtime inside sherpa-onnx 2.0.4."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (path := self.folder / "embedding.onnx").write_bytes(load_float(require_model()).SerializeToString())
        return path

    def seconds(self, peer: str, script: str, *arguments: object) -> float:
        """What the script reports for its own work, which leaves out imports and a warm-up."""
        command = [self.python(peer), SCRIPTS / script, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{peer} failed:\n{done.stderr[-2000:]}")
        return float(done.stdout.splitlines()[-1])

    def kaldi(self) -> Path:
        """The folder of its programs."""
        home = self._kaldi or self.folder / "kaldi"
        if not (home / "bin/gmm-gselect").exists():
            conda = shutil.which("micromamba") or shutil.which("conda")
            if self._kaldi or not conda:
                sys.exit(f"{home}/bin has no Kaldi; name one with --kaldi, or install micromamba, which can fetch it")
            channel = "--override-channels", "--channel", "conda-forge"
            subprocess.run([conda, "create", "--yes", "--prefix", home, *channel, "kaldi=*=cpu*"], check=True)
        return home / "bin"
