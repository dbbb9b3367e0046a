"""1,000 services of four replicas, each of which is asked in every interval."""

from contextlib import ExitStack
from pathlib import Path

from hack.bench.fleet import Bench
from hack.bench.measure import await_count, populate


def run(stack: ExitStack, directory: Path) -> None:
    bench = Bench(stack, directory)
    populate(bench.cluster, [f"team-{number}" for number in range(10)], 100, replicas=4)
    with bench.operator(1000) as operator:
        await_count(operator, r'replicas.*state="ok"\} 4', 1000)
        bench.steady(operator)
