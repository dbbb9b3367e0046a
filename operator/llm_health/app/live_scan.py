"""One look at a live cluster, with the user's own rights and network. It probes too."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress

from llm_health.app.scan import Progress, Scan
from llm_health.app.selection import Wanted, selects
from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.source import LiveCluster
from llm_health.detectors.serving.replicas import probes_replicas
from llm_health.detectors.waiting import is_outdated
from llm_health.errors import CouldNotLook
from llm_health.model.findings import Reason
from llm_health.model.objects import Pod
from llm_health.model.resources import NAMESPACES
from llm_health.probes.client import Tools
from llm_health.schedule.limiter import ProbeLimiter
from llm_health.schedule.prober import Prober, Services
from llm_health.settings import Settings
from llm_health.state.case import Case
from llm_health.state.route_record import RouteRecord
from llm_health.text import count

_GATE_PATIENCE = 60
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
        self.began = time.monotonic()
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
    def unseen(self) -> list[str]:
        facts, settings = self.facts, self._settings
        narrowed = {feed.resource for feed in self._inventory.feeds if feed.platform} - facts.unwatched.keys()
        lists = {
            "may not list {}": [r for r, failure in facts.unwatched.items() if failure.forbidden],
            "could not list {}": [r for r, failure in facts.unwatched.items() if not failure.forbidden],
            "may not list {} in other namespaces": [
                r
                for r in narrowed
                if "" not in facts.listed.get(r, [""]) and not settings.platform_namespaces
            ],
        }
        sentences = (
            f"llm-health {template.format(', '.join(sorted(resource.name for resource in resources)))}"
            for template, resources in lists.items()
            if resources
        )
        unread = facts.evidence.unreadable() | self._gatherer.unread_logs
        return [*sentences, *sorted(unread), *[CUT_OFF] * self.evaluator.context.cut_off]

    async def take(self, show: Progress = lambda doing: None) -> None:
        await self.read()
        stale = (c for c in self.probed if not c.verdict.passes or is_outdated(c))
        await self._probe(list(stale), show)
        running = (case for case in self.probed if not case.starting)
        attempts = [attempt for case in running for attempt in case.record.attempts if attempt.url]
        cut_off = bool(attempts) and all(attempt.unanswered for attempt in attempts)
        if cut_off != self.evaluator.context.cut_off:
            self.evaluator.context.cut_off = cut_off
            self.evaluator.note_wide_change()
        await self._judge()

    async def _probe(self, cases: Collection[Case], show: Progress) -> None:
        done = 0

        async def probe(case: Case) -> None:
            nonlocal done
            prober = Prober(self._services, case)
            try:
                await asyncio.gather(self._probe_routes(prober), self._probe_replicas(prober))
                await prober.finish()
            finally:
                prober.stop()
            done += 1
            show(f"Probing models: {done} of {len(cases)} done")

        show(f"Probing {count(len(cases), 'model')}")
        await asyncio.gather(*map(probe, cases))

    async def _probe_replicas(self, prober: Prober) -> None:
        if probes_replicas(prober.case, self._settings.probe):
            await self._until_settled(prober.probe_replicas, lambda: prober.case.record.confirming_replica)

    async def _probe_routes(self, prober: Prober) -> None:
        record = prober.case.record
        await self._probe_route(prober, record.free)
        if record.billed and not record.free.some_fail.open:
            await self._probe_route(prober, record.billed)

    async def _probe_route(self, prober: Prober, route: RouteRecord) -> None:
        settings, record = self._settings.probe, prober.case.record
        # A gate looks again within seconds, which neither a provider nor a 429 should follow.
        rest = settings.external.interval / 10 if route is record.billed or record.reaches_provider else 0
        if route.doubt and route.doubt.reason is Reason.PROBE_THROTTLED:
            rest = max(rest, settings.interval, route.doubt.retry_after)
        if not route.last or time.time() >= route.last.at + rest:
            await self._until_settled(
                lambda: prober.probe_route(route),
                lambda: (route.needs_retry or route.slow.confirming) and not record.asleep,
            )

    async def _until_settled(
        self, probe: Callable[[], Awaitable[None]], in_doubt: Callable[[], bool]
    ) -> None:
        await probe()
        for _ in range(_MAX_RETRIES):
            if in_doubt():
                await asyncio.sleep(min(1, self._settings.probe.interval / 10))
                await probe()
