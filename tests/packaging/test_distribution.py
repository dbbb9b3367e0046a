"""The package as a user gets it: installed into a fresh venv, and run outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from llm_health import __version__
from tests.logs.samples import TERMINATING, failures, log
from tests.rig.tools import REPO, tool

pytestmark = pytest.mark.slow

IMPORT_EVERYTHING = """
import importlib, pkgutil, llm_health
for module in pkgutil.walk_packages(llm_health.__path__, "llm_health."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print(llm_health.__file__)
"""


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_wheel(venv):
    """By way of the source distribution, and with the oldest dependencies that we declare."""
    dist = venv.parent / "dist"
    succeed(tool("uv"), "build", "--python", sys.executable, "--out-dir", dist, REPO)
    (wheel,) = dist.glob("*.whl")
    declared = ["--requirement", REPO / "pyproject.toml", "--resolution", "lowest-direct"]
    succeed(tool("uv"), "pip", "install", "--python", venv, *declared, wheel)


def install_from_git(venv):
    """pip installs the last commit, on the locked dependencies, which uv has cached."""
    if not (REPO / ".git").exists():
        pytest.skip("not a git checkout")
    succeed(tool("uv"), "pip", "install", "--python", venv, "--requirement", REPO / "requirements.txt", "pip")
    succeed(venv / "bin/pip", "install", f"git+{REPO.as_uri()}")


@pytest.fixture(scope="module", params=[install_wheel, install_from_git], ids=["wheel", "git"])
def venv(request, tmp_path_factory):
    venv = tmp_path_factory.mktemp("install") / "venv"
    succeed(sys.executable, "-m", "venv", "--without-pip", venv)
    request.param(venv)
    yield venv
    shutil.rmtree(venv)


@pytest.fixture
def outside(venv, tmp_path):
    return {"cwd": tmp_path, "env": {"PATH": str(venv / "bin"), "KUBECONFIG": os.devnull, "LANG": "C.UTF-8"}}


def test_version(outside):
    assert succeed("llm-health", "--version", **outside) == f"llm-health {__version__}\n"


def test_a_log_is_diagnosed(outside):
    text = log(failures(TERMINATING))
    done = subprocess.run(["llm-health", "logs", "-"], input=text, capture_output=True, text=True, **outside)
    assert (done.returncode, done.stderr) == (1, "")
    assert "NamespaceTerminating" in done.stdout


def test_a_setting_is_read_from_the_environment(outside):
    outside["env"]["LLMHEALTH_PROBE__INTERVAL"] = "soon"
    text = log(failures(TERMINATING))
    done = subprocess.run(["llm-health", "logs", "-"], input=text, capture_output=True, text=True, **outside)
    assert done.returncode == 2
    assert "probe.interval" in done.stderr


def test_kubectl_finds_the_plugin(tools, outside):
    usage = succeed("kubectl-llm_health", "--help", **outside)
    assert usage.startswith("Usage: kubectl llm-health")
    assert succeed(tool("kubectl"), "llm-health", "--help", **outside) == usage


def test_every_module_loads_with_the_declared_dependencies_alone(venv, outside):
    assert succeed("python", "-c", IMPORT_EVERYTHING, **outside).startswith(str(venv))


def test_the_licence_is_installed(venv):
    (info,) = venv.glob("lib/*/site-packages/llm_health-*.dist-info")
    assert "\nLicense-Expression: Apache-2.0\n" in (info / "METADATA").read_text()
    assert (info / "licenses/LICENSE").read_text() == (REPO / "LICENSE").read_text()
