"""Passes each verdict on to the log and the Events."""

from collections.abc import Collection

from llm_health.cluster.api import Api
from llm_health.detectors.case import Case
from llm_health.model.findings import Answer, Reconcile, Serving, Subject, Topic
from llm_health.report.episodes import Episodes
from llm_health.report.events import EventWriter
from llm_health.report.journal import Journal
from llm_health.settings import Settings


class Reporter:
    def __init__(self, api: Api, settings: Settings, identity: str) -> None:
        self._settings = settings
        self.writer = EventWriter(api, identity)
        self._episodes, self._journal = Episodes(), Journal()
        self._resumed = not settings.events.enabled
        self._expired = 0.0

    async def resume(self) -> None:
        if not self._resumed:
            self._episodes.resume(await self.writer.earlier(self._settings.namespaces))
            self._resumed = True

    def stand_down(self) -> None:
        self.writer.discard_all()
        self._episodes, self._resumed = Episodes(), not self._settings.events.enabled

    def forget(self, subject: Subject) -> None:
        self._episodes.forget(subject)
        self._journal.forget(subject)

    def report(
        self, shared: dict[tuple[Subject, Topic], Answer], cases: Collection[Case], now: float
    ) -> None:
        self._journal.note_shared(shared)
        for case in cases:
            self._journal.note_verdict(case.target.subject, case.verdict)
        if not self._settings.events.enabled:
            return
        for answer in shared.values():
            # A cause goes ahead of the hundreds of symptoms that it may have.
            if event := self._episodes.note(answer, now):
                self.writer.owe(event, urgent=True)
        for case in cases:
            for answer in _answers(case):
                if event := self._episodes.note(answer, now, case.verdict.silenced):
                    self.writer.owe(event)
        if now - self._expired > 60:
            self._expired = now
            self._episodes.expire(now)


def _answers(case: Case) -> list[Answer]:
    target, verdict = case.target, case.verdict
    reconciled = verdict.reconcile is Reconcile.OK and not case.history.asleep
    return [
        Answer(target.subject, topic, finding, proven, target.uid, target.api_version)
        for topic, finding, proven in (
            (Topic.ROUTE, verdict.route_finding, verdict.serving is Serving.OK),
            (Topic.RECONCILE, verdict.reconcile_finding, reconciled),
            (Topic.OBJECT, verdict.object_finding, False),
        )
    ]
