"""Static checks of what the tests cannot run: shell scripts and GitHub workflows."""

import subprocess

from tests.rig.tools import REPO, tool


def lint(*command):
    done = subprocess.run(command, cwd=REPO, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_shell_scripts(tools):
    lint(tool("shellcheck"), ".ci/run", *REPO.glob("hack/**/*.sh"))


def test_workflows(tools):
    # Without the path it would silently skip the scripts inside them.
    lint(tool("actionlint"), "-shellcheck", tool("shellcheck"), *REPO.glob(".github/workflows/*"))
