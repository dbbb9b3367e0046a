"""`check --from` on a must-gather of a gigabyte, as a folder and as a .tar.gz."""

import json
import subprocess
import tarfile
import time
from contextlib import ExitStack
from pathlib import Path

from hack.bench import logs
from hack.bench.measure import default_service, memory, report
from llm_health.text import rfc3339
from tests.logs.crashes import KV_CACHE, SERVING, engine_fails
from tests.rig import objects
from tests.rig.must_gather import IMAGE, must_gather
from tests.rig.tools import tool

SERVICES, CRASHING, OTHER_PODS = 500, 50, 3000
# A real pod's YAML is some 12 kB, most of it managedFields.
BULK = {"managedFields": [{"manager": "kubelet", "fieldsV1": {f"f:field{n}": {".": {}} for n in range(350)}}]}


def write(root: Path) -> None:
    now, bodies, pod_logs = time.time(), [objects.controller_deployment("kserve")], {}
    for number in range(SERVICES):
        namespace, name, fails = f"team-{number % 20}", f"model-{number}", number < CRASHING
        stack = (
            objects.llm_stack(namespace, name, ready=False, age=3600)
            if fails
            else default_service(namespace, name)
        )
        state = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "restarts": 4} if fails else {}
        bodies += [*stack, objects.pod(stack[1], **state, **BULK)]
        pod_logs[f"{namespace}/{name}-kserve-1/main/previous"] = (
            SERVING * 5000 + engine_fails(KV_CACHE) * fails
        )
    for number in range(OTHER_PODS):
        other = objects.controller_deployment(f"openshift-{number % 60}", f"other-{number}", **BULK)
        bodies += [other, objects.pod(other, **BULK)]
        pod_logs[f"openshift-{number % 60}/other-{number}-1/main/current"] = SERVING * 1550
    for body in bodies:
        body["metadata"] |= {"creationTimestamp": rfc3339(now - 3600), "generation": 1}
    must_gather(root, bodies, [now], pod_logs)
    folder = root / IMAGE / "namespaces/kserve/pods/llmisvc-controller-manager-1/manager/manager/logs"
    folder.mkdir(parents=True)
    logs.write(folder / "current.log", 2e8)


def run(stack: ExitStack, directory: Path) -> None:
    write(root := directory / "must-gather")
    sizes = {path: path.stat().st_size for path in root.rglob("*") if path.is_file()}
    report(f"size of {len(sizes):,} files", sum(sizes.values()) / 1e9, "GB")
    report("of that, YAML", sum(size for path, size in sizes.items() if path.suffix == ".yaml") / 1e9, "GB")
    with tarfile.open(directory / "must-gather.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(root, root.name)
    for path in (root, directory / "must-gather.tar.gz"):
        began = time.monotonic()
        command = [tool("llm-health"), "check", "--from", path, "-o", "json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            # The report is larger than the pipe, and so keeps the process alive.
            process.stdout.peek()
            peak = memory(process.pid, "VmHWM")
            findings = json.load(process.stdout)["findings"]
        assert sum("KV cache is needed" in finding["message"] for finding in findings) == CRASHING
        report(f"time for {path.name}", time.monotonic() - began, "s", 60)
        report(f"memory for {path.name}", peak, "MiB", 300)
