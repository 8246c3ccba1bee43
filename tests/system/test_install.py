"""The package as a user gets it: outside the checkout, and without torch."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from harness.images import sample
from harness.needs import ROOT, need, tool

pytestmark = [pytest.mark.xdist_group("install"), pytest.mark.timeout(800)]


def run(*command, cwd):
    env = os.environ | {"PIP_NO_COMPILE": "0"}  # pip reads this one the other way round
    done = subprocess.run([*map(str, command)], cwd=cwd, env=env, capture_output=True, text=True)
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


def assert_reads_without_torch(scripts, folder):
    output = run(scripts / "preread", "analyze", sample("RG1_UNCR.dcm"), "--json", "--out", "out", cwd=folder)
    assert [json.loads(line)["status"] for line in output.splitlines()] == ["analysed", "analysed"]
    assert len(list(folder.glob("out/*.dcm"))) == 6
    probe = """import preread.web.app, preread.console.rendering as pages, importlib.util as u
print(u.find_spec('torch'), pages._environment().get_template('login.html').filename)"""
    torch, origin = run(scripts / "python", "-c", probe, cwd=folder).split()
    assert (torch, "site-packages" in origin) == ("None", True)


@pytest.mark.usefixtures("demo_output")
def test_installed_from_git_it_reads_without_torch_and_says_what_training_needs(clone, tmp_path):
    """In the demo's environment, which has the run-time dependencies and nothing else."""
    scripts = clone / ".venv" / "bin"
    run(scripts / "pip", "install", "--force-reinstall", "--no-deps", f"git+{clone.as_uri()}", cwd=tmp_path)
    assert_reads_without_torch(scripts, tmp_path)
    train = subprocess.run(
        [scripts / "preread", "train", "effusion", "--data", tmp_path], capture_output=True
    )
    assert b"needs the extra 'train'" in train.stderr


def test_the_installer_needs_only_its_folder_of_wheels_and_keeps_a_configuration(
    clone, tmp_path, request, monkeypatch
):
    wheels, root = tmp_path / "wheels", tmp_path / "root"
    monkeypatch.setenv("PYTHON", sys.executable)
    run(clone / "deploy" / "install.sh", "--download", wheels, cwd=tmp_path)
    (config := root / "etc" / "preread" / "preread.toml").parent.mkdir(parents=True)
    config.write_text("ours")
    request.getfixturevalue("private_network")

    run(wheels / "deploy" / "install.sh", "--wheels", wheels, "--root", root, cwd=tmp_path)

    assert_reads_without_torch(root / "opt" / "preread" / "bin", tmp_path)
    assert config.read_text() == "ours"
    assert (root / "etc/systemd/system/preread-.service.d/10-shared.conf").exists()
    run(tool("systemd-sysusers"), "--root", root, cwd=tmp_path)
    run(tool("systemd-tmpfiles"), "--root", root, "--create", cwd=tmp_path)
    data, passwd = (root / "var/lib/preread").stat(), (root / "etc/passwd").read_text()
    assert (data.st_mode & 0o777, config.stat().st_mode & 0o777) == (0o700, 0o640)
    assert f"preread:x:{data.st_uid}:" in passwd
