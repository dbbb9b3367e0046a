"""Passes each verdict on to the log and the Events."""

import asyncio
import itertools
import logging
import zlib
from collections.abc import Collection

from llm_health.app.inventory import Inventory
from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.lease import Election
from llm_health.detectors.serving.auth import auth_is_enforced
from llm_health.detectors.serving.restarts import explain_restart
from llm_health.model.findings import Finding, Reason, Reconcile, Severity, Subject, Topic, TopicStatus
from llm_health.model.target import Target
from llm_health.report.episodes import RECOVERED, Episodes, Event
from llm_health.report.events import EventWriter
from llm_health.report.journal import Journal
from llm_health.settings import Settings
from llm_health.state.case import Case
from llm_health.state.losses import WINDOW
from llm_health.state.probe_record import guard_of
from llm_health.state.restarts import Restart

log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, api: Api, settings: Settings, election: Election, inventory: Inventory) -> None:
        self._settings, self._election, self._inventory = settings, election, inventory
        self.writer = EventWriter(api, election.identity, self._may_write)
        self._episodes, self._journal = Episodes(), Journal()
        self._resuming: asyncio.Task[None] | None = None
        self._resumed = False
        # Until the earlier Events are read: on each topic, the latest answer with a finding and without.
        self._held: dict[tuple[Subject, Topic, bool], tuple[TopicStatus, float, bool]] = {}
        self._expired = 0.0

    @property
    def awaits_earlier_events(self) -> bool:
        return self._settings.events.enabled and not self._resumed

    def _may_write(self, event: Event) -> bool:
        """A target that we cannot watch may be gone, so its Events wait until we know."""
        return self._election.certain and (event.shared or self._inventory.is_current(event.about.subject))

    def stand_down(self) -> None:
        if self._resuming:
            self._resuming.cancel()
        self.writer.discard_all()
        self._episodes, self._journal = Episodes(), Journal()
        self._resumed, self._held = False, {}

    def forget(self, subject: Subject) -> None:
        self.writer.discard(subject)
        self._episodes.forget(subject)
        self._journal.forget(subject)
        for topic, found in itertools.product(Topic, (True, False)):
            self._held.pop((subject, topic, found), None)

    def report(
        self, shared: dict[tuple[Subject, Topic], TopicStatus], cases: Collection[Case], now: float
    ) -> None:
        self._journal.note_shared(shared)
        for case in cases:
            self._journal.note_verdict(case.target.subject, case.verdict)
        if not self._settings.events.enabled:
            return
        if not self._resumed and (not self._resuming or self._resuming.done()):
            self._resuming = asyncio.create_task(self._resume())
        for answer in shared.values():
            self._note(answer, now, bool(answer.finding and answer.finding.silenced))
        for case in cases:
            for answer in _answers(case):
                self._note(answer, now, case.verdict.silenced)
            restarts = case.record.restarts
            for restart in restarts.untold:
                self.writer.owe(_restart_event(restart, case.target))
            restarts.untold = ()
        for event in self._episodes.end_probations(now):
            self.writer.owe(event)
        if now - self._expired > 60:
            self._expired = now
            self._episodes.expire(now)

    def _note(self, answer: TopicStatus, now: float, silenced: bool) -> None:
        if not self._resumed:
            self._held[answer.subject, answer.topic, bool(answer.finding)] = (answer, now, silenced)
        elif event := self._episodes.note(answer, now, silenced):
            # A cause goes ahead of the hundreds of symptoms that it may have.
            self.writer.owe(event, urgent=event.shared)

    async def _resume(self) -> None:
        """A task of its own, so that neither probes nor metrics wait for the API server."""
        watched = self._settings.namespaces
        for failures in itertools.count(1):
            try:
                earlier = await self.writer.earlier(watched and watched + self._settings.platform_namespaces)
                break
            except ApiError as error:
                if failures == 1:
                    log.warning("Events wait until we can read our earlier ones", extra={"error": str(error)})
                await asyncio.sleep(error.pause(failures))
        for event in earlier:
            about, served = event.about, event.severity is Severity.CRITICAL or event.reason == RECOVERED
            if about.topic is Topic.ROUTE and served:
                self._inventory.evaluator.note_served(about.subject, about.uid, event.last)
        self._episodes.resume(earlier, self._time_to_find)
        for event in self._episodes.open_on(Topic.AUTH):
            case = self._inventory.evaluator.cases.get(event.about.subject)
            if case and case.plan and case.target.uid == event.about.uid:
                # The saved state may be lost, and an open finding must go on. Its note starts with the URL.
                for endpoint in (e for e in case.plan.endpoints if event.note.startswith(f"{e.url} ")):
                    case.record.expect_auth(guard_of(endpoint))
        held, self._held, self._resumed = self._held, {}, True
        for entry in sorted(held.values(), key=lambda entry: entry[1]):
            self._note(*entry)

    def _time_to_find(self, event: Event) -> float:
        """For how long, after our start, this fault may look like health."""
        probe, stuck, topic = self._settings.probe, self._settings.stuck, event.about.topic
        if event.reason == Reason.RECONCILE_FLAPPING:
            return 2 * stuck.after
        # A route that fails in part or at times passes most probes.
        if topic is Topic.ROUTE and event.severity is not Severity.CRITICAL:
            return WINDOW * probe.interval + probe.failure_threshold * probe.timeout
        # The few targets that still serve are the first to answer.
        if topic in (Topic.GATEWAY, Topic.CERTIFICATE):
            return probe.failure_threshold * (probe.interval + probe.timeout)
        return 0


def _restart_event(restart: Restart, target: Target) -> Event:
    """Its name follows from the restart alone, so that the next process cannot write it a second time."""
    about = TopicStatus(target.subject, Topic.RESTART, uid=target.uid, api_version=target.api_version)
    found = Finding(
        target.subject, Reason.ENGINE_RESTARTING, Severity.INFO, restart.at, explain_restart(restart, target)
    )
    suffix = f"{zlib.crc32(restart.pod.encode()):08x}"
    return Event(
        about,
        found.reason,
        found.severity,
        found.layer,
        found.story,
        restart.at,
        restart.at,
        suffix=suffix,
        command=found.command,
    )


def _answers(case: Case) -> list[TopicStatus]:
    target, verdict = case.target, case.verdict
    reconciled = verdict.reconcile is Reconcile.OK and not case.history.asleep
    proofs = {Topic.ROUTE: "It says that it is ready again"} if verdict.says_ready else {}
    return [
        TopicStatus(
            target.subject, topic, finding, proven, target.uid, target.api_version, proofs.get(topic, "")
        )
        for topic, finding, proven in (
            (Topic.ROUTE, verdict.route_finding, verdict.passes),
            (Topic.AUTH, verdict.auth_finding, auth_is_enforced(case)),
            (Topic.RECONCILE, verdict.reconcile_finding, reconciled),
            (Topic.OBJECT, verdict.object_finding, False),
        )
    ]
