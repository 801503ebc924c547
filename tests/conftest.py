import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder of real speech that lives beside the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real speech in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def model():
    """The neural model's ONNX file."""
    path = Path(os.environ.get("EARMARK_MODEL", ""))
    if not path.is_file():
        pytest.skip("needs the neural model: set EARMARK_MODEL to its file")
    return path


@pytest.fixture(scope="session")
def demo():
    """The bundled synthetic voices: enroll/<Voice>/{1,2,3}.opus and test/<Voice>.opus."""
    return ROOT / "src" / "earmark" / "data" / "demo"
