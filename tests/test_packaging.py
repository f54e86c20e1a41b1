"""The project runs when installed outside the checkout."""

import csv
import json
import os
import shutil
import subprocess
import sys

import pytest

from condor_ledger import __version__
from tests.support.components import missing_component
from tests.support.paths import CHECKOUT, RECORDINGS

pytestmark = pytest.mark.slow

LIFECYCLE = RECORDINGS / "lifecycle"


def run(*argv, cwd):
    # Neither Python nor git may find the checkout through the environment.
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    }
    finished = subprocess.run(argv, cwd=cwd, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def wheel(scratch):
    """Build the wheel by way of the sdist, as a release does."""
    run(sys.executable, "-m", "build", "--outdir", scratch / "dist", CHECKOUT, cwd=scratch)
    (built,) = (scratch / "dist").glob("*.whl")
    return built


def git_url(scratch):
    """Commit the working tree to a repository of its own: the checkout may be dirty, or an sdist."""
    if not shutil.which("git"):
        missing_component("git is not installed")
    repository = scratch / "repository"
    shutil.copytree(CHECKOUT, repository, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache"))
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@pool.test", "-c", "commit.gpgsign=false"]
    run(*git, "init", cwd=repository)
    run(*git, "add", "--all", cwd=repository)
    run(*git, "commit", "--no-verify", "--message=Working tree", cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("requirement", [wheel, git_url])
def test_it_runs_from_a_fresh_environment(requirement, tmp_path):
    programs = tmp_path / "venv" / "bin"
    # Borrowing this environment's pip and compiling nothing save most of the time.
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent, cwd=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", "--no-compile", requirement(tmp_path), cwd=tmp_path)
    command = programs / "condor-ledger"

    version = run(command, "--version", cwd=tmp_path)
    attempts = run(command, "attempts", "--log", LIFECYCLE / "EventLog", "--format", "json", cwd=tmp_path)
    run(command, "setup", "--yes", "--root", tmp_path / "staged", cwd=tmp_path)

    assert (tmp_path / "staged/etc/condor-ledger/docs/runbooks.md").is_file()
    assert version.split()[-1] == __version__
    with (LIFECYCLE / "expected.tsv").open() as table:
        expected = list(csv.DictReader(table, delimiter="\t"))
    assert summary(json.loads(attempts)) == summary(expected)


def summary(attempts):
    return sorted((row["job_id"], int(row["attempt"]), row["outcome"]) for row in attempts)
