import json
import logging
import os
import shutil
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
VARIABLES = {"model": "EARMARK_MODEL", "segmentation": "EARMARK_SEGMENTATION_MODEL"}
FILES = {fixture: Path(os.environ.get(variable, "")).absolute() for fixture, variable in VARIABLES.items()}

# No test reaches the real hub or the user's cache. A port that is bound but not listening refuses at once, and
# with a mirror named, earmark tries no second source.
_NO_HUB = socket.socket()
_NO_HUB.bind(("127.0.0.1", 0))
os.environ |= {
    "HF_ENDPOINT": f"http://127.0.0.1:{_NO_HUB.getsockname()[1]}",
    "no_proxy": "127.0.0.1,localhost",
    "XDG_CACHE_HOME": str(ROOT / ".pytest_cache" / "home"),  # Kept between runs, as quantising the model is slow.
}
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.append(str(ROOT / "benchmarks"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Only the tests that ask for a model's fixture see its variable, so the others run alike on every machine."""
    for fixture, variable in VARIABLES.items():
        os.environ.pop(variable, None)
        if FILES[fixture].is_file() and fixture in getattr(item, "fixturenames", ()):
            os.environ[variable] = str(FILES[fixture])


def pytest_unconfigure():
    _NO_HUB.close()


@pytest.fixture(scope="session")
def shared():
    """The folder of real speech that lives beside the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real speech in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def model():
    """The speaker embedding model's ONNX file."""
    return _model_file("model")


@pytest.fixture(scope="session")
def segmentation():
    """The segmentation model's ONNX file."""
    return _model_file("segmentation")


def _model_file(fixture):
    if not FILES[fixture].is_file():
        pytest.skip(f"needs a neural model: set {VARIABLES[fixture]} to its file")
    return FILES[fixture]


@pytest.fixture(scope="session")
def demo():
    """The bundled synthetic voices: enroll/<Voice>/{1,2,3}.opus and test/<Voice>.opus."""
    return ROOT / "src" / "earmark" / "data" / "demo"


@pytest.fixture(scope="session")
def enrolled_file(demo, tmp_path_factory):
    """A builtin gallery of the demo voices that all tests share: only read it."""
    from earmark import Gallery

    gallery = Gallery(tmp_path_factory.mktemp("enrolled") / "voices.db", "builtin", jobs=1)
    gallery.enroll_all(demo / "enroll")
    return gallery.path


@pytest.fixture
def gallery(enrolled_file, tmp_path):
    """A test's own copy of that gallery, alone in its folder."""
    from earmark import Gallery

    (tmp_path / "gallery").mkdir()
    return Gallery(shutil.copy(enrolled_file, tmp_path / "gallery"), jobs=1)


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process."""
    from earmark.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["earmark", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        return Run(ending.value.code or 0, *capsys.readouterr())

    monkeypatch.setattr(logging.getLogger("earmark"), "handlers", [])
    return run
