"""The demo, run as `make demo` runs it. It checks the product itself; this checks what a viewer gets."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.rig import wait_for
from tests.rig.process import Process
from tests.rig.tools import REPO, tool

pytestmark = pytest.mark.slow

IN_ORDER = [
    "Stand-ins: the gateway, the models, and the upstream controllers",
    "Starting the operator as system:serviceaccount:llm-health:llm-health",
    "Warning CRDMissing externalmodels.inference.opendatahub.io",
    "Warning CRDMissing externalproviders.inference.opendatahub.io",
    "Warning ControllerDown opendatahub/payload-processing",
    'spec.auth.type is "apikey", and must be one of simple, sigv4, oauth2',
    "Warning NamespaceTerminating tenant-a/ipp-route",
    "Warning RouteTimeout chat/llama [engine]",
    "Warning RouteTimeout chat/granite [endpoint-picker]",
    "Insufficient nvidia.com/gpu",
    "$ llm-health check -A NAMESPACE NAME KIND SERVING RECONCILE",
    "chat llama llmisvc down ok",
    "$ llm-health status llama -n chat",
    "critical RouteTimeout [engine]",
    "$ llm-health check deepseek --from saved.yaml",
    "warning StartupStalled [workload]",
    "the latest time in it",
    "$ kubectl describe llmisvc llama -n chat",
    "Warning RouteTimeout",
    "llmhealth_serving_up{",
    "Normal Recovered",
    "raised no Event",
    "Every process is stopped.",
]


@pytest.fixture
def start_demo(tools, tmp_path, cleanup):
    """Its files go under tmp_path/files, so the command line of each process that it starts has that path."""
    files = tmp_path / "files"
    files.mkdir()

    def start(*flags, module="hack.demo"):
        env = os.environ | {"TMPDIR": str(files), "PYTHONPATH": str(REPO), "COLUMNS": "80"}
        demo = Process([sys.executable, "-m", module, *flags], tmp_path / "output", env)
        cleanup.callback(demo.kill)
        return demo, files

    return start


def using(files: Path) -> list[str]:
    everyone = psutil.process_iter(["name", "cmdline"])
    return [each.info["name"] for each in everyone if str(files) in " ".join(each.info["cmdline"] or ())]


def test_a_demo_that_is_kept_can_be_explored(start_demo):
    demo, files = start_demo("--keep")
    wait_for(lambda: demo.require_running() or "The settings file" in demo.output(), 600)
    kubeconfig = re.search(r"export KUBECONFIG=(\S+)", demo.output())[1]
    services = subprocess.check_output([tool("kubectl"), "--kubeconfig", kubeconfig, "get", "llmisvc", "-A"])
    demo.signal(signal.SIGINT)

    assert b"granite" in services
    assert (demo.wait(60), using(files)) == (0, [])


def test_the_demo_tells_the_whole_story_and_leaves_nothing_behind(start_demo):
    demo, files = start_demo()
    assert demo.wait(600) == 0, demo.output()

    rest = " ".join(demo.output().split())
    for words in IN_ORDER:
        _, found, rest = rest.partition(words)
        assert found, f"{words!r} is missing or out of order in:\n{demo.output()}"
    prose = [line for line in demo.output().splitlines() if not line.lstrip().startswith(("$ ", "Run: "))]
    assert [line for line in prose if len(line) > 80 and " " in line.strip()] == []
    assert using(files) == []
    assert list(files.iterdir()) == []


def test_ctrl_c_leaves_nothing_behind(start_demo):
    demo, files = start_demo()
    wait_for(lambda: demo.require_running() or "kube-apiserver" in using(files), timeout=120)
    demo.signal(signal.SIGINT)

    assert demo.wait(60) == 130, demo.output()
    assert "Traceback" not in demo.output()
    assert using(files) == []
    assert list(files.iterdir()) == []


def test_the_tutorials_fault_pages_and_its_repair_resolves(start_demo):
    playground, files = start_demo(module="hack.playground")

    def wait_until_it_says(words):
        wait_for(lambda: playground.require_running() or words in playground.output(), 600)

    wait_until_it_says("/env")
    commands = re.findall(r"(?m)^\$ (kubectl .*)", (REPO / "docs/tutorial.md").read_text())
    # What the tutorial lets happen before each of these.
    awaited = {"delete pod": "FIRING LLMModelDown", "report": "RESOLVED LLMModelDown"}
    statuses = []
    for command in commands:
        wait_until_it_says(next((said for words, said in awaited.items() if words in command), "Ready"))
        script = f". {next(files.glob('*/env'))}; {command}"
        statuses.append(subprocess.run(["sh", "-c", script], capture_output=True, check=False).returncode)
    playground.signal(signal.SIGINT)

    assert statuses == [int("explain" in command) for command in commands]
    assert (playground.wait(60), using(files)) == (0, [])
