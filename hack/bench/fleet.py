"""CPU, memory and punctuality with 0, 500 and 5,000 services, while they work and while they hang."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import psutil

from hack.bench import blackbox
from hack.bench.gateway import Gateway
from hack.bench.measure import (
    ELECTION,
    INTERVAL,
    await_count,
    cpu_seconds,
    each,
    memory,
    observe,
    populate,
    report,
    series,
)
from hack.show import say
from tests.rig import Cluster, Operator, objects, run_cli, write_settings

PER_NAMESPACE = 100
NAMESPACES = [f"team-{number}" for number in range(40)] + [f"hang-{number}" for number in range(10)]
SERVING, DOWN = (rf'serving_state.*state="{state}"' for state in ("ok", "down"))
LONGEST_BLACKOUT = 240


class Bench:
    def __init__(self, stack: ExitStack, directory: Path):
        self.directory = directory
        self.cluster = stack.enter_context(Cluster(directory / "cluster"))
        self.gateway = Gateway(stack, directory)
        self.cluster.apply(objects.namespace("kserve"), objects.controller_deployment("kserve"))

    @contextmanager
    def operator(self, services: int) -> Iterator[Operator]:
        say(f"{services:,} services", "bold", indent=0)
        began = time.monotonic()
        settings = self.gateway.settings | ELECTION
        with Operator(self.cluster, self.directory / f"operator-{began}", **settings) as operator:
            await_count(operator.wait_ready(120), SERVING, services)
            report("cold start to a verdict on all", time.monotonic() - began, "s", 45)
            observe(operator, 1)
            yield operator
            operator.stop()
        self._mend()

    def steady(self, operator: Operator, compare: bool = False) -> tuple[float, float]:
        """Cores and MiB. It can be compared with blackbox_exporter."""
        asked = len(operator.api_requests())
        window, resident = observe(operator, 3), memory(operator.pid)
        report("CPU", window.cores, "cores", 0.2)
        report("memory", resident, "MiB", 250)
        report("memory at its peak", memory(operator.pid, "VmHWM"), "MiB", 250)
        report("slowest scrape", window.scrape, "s", 0.5)
        polls = [r for r in operator.api_requests()[asked:] if r.resource and r.verb != "watch"]
        polls = [r for r in polls if (r.resource, r.namespace) != ("leases", "llm-health")]
        report("API requests beyond watches, discovery and its Lease", len(polls), goal=0)
        if compare:
            requests = sum(map(len, self.gateway.requests(window.start, window.end).values()))
            ours, rate = window.cpu / requests, requests / (window.end - window.start)
            theirs = blackbox.cpu_per_request(self.gateway, "https", rate, self.directory)
            report("requests", rate, "/s")
            report("CPU per request", ours * 1000, "ms")
            report("CPU per request of blackbox_exporter", theirs * 1000, "ms")
            report("ours over theirs", ours / theirs, "x", 0.25)
        return window.cores, resident

    def hang(self, operator: Operator) -> None:
        say("1,000 of them hang", "bold", indent=0)
        self.gateway.break_some()
        self.gateway.engines.break_some()
        window = observe(operator, 4)
        answered = self.gateway.requests(window.start - INTERVAL, window.end)
        healthy = [[*times, window.end] for path, times in answered.items() if path.startswith("team-")]
        gap = max(later - earlier for times in healthy for earlier, later in itertools.pairwise(times))
        report("hung ones not found", 1000 - len(series(operator, r'finding\{.*"hang-.*critical')), goal=0)
        report("others not probed", 4000 - len(healthy), goal=0)
        report("longest time between two probes of the others", gap, "s", INTERVAL + 3)
        accused = [line["subject"]["namespace"] for line in operator.logs() if line.get("findings")]
        report(
            "findings ever on anything else", sum(not name.startswith("hang-") for name in accused), goal=0
        )
        report("errors in its log", len(operator.logs(level="ERROR")), goal=0)
        report(
            "open files at most",
            window.files,
            goal=psutil.Process(operator.pid).rlimit(psutil.RLIMIT_NOFILE)[0],
        )
        report("CPU", window.cores, "cores")
        report("memory at its peak", memory(operator.pid, "VmHWM"), "MiB")

    def check(self) -> None:
        say("check -A, with 1,000 of 5,000 hanging", "bold", indent=0)
        self.gateway.break_some()
        self.gateway.engines.break_some()
        write_settings(config := self.directory / "check.yaml", **self.gateway.settings)
        access = ("--kubeconfig", self.cluster.kubeconfig, "--config", config)
        began = time.monotonic()
        targets = run_cli("check", "-A", "-o", "json", *access, timeout=600).json["targets"]
        report("time", time.monotonic() - began, "s", 60)
        right = sum(t["serving"] == ("down" if t["namespace"].startswith("hang-") else "ok") for t in targets)
        report("wrong verdicts", 5000 - right, goal=0)
        self._mend()

    def blackout(self, operator: Operator, engines_too: bool) -> None:
        what = "the gateway takes requests and all engines hang" if engines_too else "the gateway freezes"
        say(what, "bold", indent=0)
        if engines_too:
            self.gateway.hang_all()
            self.gateway.engines.hang_all()
        else:
            self.gateway.freeze()
        struck, cpu, files = time.time(), cpu_seconds(operator.pid), 0
        # Each look is a scrape, and more of them would slow what they measure.
        while len(series(operator, DOWN)) < 5000 and time.time() - struck < LONGEST_BLACKOUT:
            files = max(files, psutil.Process(operator.pid).num_fds())
            time.sleep(10)
        report("CPU", (cpu_seconds(operator.pid) - cpu) / (time.time() - struck), "cores")
        first: dict[tuple, float] = {}
        for line in operator.logs(message="verdict"):
            if any(finding["severity"] == "critical" for finding in line["findings"]):
                at = datetime.fromisoformat(line["time"]).timestamp() - struck
                first.setdefault(tuple(line["subject"].values()), at)
        gateway = first.pop(("gateway.networking.k8s.io", "Gateway", "ingress", "llm"), math.inf)
        if engines_too:
            report("Gateways wrongly accused", gateway < math.inf, goal=0)
        else:
            report("time until GatewayDown", gateway, "s", 100)
        report("time until all are down", max(first.values()) if len(first) == 5000 else math.inf, "s", 150)
        report("slowest scrape", observe(operator, 1).scrape, "s")
        report("open files at most", files)
        report("memory at its peak", memory(operator.pid, "VmHWM"), "MiB", 512)

    def _mend(self) -> None:
        self.gateway.mend()
        self.gateway.engines.mend()
        # Or the next operator would be measured while it writes a recovery for each.
        each(self.cluster.delete, self.cluster.list("events.k8s.io/v1", "Event"))


def run(stack: ExitStack, directory: Path) -> None:
    bench = Bench(stack, directory)
    with bench.operator(0) as operator:
        _, idle = bench.steady(operator)
    populate(bench.cluster, NAMESPACES[:5], PER_NAMESPACE)
    with bench.operator(500) as operator:
        few = bench.steady(operator)
    populate(bench.cluster, NAMESPACES[5:], PER_NAMESPACE)
    with bench.operator(5000) as operator:
        many = bench.steady(operator, compare=True)
        report("CPU against that for 500", many[0] / few[0], "x", 11)
        report("memory above idle against that for 500", (many[1] - idle) / (few[1] - idle), "x", 11)
        bench.hang(operator)
    for engines_too in (False, True):
        with bench.operator(5000) as operator:
            bench.blackout(operator, engines_too)
    bench.check()
