"""`llm-health logs` on a tenth of a gigabyte and on a whole one."""

import json
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from hack.bench.measure import memory, report
from tests.logs import samples
from tests.rig.tools import tool

OBJECTS = 5000


def write(path: Path, size: float) -> None:
    """Passes of ten lines over 5,000 objects. One object in ten always fails."""
    with path.open("w") as file:
        for number in range(1 << 62):
            about = {"name": f"model-{number % OBJECTS}", "at": number // 100, "reconcile": f"{number:036}"}
            end = ("Reconciler error", samples.TERMINATING) if number % 10 == 0 else ("Reconcile successful",)
            step = samples.log([samples.entry("Reconciling Workload", **about)])
            file.write(9 * step + samples.log([samples.entry(*end, **about)]))
            if number % 100 == 0 and file.tell() >= size:
                return


def run(stack: ExitStack, directory: Path) -> None:
    seconds = []
    for gigabytes in (0.1, 1):
        write(log := directory / "controller.log", gigabytes * 1e9)
        began = time.monotonic()
        command = [tool("llm-health"), "logs", log, "-o", "json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            # Read while the report, which is larger than the pipe, keeps the process alive.
            # The ru_maxrss of a child would include the memory of this process.
            process.stdout.peek()
            peak = memory(process.pid, "VmHWM")
            findings = json.load(process.stdout)["findings"]
        seconds.append(time.monotonic() - began)
        assert len(findings) == OBJECTS // 10, f"{len(findings)} findings"
        report(f"time for {gigabytes} GB", seconds[-1], "s")
        report(f"memory for {gigabytes} GB", peak * 2**20 / 1e6, "MB", 150)
    report("time for ten times the size", seconds[1] / seconds[0], "x", 11)
