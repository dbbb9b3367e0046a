"""What the parts share: filling a cluster, watching a process from outside, and a line of results."""

import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil

from hack.show import say
from tests.rig import Cluster, Operator, objects

INTERVAL = 30
GATEWAY = objects.gateway(scheme="https", host=None)
ELECTION = {"leaderElection": {"enabled": True, "namespace": "llm-health"}}


def report(measure: str, seen: float, unit: str = "", goal: float | None = None) -> None:
    verdict = "" if goal is None else f"  goal {goal:g}: {'met' if seen <= goal else 'MISSED'}"
    say(f"{measure:<58}{seen:>9.4g} {unit:<5}{verdict}", "bold red" if "MISSED" in verdict else "")


def each(job: Callable, items: Iterable) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(job, items))


def default_service(namespace: str, name: str, replicas: int = 1) -> list[dict]:
    """With an endpoint picker, on an HTTPS listener that takes any name, so all six addresses work."""
    picker = objects.workload_deployment(namespace, name, component="router-scheduler")
    stack = objects.llm_stack(namespace, name, age=3600, scheduler=True, via=GATEWAY, replicas=replicas)
    # A single pod is never asked while its route works.
    pods = [objects.pod(stack[1], number + 1) for number in range(replicas if replicas > 1 else 0)]
    return [*pods, *stack, picker]


def populate(cluster: Cluster, namespaces: list[str], services: int, replicas: int = 1) -> None:
    cluster.apply(GATEWAY)
    each(cluster.create, map(objects.namespace, namespaces))
    stacks = (default_service(ns, f"model-{n}", replicas) for ns in namespaces for n in range(services))
    each(cluster.create, (body for stack in stacks for body in stack))


def series(operator: Operator, pattern: str = "") -> list[str]:
    """The rig's parser would take a core's second for each look at 5,000 services."""
    return re.findall(rf"(?m)^llmhealth_{pattern}.*", operator.get("/metrics").data.decode())


def await_count(operator: Operator, pattern: str, wanted: int, timeout: float = 300) -> None:
    deadline = time.monotonic() + timeout
    while (seen := len(series(operator, pattern))) != wanted:
        assert time.monotonic() < deadline, f"{seen} series match {pattern}, not {wanted}"
        time.sleep(1)


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def memory(pid: int, field: str = "VmRSS") -> float:
    with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
        return int(re.search(rf"{field}:\s*(\d+)", status.read())[1]) / 1024


@dataclass
class Window:
    start: float
    end: float
    cpu: float
    scrape: float
    files: int

    @property
    def cores(self) -> float:
        return self.cpu / (self.end - self.start)


def observe(operator: Operator, intervals: int) -> Window:
    """Lets it run, and scrapes it once an interval, as Prometheus would."""
    start, cpu, scrapes, files = time.time(), cpu_seconds(operator.pid), [], 0
    for second in range(intervals * INTERVAL):
        if second % INTERVAL == 0:
            began = time.monotonic()
            operator.get("/metrics")
            scrapes.append(time.monotonic() - began)
        files = max(files, psutil.Process(operator.pid).num_fds())
        time.sleep(max(0, start + second + 1 - time.time()))
    return Window(start, time.time(), cpu_seconds(operator.pid) - cpu, max(scrapes), files)
