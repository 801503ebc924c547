"""The built wheel, away from the checkout."""

import json
import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    # Permissions do not bind root, but nobody can make a folder where a file has its name.
    for package in (folder / "site").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    return folder / "site"


def python(installed, home, *arguments):
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(installed), "HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    done = subprocess.run([sys.executable, *arguments], cwd=home, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_runs_the_demo_from_a_read_only_folder(installed, tmp_path):
    assert python(installed, tmp_path, "-c", "import earmark; print(earmark.__file__)").startswith(str(installed))
    rows = map(json.loads, python(installed, tmp_path, "-m", "earmark", "demo", "--json").splitlines())
    matches = {Path(row["path"]).stem: row for row in rows if "candidates" in row}
    assert matches.pop("stranger")["speaker"] is None
    assert [row["candidates"][0]["speaker"] for row in matches.values()] == list(matches) == ["Cori", "John", "LJ"]


@pytest.mark.parametrize("cache_is_writable", [True, False])
def test_kernels_run_from_a_read_only_folder(installed, tmp_path, cache_is_writable):
    if not cache_is_writable:
        (tmp_path / "cache").touch()
    script = (
        "import numpy as np; from earmark.gaussian import Mixture, em;"
        "print(em.accumulate(Mixture(np.ones(1), np.zeros((1, 2)), np.ones((1, 2))), np.ones((7, 2))).zeroth[0])"
    )
    assert float(python(installed, tmp_path, "-c", script)) == pytest.approx(7, abs=1e-3)
    assert any(tmp_path.rglob("*.nbi")) == cache_is_writable


def test_shipped_data_is_complete_and_under_10_mb(installed):
    def sizes(folder):
        files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {path.relative_to(folder): path.stat().st_size for path in files}

    shipped = sizes(installed / "earmark" / "data")
    assert shipped == sizes(ROOT / "src" / "earmark" / "data")
    assert sum(shipped.values()) < 10_000_000
    assert (installed / "earmark" / "py.typed").exists()


def test_the_version_is_the_projects(cli):
    assert (
        cli("--version").out
        == f"earmark {tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']['version']}\n"
    )


@pytest.mark.parametrize("command", [[], ["models"]])
def test_h_is_short_for_help(cli, command):
    assert cli(*command, "-h") == cli(*command, "--help")
    assert "Usage" in cli(*command, "-h").out


def test_the_default_job_runs_without_the_libraries_that_a_small_image_leaves_out(model, demo, tmp_path):
    blocked = ["numba", "llvmlite", "sklearn", "matplotlib", "fontTools", "PIL", "pypinyin", "hf_xet"]
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked})); from earmark.cli import main; main()"
    for arguments in ["enroll", demo / "enroll"], ["identify", demo / "test/John.opus", "--json"]:
        command = [sys.executable, "-c", script, arguments[0], tmp_path / "voices.db", *arguments[1:]]
        answer = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(answer.stdout)["speaker"] == "John"
    assert [path.name for path in tmp_path.iterdir()] == ["voices.db"]
