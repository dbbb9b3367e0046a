"""One look at a live cluster, with the user's own rights and network. It probes too."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from llm_health.app.scan import Progress, Scan
from llm_health.app.selection import Wanted, selects
from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.source import LiveCluster
from llm_health.detectors.waiting import is_outdated
from llm_health.errors import CouldNotLook
from llm_health.model.evidence import Unreadable, WorkloadPods
from llm_health.model.objects import Pod
from llm_health.model.resources import NAMESPACES
from llm_health.probes.client import Tools
from llm_health.schedule import pace
from llm_health.schedule.limiter import ProbeLimiter
from llm_health.schedule.pace import BY_ROUTE, Job
from llm_health.schedule.prober import Prober, Services
from llm_health.schedule.sampling import send_run
from llm_health.settings import Settings
from llm_health.state.case import Case
from llm_health.state.samples import Samples
from llm_health.text import count

_GATE_PATIENCE = 60
_READINGS_PER_INTERVAL = 6
# One confirms a failure. The second is for a fault that has grown from one endpoint to all.
_MAX_RETRIES = 2

CUT_OFF = (
    "Nothing could be connected to from this machine, which may only mean that it is outside the cluster."
    " For what the operator sees, run kubectl llm-health status"
)


def settings_for_cli(
    settings: Settings, namespaces: list[str], allow_billed: bool, gate: bool = False
) -> Settings:
    """One retry of a failed probe, and nothing billed unless the command line says so."""
    external = settings.probe.external.model_copy(update={"allow_billed": allow_billed})
    probe = settings.probe.model_copy(update={"failure_threshold": 2, "external": external})
    # Failing a pipeline wakes nobody, so a gate need not be as sure as a page.
    after = min(settings.stuck.after, _GATE_PATIENCE) if gate else settings.stuck.after
    stuck = settings.stuck.model_copy(update={"after": after})
    return settings.model_copy(update={"probe": probe, "stuck": stuck, "namespaces": namespaces})


class LiveScan(Scan):
    def __init__(
        self,
        api: Api,
        tools: Tools,
        settings: Settings,
        wanted: Sequence[Wanted] = (),
        *,
        gate: bool = False,
        reads_logs: bool = False,
    ) -> None:
        super().__init__(LiveCluster(api), settings, wanted)
        # Since when it has been waiting for the API server's lists.
        self.reading_since: float | None = None
        self.evaluator.context.eager, self._reads_logs = not gate, reads_logs
        self._services = Services(tools, self.evaluator, self._gatherer, ProbeLimiter())

    def _wants_log(self, pod: Pod) -> bool:
        return self._reads_logs and pod.crash_loops and bool(pod.owner and selects(self._wanted, pod.owner))

    async def _require_namespace(self, namespace: str) -> None:
        # Whoever may not read it still has the rest of our answer.
        with suppress(ApiError):
            if not await self._source.get(NAMESPACES, "", namespace):
                raise CouldNotLook(f"there is no namespace {namespace}")

    @property
    def unseen(self) -> list[Unreadable]:
        facts, settings = self.facts, self._settings
        narrowed = {feed.resource for feed in self._inventory.feeds if feed.platform} - facts.unwatched.keys()
        refused = {r for r, failure in facts.unwatched.items() if failure.forbidden}
        partly = {
            r for r in narrowed if "" not in facts.listed.get(r, [""]) and not settings.platform_namespaces
        }
        lists = (
            ("may not list {}", refused, True),
            ("could not list {}", facts.unwatched.keys() - refused, False),
            ("may not list {} in other namespaces", partly, True),
        )
        unlisted = (
            Unreadable(
                f"llm-health {words.format(', '.join(sorted(kind.name for kind in kinds)))}",
                forbidden=tuple(sorted(kind.plural for kind in kinds)) * forbidden,
            )
            for words, kinds, forbidden in lists
            if kinds
        )
        unread = facts.evidence.unreadable() | self._gatherer.unread_logs
        return [*unlisted, *sorted(unread), *[Unreadable(CUT_OFF)] * self.evaluator.context.cut_off]

    async def read(self) -> None:
        self.reading_since = time.monotonic()
        await super().read()
        self.reading_since = None

    async def pods_of(self, case: Case) -> list[Pod] | None:
        """As of this look. None if they cannot be listed."""
        query = WorkloadPods(case.target.subject.namespace, case.target.resource)
        found = await self._gatherer.fresh(query, self._now)
        return None if isinstance(found, Unreadable) else found.get(case.target.subject, [])

    async def sample(self, case: Case, samples: Samples, gap: float) -> None:
        if client := Prober(self._services, case).client():
            await send_run(client, case, samples, gap, self._settings.probe.interval)

    async def take(self, show: Progress = lambda doing: None, again: bool = False) -> None:
        """With `again`, those that have passed are probed too, with the requests that cost nothing."""
        await self.read()
        jobs = {
            case: (Job.ROUTE, Job.BILLED) if is_stale else (Job.ROUTE,)
            for case in self.probed
            if (is_stale := not case.verdict.passes or is_outdated(case)) or again
        }
        await self._probe(jobs, show)
        running = (case for case in self.probed if not case.starting)
        attempts = [attempt for case in running for attempt in case.record.attempts if attempt.url]
        cut_off = bool(attempts) and all(attempt.unanswered for attempt in attempts)
        if cut_off != self.evaluator.context.cut_off:
            self.evaluator.context.cut_off = cut_off
            self.evaluator.note_wide_change()
        await self._judge()

    async def _probe(self, cases: Mapping[Case, Sequence[Job]], show: Progress) -> None:
        done = 0

        async def probe(case: Case) -> None:
            nonlocal done
            prober = Prober(self._services, case)
            try:
                await asyncio.gather(
                    self._run(prober, *cases[case]),
                    self._run(prober, Job.REPLICAS),
                    self._count(prober),
                )
                await prober.finish()
            finally:
                prober.stop()
            done += 1
            show(f"Probing models: {done} of {len(cases)} done")

        show(f"Probing {count(len(cases), 'model')}")
        await asyncio.gather(*map(probe, cases))

    async def _count(self, prober: Prober) -> None:
        """Only more readings show whether the failures that an engine has counted go on."""
        if not pace.needs(prober.case, Job.COUNTERS, self._settings.probe):
            return
        traffic = prober.case.record.traffic
        await prober.run(Job.COUNTERS)
        for _ in range(_READINGS_PER_INTERVAL):
            if traffic.since or traffic.gap > 1:
                return
            await asyncio.sleep(self._settings.probe.interval / _READINGS_PER_INTERVAL)
            await prober.run(Job.COUNTERS)

    async def _run(self, prober: Prober, *jobs: Job) -> None:
        case, settings = prober.case, self._settings.probe
        for job in jobs:
            if not (
                pace.needs(case, job, settings) and pace.may_ask_in_scan(case, job, time.time(), settings)
            ):
                continue
            await prober.run(job)
            for _ in range(_MAX_RETRIES):
                # There is no next interval in which to see whether it stays slow.
                slow = job in BY_ROUTE and pace.route_of(case, job).latency.slow.confirming
                if slow or pace.needs_retry(case, job):
                    await asyncio.sleep(min(1, settings.interval / 10))
                    await prober.run(job)
