"""Reads the cluster once, with the user's own rights: the operator's detectors, without its watches."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress

from llm_health.app.admission import Admission
from llm_health.app.inventory import Inventory
from llm_health.app.prober import Prober, Services
from llm_health.app.selection import Wanted, selects, unmatched
from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.feeds import Feed
from llm_health.cluster.gatherer import Gatherer
from llm_health.detectors.case import Case
from llm_health.detectors.causes import bearing_on
from llm_health.detectors.replicas import probes_replicas
from llm_health.detectors.route_record import RouteRecord
from llm_health.detectors.waiting import is_outdated
from llm_health.errors import CouldNotLook
from llm_health.kinds import KINDS
from llm_health.model.findings import Finding, Reason, Serving, Subject
from llm_health.model.resources import NAMESPACES
from llm_health.probes.client import Tools
from llm_health.settings import Settings
from llm_health.text import count, printable

# Evidence leads to more evidence: a few reads for each controller, one after another.
_MAX_PASSES = 100

_GATE_PATIENCE = 60
# One confirms a failure. The second is for a fault that has grown from one endpoint to all.
_MAX_RETRIES = 2

CUT_OFF = (
    "Nothing could be connected to from this machine, which may only mean that it is outside the cluster."
    " For what the operator sees, run kubectl llm-health status"
)

Progress = Callable[[str], None]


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


class Look:
    """Can be taken again and again, and then remembers what it saw before."""

    def __init__(
        self, api: Api, tools: Tools, settings: Settings, wanted: Sequence[Wanted] = (), gate: bool = False
    ) -> None:
        self._api, self._settings, self._wanted = api, settings, wanted
        self._resources = {resource for each in wanted for resource in each.resources} or set(KINDS)
        self.began = time.monotonic()
        # The clock stands still while we judge, or on a slow link evidence would age as fast as it is read.
        self._now = time.time()
        self._inventory = Inventory(settings, once=True, clock=lambda: self._now)
        self.evaluator, self.facts = self._inventory.evaluator, self._inventory.facts
        self.evaluator.context.eager = not gate
        self._gatherer = Gatherer(api, self.facts)
        self._services = Services(tools, self.evaluator, self._gatherer, Admission())

    @property
    def cases(self) -> list[Case]:
        return [case for subject, case in self.evaluator.cases.items() if selects(self._wanted, subject)]

    @property
    def probed(self) -> list[Case]:
        """The wanted targets that take requests, and those that the others serve as."""
        wanted = {subject for case in self.cases for subject in (case.target.subject, case.twin) if subject}
        cases = self.evaluator.cases.values()
        return [case for case in cases if case.plan and wanted & {case.target.subject, case.target.provider}]

    @property
    def findings(self) -> list[Finding]:
        return (
            self.findings_of(self.cases)
            if self._wanted or self._settings.selector
            else list(self.evaluator.findings())
        )

    def findings_of(self, cases: Collection[Case]) -> list[Finding]:
        """Their own, and the shared ones that bear on them."""
        context = self.evaluator.context
        near = {subject for case in cases for subject in bearing_on(case, context)}
        shared = [a.finding for a in context.shared.values() if a.finding and a.subject in near]
        return [*shared, *(finding for case in cases for finding in case.verdict.findings)]

    @property
    def misses_targets(self) -> bool:
        return any(resource in self.facts.blind for resource in self._resources)

    @property
    def unseen(self) -> list[str]:
        """What could not be read, as sentences."""
        facts, settings = self.facts, self._settings
        narrowed = {feed.resource for feed in self._inventory.feeds if feed.platform} - facts.blind.keys()
        lists = {
            "may not list {}": [r for r, blindness in facts.blind.items() if blindness.forbidden],
            "could not list {}": [r for r, blindness in facts.blind.items() if not blindness.forbidden],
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
        return [*sentences, *sorted(facts.evidence.unreadable()), *[CUT_OFF] * self.evaluator.context.cut_off]

    async def take(self, show: Progress = lambda doing: None) -> None:
        await self.read()
        stale = (c for c in self.probed if c.verdict.serving is not Serving.OK or is_outdated(c))
        await self._probe(list(stale), show)
        attempts = [attempt for case in self.probed for attempt in case.record.attempts if attempt.url]
        cut_off = bool(attempts) and all(attempt.unanswered for attempt in attempts)
        if cut_off != self.evaluator.context.cut_off:
            self.evaluator.context.cut_off = cut_off
            self.evaluator.note_wide_change()
        await self._judge()

    async def read(self) -> None:
        """Lists and judges, and sends no probe."""
        await self._inventory.discover(self._api)
        errors = await asyncio.gather(*map(self._list, self._inventory.feeds))
        if self._inventory.learn_crds():
            await self._inventory.discover(self._api)
        self._now = time.time()
        self._inventory.update_sight(self._now)
        await self._require_targets(dict(zip(self._inventory.feeds, errors, strict=True)))
        await self._judge()

    async def _require_targets(self, errors: Mapping[Feed, ApiError | None]) -> None:
        absent = unmatched(self._wanted, self.evaluator.cases)
        if self.cases and not absent:
            return
        installed = [resource for resource in self._resources if self.facts.installed(resource)]
        failed = [error for feed, error in errors.items() if error and feed.resource in installed]
        if failed and len(failed) == len(installed):
            raise failed[0]
        for namespace in self._settings.namespaces:
            # Whoever may not read it still has the rest of our answer.
            with suppress(ApiError):
                if not await self._api.get(NAMESPACES.path(name=namespace)):
                    raise CouldNotLook(f"there is no namespace {namespace}")
        if absent:
            where = ", ".join(self._settings.namespaces) or "any namespace"
            doubt = ", among the kinds that could be listed" if failed else ""
            raise CouldNotLook(f"no model named {printable(', '.join(absent))} in {where}{doubt}")

    async def _list(self, feed: Feed) -> ApiError | None:
        inventory, version, failure = self._inventory, feed.version(self.facts), None
        if not version:
            inventory.close(feed)
            return None
        scopes = await feed.scopes(self._api, self._settings)
        inventory.open(feed, scopes)
        for scope in scopes:
            seen: set[Subject] = set()
            try:
                path = feed.resource.path(scope, version=version)
                async for body in self._api.each(path, labels=feed.labels, fields=feed.fields):
                    seen.add(feed.subject(body))
                    inventory.put(feed, feed.subject(body), feed.read(body))
            except ApiError as error:
                inventory.fail(feed, scope, failure := error)
            else:
                inventory.sweep(feed, scope, seen)
                inventory.succeed(feed, scope)
        return failure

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
        if record.billed and not record.free.broken.open:
            await self._probe_route(prober, record.billed)

    async def _probe_route(self, prober: Prober, route: RouteRecord) -> None:
        settings, record = self._settings.probe, prober.case.record
        # A gate looks again within seconds, which neither a bill nor a 429 should follow.
        rest = settings.external.interval / 10 if route is record.billed else 0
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

    async def _judge(self) -> None:
        """Findings lean on each other and on evidence, so this goes on until a pass changes nothing."""
        before: list[tuple[Subject, Reason, Subject | None]] | None = None
        self._now = time.time()
        for _ in range(_MAX_PASSES):
            self.evaluator.tick(self._now)
            after = [
                (finding.subject, finding.reason, finding.cause) for finding in self.evaluator.findings()
            ]
            reads = self._gatherer.start_pending_reads()
            if not reads and after == before:
                return
            before = after
            await asyncio.gather(*reads)
