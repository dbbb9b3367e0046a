"""The operator's heartbeat: at each tick it judges what has changed, and reports it."""

import asyncio
import time

from llm_health import __version__
from llm_health.app.inventory import Inventory
from llm_health.app.reporter import Reporter
from llm_health.app.saved_state import SavedState
from llm_health.cluster.api import Api
from llm_health.cluster.gatherer import Gatherer
from llm_health.cluster.lease import Election
from llm_health.cluster.source import LiveCluster
from llm_health.kinds import KINDS
from llm_health.kinds.kind import ServesAs
from llm_health.model.findings import Subject
from llm_health.probes.client import Tools
from llm_health.report.metrics import Page
from llm_health.report.problems import problems, worth_alerting
from llm_health.report.status import status_page
from llm_health.schedule.limiter import ProbeLimiter
from llm_health.schedule.prober import Services
from llm_health.schedule.scheduler import Scheduler
from llm_health.settings import Settings

# Without a tick for this long we are of no use, and the kubelet should restart us.
MAX_SILENCE = 90
MAX_WAIT_FOR_LISTS = 60


class Monitor:
    def __init__(self, api: Api, tools: Tools, settings: Settings) -> None:
        self._settings = settings
        self.inventory = Inventory(LiveCluster(api), settings)
        self.inventory.on_forget = self._forget
        self.election = Election(api, settings.leader_election)
        self.reporter = Reporter(api, settings, self.election, self.inventory)
        self._evaluator, self._facts = self.inventory.evaluator, self.inventory.facts
        self._gatherer = Gatherer(self.inventory.source, self._facts)
        self.state = SavedState(api, settings, self.election, self._evaluator)
        services = Services(tools, self._evaluator, self._gatherer, ProbeLimiter(), self.state.save)
        self.scheduler = Scheduler(services, lambda: self.election.certain and self.state.allows_billing)
        self._lists_began = self._ticked = time.monotonic()
        self._leading = self._listed_once = False
        self.ready = False

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._ticked < MAX_SILENCE

    async def run(self) -> None:
        settings = self._settings
        period = max(0.05, min(1, settings.probe.interval / 10, settings.stuck.after / 10))
        while True:
            self.inventory.update_watch_status(time.time())
            if self._may_judge():
                if self.election.leading:
                    self._lead()
                else:
                    self._stand_by()
                self.ready |= self._leading or not self.election.leading
            self._ticked = time.monotonic()
            await asyncio.sleep(period if self.ready else 0.05)

    def _may_judge(self) -> bool:
        """Judged before its route and workload are known, a healthy target would look broken."""
        if self._listed_once:
            return True
        if self.inventory.complete:
            # If the API server is away at our start, the first lists are still to come.
            self._listed_once, self._lists_began = bool(self._facts.listed), time.monotonic()
            return True
        return time.monotonic() - self._lists_began > MAX_WAIT_FOR_LISTS

    def _lead(self) -> None:
        now = time.time()
        if not self._leading:
            self._evaluator.catch_up(now)
        self.state.keep_up()
        if self.state.awaited:
            return
        self._evaluator.context.awaits_earlier_events = self.reporter.awaits_earlier_events
        judged = self._evaluator.tick(now)
        self._leading = True
        self.scheduler.follow(judged)
        self.reporter.report(self._evaluator.context.shared, judged, now)
        self._gatherer.start_pending_reads()
        self._facts.evidence.forget_unused(2 * self._facts.evidence.max_age + 5)

    def _stand_by(self) -> None:
        self.state.stand_down()
        if self._leading:
            self._leading = False
            self.scheduler.forget_all()
            self.reporter.stand_down()
            self._evaluator.drop_verdicts()
        self._evaluator.catch_up(time.time())

    def _forget(self, subject: Subject) -> None:
        self.scheduler.forget(subject)
        self.reporter.forget(subject)

    def metrics(self) -> bytes:
        page = Page()
        page.add("build_info", 1, version=__version__)
        page.add("leader", int(self._leading))
        page.add("lease_held", int(self._leading and self.election.certain))
        page.add("tasks", len(asyncio.all_tasks()))
        page.add("events_dropped_total", self.reporter.writer.dropped)
        page.add_cluster(self._facts)
        if self._leading:
            page.add("probed_targets", len(self.scheduler))
            page.add("last_probe_timestamp_seconds", round(self.scheduler.last_probe))
            page.add_targets(self._evaluator.cases.values(), self._settings)
            page.add_findings(self._evaluator.findings())
            self._add_problems(page)
        return page.render()

    def _add_problems(self, page: Page) -> None:
        cases, shared = self._evaluator.cases, self._evaluator.context.shared.values()
        found = [(answer.topic, answer.finding) for answer in shared if answer.finding]
        found += [each for case in cases.values() for each in worth_alerting(case.verdict)]
        owners = {f.subject: cases[f.subject].target.labels for _, f in found if f.subject in cases}
        page.add_problems(problems(found), owners)
        page.add_silenced(finding for _, finding in found if finding.silenced)
        page.add_silenced(
            f for case in cases.values() if case.verdict.silenced for f in case.verdict.findings
        )
        probed = (case for case in cases.values() if KINDS[case.target.resource].serves_as is ServesAs.ITSELF)
        page.add_counts(case.verdict for case in probed if not case.verdict.says_ready)

    def status(self, namespace: str) -> bytes | None:
        """None on a standby."""
        return status_page(self._evaluator, namespace) if self._leading else None
