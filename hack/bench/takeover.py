"""The time from a leader's end to the standby's lead. Each replica in turn leads, and then ends."""

import itertools
import time
from contextlib import ExitStack
from pathlib import Path

from hack.bench.gateway import Gateway
from hack.bench.measure import ELECTION, populate, report, series
from tests.rig import Cluster, Operator, wait_for

TRIES = 5


def run(stack: ExitStack, directory: Path) -> None:
    cluster, gateway = stack.enter_context(Cluster(directory / "cluster")), Gateway(stack, directory)
    populate(cluster, ["team-0"], 100)
    replicas = (
        stack.enter_context(Operator(cluster, directory / f"replica-{n}", **gateway.settings, **ELECTION))
        for n in itertools.count()
    )

    def leading(replica: Operator) -> Operator:
        wait_for(lambda: series(replica, "leader 1"), 60)
        return replica

    leader = leading(next(replicas).wait_ready())
    for end, title, goal in ((Operator.kill, "a kill", 20), (Operator.stop, "a clean stop", 5)):
        seconds = []
        for _ in range(TRIES):
            standby, began = next(replicas).wait_ready(), time.monotonic()
            end(leader)
            leader = leading(standby)
            seconds.append(time.monotonic() - began)
        report(f"the slowest of {TRIES} takeovers after {title}", max(seconds), "s", goal)
