"""One look at the cluster, with the user's own rights: the operator's detectors, without its watches."""

import asyncio
import time
from collections.abc import Callable, Collection

from llm_health.app.examiner import Examiner
from llm_health.app.inventory import Inventory
from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.feeds import Feed
from llm_health.cluster.gatherer import Gatherer
from llm_health.detectors.case import Case
from llm_health.detectors.probe_record import ProbeRecord
from llm_health.kinds import KINDS
from llm_health.model.findings import Finding, Reason, Subject
from llm_health.model.target import Target
from llm_health.probes.caller import Tools
from llm_health.settings import Settings

MAX_CONCURRENT_TARGETS = 200
# Evidence leads to more evidence: a few reads for each controller, one after another.
_MAX_PASSES = 100

Progress = Callable[[int, int], None]


def for_one_look(settings: Settings, namespaces: list[str], allow_billed: bool) -> Settings:
    """One retry of a failed probe, and nothing billed unless the command line says so."""
    external = settings.probe.external.model_copy(update={"allow_billed": allow_billed})
    probe = settings.probe.model_copy(update={"failure_threshold": 2, "external": external})
    return settings.model_copy(update={"probe": probe, "namespaces": namespaces})


class Look:
    """Can be taken again and again, and then remembers what it saw before."""

    def __init__(self, api: Api, tools: Tools, settings: Settings, wanted: Callable[[Target], bool]) -> None:
        self._api, self._tools, self._settings, self._wanted = api, tools, settings, wanted
        self._inventory = Inventory(settings, single_look=True)
        self.assessor, self.facts = self._inventory.assessor, self._inventory.facts
        self._gatherer = Gatherer(api, self.facts)
        self._examiners: dict[ProbeRecord, Examiner] = {}

    @property
    def cases(self) -> list[Case]:
        return [case for case in self.assessor.cases.values() if self._wanted(case.target)]

    @property
    def findings(self) -> list[Finding]:
        """Those of the wanted targets, and the shared ones."""
        shared = (answer.finding for answer in self.assessor.context.shared.values() if answer.finding)
        return [*shared, *(finding for case in self.cases for finding in case.verdict.findings)]

    @property
    def unseen(self) -> list[str]:
        """What could not be read, as sentences."""
        lists = {
            f"llm-health {'may not' if blindness.forbidden else 'could not'} list {resource.name}"
            for resource, blindness in self.facts.blind.items()
        }
        return sorted(lists | self.facts.evidence.unreadable())

    async def take(self, progress: Progress = lambda done, total: None) -> None:
        """Raises ApiError if no kind of target could be listed."""
        await self._inventory.discover(self._api)
        errors = await asyncio.gather(*map(self._list, self._inventory.feeds))
        self._inventory.update_sight(time.time())
        installed = [resource for resource in KINDS if self.facts.installed(resource)]
        if (
            installed
            and not self.facts.targets
            and all(resource in self.facts.blind for resource in installed)
        ):
            raise next(filter(None, errors))
        await self._judge()
        await self._probe(self._to_probe(), progress)
        await self._judge()

    def examiner(self, case: Case, record: ProbeRecord) -> Examiner:
        if record not in self._examiners:
            assert case.plan
            self._examiners[record] = Examiner(
                self._tools, self.assessor, self._gatherer, case, case.plan, record
            )
        return self._examiners[record]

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

    def _to_probe(self) -> list[Case]:
        """The wanted targets, and those that they serve as."""
        wanted = {case.target.subject for case in self.cases} | {
            case.twin for case in self.cases if case.twin
        }
        cases = self.assessor.cases.values()
        return [case for case in cases if case.plan and wanted & {case.target.subject, case.target.provider}]

    async def _probe(self, cases: Collection[Case], progress: Progress) -> None:
        slots, done = asyncio.Semaphore(MAX_CONCURRENT_TARGETS), 0

        async def probe(case: Case) -> None:
            nonlocal done
            async with slots:
                await self._examine(case, case.probes)
                if case.billed and not case.probes.broken.open:
                    await self._examine(case, case.billed)
            done += 1
            progress(done, len(cases))

        progress(0, len(cases))
        await asyncio.gather(*map(probe, cases))

    async def _examine(self, case: Case, record: ProbeRecord) -> None:
        examiner = self.examiner(case, record)
        await examiner.step()
        if record.confirming or record.slow.confirming:
            await asyncio.sleep(min(1, self._settings.probe.interval / 10))
            await examiner.step()

    async def _judge(self) -> None:
        """Findings lean on each other and on evidence, so this goes on until a pass changes nothing."""
        before: list[tuple[Subject, Reason, Subject | None]] | None = None
        for _ in range(_MAX_PASSES):
            self.assessor.tick(time.time())
            after = [(finding.subject, finding.reason, finding.cause) for finding in self.assessor.findings()]
            reads = self._gatherer.grant_wishes()
            if not reads and after == before:
                return
            before = after
            await asyncio.gather(*reads)
