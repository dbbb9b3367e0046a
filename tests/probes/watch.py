"""A World whose probes are real: the product's Prober sends them, on the World's clock."""

from types import SimpleNamespace

from llm_health.detectors.serving.replicas import probes_replicas
from llm_health.model.evidence import WorkloadPods
from llm_health.schedule import counting, prober, rounds, workload
from llm_health.schedule.limiter import ProbeLimiter
from llm_health.schedule.pace import Job
from llm_health.schedule.prober import Prober, Services


class Watch:
    # How `chat` is asked, and its kind if there are several of that name.
    job, kind = Job.ROUTE, ""

    def __init__(self, world, client, monkeypatch):
        self.world, self.client = world, client
        self.pod_reads = self.reads = 0
        self._services = Services(client.tools, world.evaluator, self, ProbeLimiter())
        for module in (counting, prober, rounds, workload):
            monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: world.now))

    async def fresh(self, query, not_before):
        self.pod_reads += isinstance(query, WorkloadPods)
        self.reads += 1
        return await self.world.gatherer.read(query)

    def rounds(self, count=4, counters=False):
        """The state of the target `chat` after so many, and then its route's and its auth's findings."""
        world = self.world
        case = world.case("chat", self.kind)

        async def probe():
            probing = Prober(self._services, case)
            if probes_replicas(case, world.settings.probe):
                await probing.run(Job.REPLICAS)
            await probing.run(self.job)
            if counters:
                await probing.run(Job.COUNTERS)
            await probing.finish()
            probing.stop()

        for _ in range(count):
            world.wait(world.settings.probe.interval, step=60)
            self.client.run(probe())
            world.judge()
        findings = filter(None, [self.finding, case.verdict.auth_finding])
        return case.verdict.serving, *(f"{f.severity} {f.reason}" for f in findings)

    @property
    def finding(self):
        return self.world.verdict("chat", self.kind).route_finding
