"""Runs each page's `python` and `sh` examples among sample recordings, and checks its other commands and its links."""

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
from earmark.cli import options_by_command

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(r"^( *)```(python|sh)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
SET_UP = re.compile(r"^\s*(make|pip install|git)\b.*$", re.MULTILINE)
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MANUAL if EXAMPLE.search(page.read_text("utf-8"))]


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
def test_the_examples_run(page, samples, tmp_path, request):
    folder = shutil.copytree(samples, tmp_path / "page")
    # Offline, so that no example downloads the neural model.
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
    }
    if "earmark.embed(" in script(page):
        environment["EARMARK_MODEL"] = str(request.getfixturevalue("model"))
    done = subprocess.run(
        [sys.executable, "-"],
        input=script(page),
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr


def test_every_command_in_the_manual_has_the_options_that_it_is_given():
    options = options_by_command()
    command_line = re.compile(r"(?:^\s*(?:\$ )?|`|\| )earmark ([a-z]+)((?: [^`#|\n]*)?)", re.MULTILINE)
    checked = 0
    for page in MANUAL:
        for code in re.findall(r"```.*?```|`[^`]*`", page.read_text("utf-8"), re.DOTALL):
            for command, rest in command_line.findall(code):
                assert set(re.findall(r"--[a-z-]+", rest)) <= options[command] | {"--help"}, (page.name, command, rest)
                checked += 1
    assert checked > 100


def test_links_lead_to_pages_and_headings_that_exist():
    broken = []
    for page in MANUAL:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
            file, _, anchor = link.partition("#")
            target = page.parent / (file or page.name)
            if not target.is_file() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
    assert not broken


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\|.*", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE))
    assert [page.name for page in MANUAL[1:] if not any(f"{page.name})" in row for row in listed)] == []
