"""The time from a fault to its finding. Among 100 services, some have just been probed when it strikes."""

import time
from contextlib import ExitStack
from pathlib import Path

from hack.bench.gateway import Gateway
from hack.bench.measure import await_count, observe, populate, report
from tests.rig import Cluster, Operator

SERVICES = 100


def run(stack: ExitStack, directory: Path) -> None:
    cluster, gateway = stack.enter_context(Cluster(directory / "cluster")), Gateway(stack, directory)
    populate(cluster, ["hang-0", "error-0"], SERVICES)
    operator = stack.enter_context(Operator(cluster, directory / "operator", **gateway.settings)).wait_ready()
    observe(operator, 1)
    await_count(operator, r'serving_state.*state="ok"', 2 * SERVICES)

    gateway.break_some()
    gateway.engines.break_some()
    struck = time.monotonic()
    for namespace, fault, goal in (("error-0", "a hard error", 40), ("hang-0", "a hang", 100)):
        await_count(operator, rf'finding\{{.*"{namespace}".*critical', SERVICES)
        report(f"the last of {SERVICES} findings for {fault}", time.monotonic() - struck, "s", goal)
