"""CPU, memory and punctuality with 0, 500 and 5,000 services."""

import itertools
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from hack.bench import blackbox
from hack.bench.gateway import Gateway
from hack.bench.measure import (
    ELECTION,
    INTERVAL,
    await_count,
    each,
    memory,
    observe,
    populate,
    report,
    series,
)
from hack.show import say
from tests.rig import Cluster, Operator, objects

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
    def operator(self, title: str, services: int) -> Iterator[Operator]:
        say(f"{services:,} services{title}", "bold", indent=0)
        began = time.monotonic()
        settings = self.gateway.settings | ELECTION
        with Operator(self.cluster, self.directory / "operator", **settings) as operator:
            await_count(operator.wait_ready(120), SERVING, services)
            report("cold start to a verdict on all", time.monotonic() - began, "s", 45)
            observe(operator, 1)
            yield operator
            operator.stop()

    def steady(self, operator: Operator, scheme: str = "") -> tuple[float, float]:
        """Cores and MiB. With a scheme, it is also compared with blackbox_exporter."""
        asked = len(operator.api_requests())
        window, resident = observe(operator, 3), memory(operator.pid)
        report("CPU", window.cores, "cores", 0.15)
        report("memory", resident, "MiB", 250)
        report("memory at its peak", memory(operator.pid, "VmHWM"), "MiB", 250)
        report("slowest scrape", window.scrape, "s", 0.5)
        polls = [r for r in operator.api_requests()[asked:] if r.resource and r.verb != "watch"]
        polls = [r for r in polls if (r.resource, r.namespace) != ("leases", "llm-health")]
        report("API requests beyond watches, discovery and its Lease", len(polls), goal=0)
        if scheme:
            requests = sum(map(len, self.gateway.requests(window.start, window.end).values()))
            ours, rate = window.cpu / requests, requests / (window.end - window.start)
            theirs = blackbox.cpu_per_request(self.gateway, scheme, rate, self.directory)
            report("requests", rate, "/s")
            report("CPU per request", ours * 1000, "ms")
            report("CPU per request of blackbox_exporter", theirs * 1000, "ms")
            report("ours over theirs", ours / theirs, "x", 0.5)
        return window.cores, resident

    def hang(self, operator: Operator) -> None:
        say("1,000 of them hang", "bold", indent=0)
        self.gateway.set_broken(True)
        window = observe(operator, 5)
        answered = self.gateway.requests(window.start - INTERVAL, window.end)
        healthy = [[*times, window.end] for path, times in answered.items() if path.startswith("/team-")]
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

    def blackout(self, operator: Operator) -> None:
        say("the gateway and all engines freeze", "bold", indent=0)
        self.gateway.set_frozen(True)
        struck = time.monotonic()
        # Each look is a scrape, and more of them would slow what they measure.
        while (left := 5000 - len(series(operator, DOWN))) and time.monotonic() - struck < LONGEST_BLACKOUT:
            time.sleep(5)
        report("time until all are down, or the wait ends", time.monotonic() - struck, "s")
        report("not down by then", left, goal=0)
        window = observe(operator, 2)
        report("slowest scrape", window.scrape, "s")
        report("open files at most", window.files)
        report("CPU", window.cores, "cores")
        report("memory at its peak", memory(operator.pid, "VmHWM"), "MiB")

    def mend(self) -> None:
        self.gateway.set_frozen(False)
        self.gateway.set_broken(False)
        # Or the next operator would be measured while it writes a recovery for each.
        each(self.cluster.delete, self.cluster.list("events.k8s.io/v1", "Event"))

    def readdress(self, **options: object) -> None:
        services = (
            objects.llm_service(namespace, f"model-{number}", age=3600, **options)
            for namespace in NAMESPACES
            for number in range(PER_NAMESPACE)
        )
        each(lambda service: self.cluster.patch_status(service, service["status"]), services)


def run(stack: ExitStack, directory: Path) -> None:
    bench = Bench(stack, directory)
    with bench.operator("", 0) as operator:
        _, idle = bench.steady(operator)
    populate(bench.cluster, NAMESPACES[:5], PER_NAMESPACE)
    with bench.operator("", 500) as operator:
        few = bench.steady(operator)
    populate(bench.cluster, NAMESPACES[5:], PER_NAMESPACE)
    with bench.operator(" over HTTP", 5000) as operator:
        many = bench.steady(operator, "http")
        report("CPU against that for 500", many[0] / few[0], "x", 11)
        report("memory above idle against that for 500", (many[1] - idle) / (few[1] - idle), "x", 11)
    secure = bench.cluster.apply(objects.gateway(scheme="https"))
    bench.readdress(via=secure)
    with bench.operator(" over HTTPS", 5000) as operator:
        bench.steady(operator, "https")
        bench.hang(operator)
        bench.blackout(operator)
    bench.mend()
    bench.readdress(via=secure, model_routing=True)
    with bench.operator(" over HTTPS, each also routed by the model header", 5000) as operator:
        bench.steady(operator, "https")
        bench.blackout(operator)
