"""The package as a user gets it: outside the checkout, and without torch."""

import json
import shutil
import subprocess
import sys

import pytest

from harness.images import sample
from harness.needs import ROOT, need, tool

pytestmark = [pytest.mark.xdist_group("install"), pytest.mark.timeout(800)]


def run(*command, cwd):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A new repository with the files that a commit of the working tree would hold."""
    need((ROOT / ".git").exists(), "this is not a git checkout")
    git, folder = tool("git"), tmp_path_factory.mktemp("clone")
    for name in run(git, "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run(git, "init", cwd=folder)
    run(git, "add", ".", cwd=folder)
    run(
        git,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "commit",
        "-m",
        "test",
        cwd=folder,
    )
    return folder


@pytest.fixture(scope="module")
def demo_output(clone):
    return run(tool("make"), "demo", f"PYTHON={sys.executable}", cwd=clone)


def test_make_demo_on_a_fresh_clone_prints_findings_and_leaves_results(clone, demo_output):
    assert "Right: no pleural effusion" in demo_output
    assert demo_output.count("Not analysed") == 1
    assert "Brain: image" in demo_output
    assert len(list(clone.glob("demo-results/*.dcm"))) == 9
    assert len(list(clone.glob("demo-results/*.png"))) == 3


@pytest.mark.usefixtures("demo_output")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_analyze_runs_without_torch_when_installed_from(source, clone, tmp_path):
    """In the demo's environment, which has the run-time dependencies and nothing else."""
    scripts = clone / ".venv" / "bin"
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, clone, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    run(scripts / "pip", "uninstall", "--yes", "preread", cwd=tmp_path)
    run(scripts / "pip", "install", requirement, cwd=tmp_path)

    output = run(
        scripts / "preread", "analyze", sample("RG1_UNCR.dcm"), "--json", "--out", "out", cwd=tmp_path
    )

    assert [json.loads(line)["status"] for line in output.splitlines()] == ["analysed", "analysed"]
    assert len(list(tmp_path.glob("out/*.dcm"))) == 6
    probe = "from importlib.util import find_spec as f; print(f('torch'), f('preread').origin)"
    torch, origin = run(scripts / "python", "-c", probe, cwd=tmp_path).split()
    assert torch == "None"
    assert "site-packages" in origin
    train = subprocess.run(
        [scripts / "preread", "train", "effusion", "--data", tmp_path], capture_output=True
    )
    assert b"needs the extra 'train'" in train.stderr
