"""Ten minutes of services coming and going, a third of them failing, beside 500 that stay."""

import itertools
import time
from contextlib import ExitStack
from pathlib import Path

from hack.bench.gateway import Gateway
from hack.bench.measure import await_count, default_service, each, memory, observe, populate, report, series
from hack.show import say
from tests.rig import Cluster, Operator

WAVE, WAVE_SECONDS, MINUTES = 300, 30, 10
MEASURES = {"memory": "MiB", "tasks": "", "series": ""}
# Python keeps some of what it has freed.
ALLOCATOR_SLACK = 1.1


def run(stack: ExitStack, directory: Path) -> None:
    cluster, gateway = stack.enter_context(Cluster(directory / "cluster")), Gateway(stack, directory)
    populate(cluster, ["team-0"], 500)
    populate(cluster, passing := ["team-1", "hang-1", "team-2", "error-1", "team-3", "team-4"], 0)
    gateway.break_some()
    gateway.engines.break_some()
    operator = stack.enter_context(Operator(cluster, directory / "operator", **gateway.settings)).wait_ready()
    serials = itertools.count()

    def churn(seconds: int) -> None:
        for _ in range(seconds // WAVE_SECONDS):
            end = time.monotonic() + WAVE_SECONDS
            namespaces = itertools.islice(itertools.cycle(passing), WAVE)
            bodies = [b for ns in namespaces for b in default_service(ns, f"model-{next(serials)}")]
            each(cluster.create, bodies)
            time.sleep(max(0, end - 5 - time.monotonic()))
            each(cluster.delete, bodies)
            time.sleep(max(0, end - time.monotonic()))

    def at_rest(title: str, goals: tuple = (None, None, None)) -> tuple[float, int, int]:
        await_count(operator, "serving_state", 500)
        observe(operator, 1)
        # Probes in flight are tasks too.
        tasks = min(time.sleep(0.1) or int(series(operator, "tasks")[0].split()[1]) for _ in range(10))
        seen = memory(operator.pid), tasks, len(series(operator))
        say(title, "bold", indent=0)
        for measure, unit, value, goal in zip(MEASURES, MEASURES.values(), seen, goals, strict=True):
            report(measure, value, unit, goal)
        return seen

    before = at_rest("Before")
    for minutes in (MINUTES // 2, MINUTES):
        churn(MINUTES * 60 // 2)
        title = f"After {minutes} minutes, and {minutes * 60 // WAVE_SECONDS * WAVE:,} services"
        at_rest(title, (round(before[0] * ALLOCATOR_SLACK), *before[1:]))
