"""Runs the `python` and `sh` examples of each page, in order, in a folder of sample recordings."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from earmark import Gallery
from earmark.audio import read

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(r"^( *)```(python|sh)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
SET_UP = re.compile(r"^\s*(make|pip install|git)\b.*$", re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.fixture(scope="module")
def samples(tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("samples")
    shutil.copytree(demo / "enroll", folder / "voices")
    shutil.copytree(demo / "test", folder / "clips")
    clips = {path.stem: read(path).at(16000).samples for path in sorted(folder.glob("clips/*.opus"))}
    soundfile.write(folder / "meeting.wav", np.concatenate(list(clips.values())), 16000)
    soundfile.write(folder / "call.wav", clips["John"], 16000)
    Gallery(folder / "voices.db", "builtin", jobs=1).enroll_all(folder / "voices")
    return folder


def script(page):
    """One program, so that a Python example sees the names of those before it."""
    steps = []
    for example in EXAMPLE.finditer(page.read_text("utf-8")):
        indent, language, code = example.groups()
        code = re.sub(f"(?m)^{indent}", "", code)
        if language == "python":
            above = "\n" * example.string.count("\n", 0, example.start(3))  # so that errors give the page's lines
            steps.append(f"exec(compile({above + code!r}, {str(page)!r}, 'exec'))")
        else:
            command = ["bash", "-euxo", "pipefail", "-c", SET_UP.sub("", code)]
            steps.append(f"__import__('subprocess').run({command!r}, check=True)")
    return "\n".join(steps)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, samples, tmp_path):
    folder = shutil.copytree(samples, tmp_path / "page")
    # Offline, so that no example downloads the neural model.
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
    }
    done = subprocess.run(
        [sys.executable, "-"],
        input=script(page),
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
