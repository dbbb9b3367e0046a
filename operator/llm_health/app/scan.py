"""Reads a source once: the operator's detectors, without its watches."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence

from llm_health.app.inventory import Inventory
from llm_health.app.selection import Wanted, selects, unmatched
from llm_health.cluster.api import ApiError
from llm_health.cluster.feeds import Feed
from llm_health.cluster.gatherer import Gatherer
from llm_health.cluster.source import Source
from llm_health.detectors.causes.table import bearing_on
from llm_health.errors import CouldNotLook
from llm_health.model.evidence import Unreadable
from llm_health.model.findings import Finding, Reason, Subject
from llm_health.model.objects import Pod
from llm_health.settings import Settings
from llm_health.state.case import Case
from llm_health.text import printable_name

# Evidence leads to more evidence: a few reads for each controller, one after another.
_MAX_PASSES = 100

Progress = Callable[[str], None]


class Scan(ABC):
    """Can be taken again and again, and then remembers what it saw before."""

    def __init__(self, source: Source, settings: Settings, wanted: Sequence[Wanted]) -> None:
        self._source, self._settings, self._wanted = source, settings, wanted
        # The clock stands still while we judge, or on a slow link evidence would age as fast as it is read.
        self._now = source.now()
        self._inventory = Inventory(source, settings, once=True, clock=lambda: self._now)
        self.evaluator, self.facts = self._inventory.evaluator, self._inventory.facts
        chosen = set(self.evaluator.context.kinds)
        self._resources = (
            chosen.intersection(r for each in wanted for r in each.resources) if wanted else chosen
        )
        if not self._resources:
            raise CouldNotLook("the setting `kinds` leaves that kind out")
        self._gatherer = Gatherer(source, self.facts, self._wants_log)

    @abstractmethod
    async def take(self) -> None: ...

    @abstractmethod
    def _wants_log(self, pod: Pod) -> bool: ...

    @abstractmethod
    async def _require_namespace(self, namespace: str) -> None: ...

    @property
    @abstractmethod
    def unseen(self) -> list[Unreadable]: ...

    @property
    def cases(self) -> list[Case]:
        return [case for subject, case in self.evaluator.cases.items() if selects(self._wanted, subject)]

    @property
    def probed(self) -> list[Case]:
        """The wanted targets that take requests, and those that the others serve as."""
        wanted = {
            subject for case in self.cases for subject in (case.target.subject, case.probed_as) if subject
        }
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
        return any(resource in self.facts.unwatched for resource in self._resources)

    async def read(self) -> None:
        """Lists and judges, and sends no probe."""
        await self._inventory.discover()
        errors = await asyncio.gather(*map(self._list, self._inventory.feeds))
        if self._inventory.learn_crds():
            await self._inventory.discover()
        self._now = self._source.now()
        self._inventory.update_watch_status(self._now)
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
            await self._require_namespace(namespace)
        if absent:
            where = ", ".join(self._settings.namespaces) or "any namespace"
            doubt = ", among the kinds that could be listed" if failed else ""
            raise CouldNotLook(f"no model named {printable_name(', '.join(absent))} in {where}{doubt}")

    async def _list(self, feed: Feed) -> ApiError | None:
        inventory, version, failure = self._inventory, feed.version(self.facts), None
        if not version:
            inventory.close(feed)
            return None
        scopes = await feed.scopes(self._source, self._settings)
        inventory.open(feed, scopes)
        for scope in scopes:
            seen: set[Subject] = set()
            try:
                which = {"version": version, "labels": feed.labels, "fields": feed.fields}
                async for body in self._source.each(feed.resource, scope, metadata_only=False, **which):
                    seen.add(feed.subject(body))
                    inventory.put(feed, feed.subject(body), feed.read(body))
            except ApiError as error:
                inventory.fail(feed, scope, failure := error)
            else:
                inventory.sweep(feed, scope, seen)
                inventory.succeed(feed, scope)
        return failure

    def judge_at_once(self) -> None:
        """By what is at hand, when there is no time to read more."""
        self.evaluator.tick(self._source.now())

    async def _judge(self) -> None:
        """Findings lean on each other and on evidence, so this goes on until a pass changes nothing."""
        before: list[tuple[Subject, Reason, Subject | None]] | None = None
        self._now = self._source.now()
        for _ in range(_MAX_PASSES):
            self.evaluator.tick(self._now)
            after = [
                (finding.subject, finding.reason, finding.caused_by) for finding in self.evaluator.findings()
            ]
            reads = self._gatherer.start_pending_reads()
            if not reads and after == before:
                return
            before = after
            await asyncio.gather(*reads)
