"""One look at a capture. It sends no request, so only the objects can prove anything."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product

from llm_health.app.logged import join_logs
from llm_health.app.scan import Scan
from llm_health.app.selection import Wanted
from llm_health.capture.loading import Loaded
from llm_health.capture.store import Capture
from llm_health.detectors.causes.needs import lacked_kinds
from llm_health.detectors.causes.pods import explain_pod
from llm_health.errors import CouldNotLook
from llm_health.logs.diagnosis import diagnose
from llm_health.logs.reader import LogReader
from llm_health.model.evidence import Unreadable, WorkloadPods
from llm_health.model.findings import Finding, Reason, Reconcile, Severity, Subject
from llm_health.model.objects import Pod
from llm_health.model.probing import UNROUTED, Attempt, Outcome, Round
from llm_health.model.resources import CORE_EVENTS, DEPLOYMENTS, GATEWAYS, HTTP_ROUTES, PODS
from llm_health.settings import Settings
from llm_health.state.case import Case
from llm_health.text import count, some

_NO_REPLICA = Attempt(Outcome.FAILED, Reason.ROUTE_ERROR, "has no ready pod to answer a request")
_MOST_NAMED = 10


class CaptureScan(Scan):
    def __init__(self, loaded: Loaded, settings: Settings, wanted: Sequence[Wanted] = ()) -> None:
        probe = settings.probe.model_copy(update={"failure_threshold": 1})
        super().__init__(loaded.capture, settings.model_copy(update={"probe": probe}), wanted)
        self.loaded, self._capture = loaded, loaded.capture
        self.evaluator.context.eager = self.evaluator.context.captured = True
        self.facts.partly_listed = loaded.capture.partial
        # About what the capture has no object for.
        self._others: list[Finding] = []

    def _wants_log(self, pod: Pod) -> bool:
        return True

    async def take(self) -> None:
        context, capture = self.evaluator.context, self._capture
        logged = diagnose(self.loaded.logs, context.controllers.values())
        await self.read()
        # Where the CRDs were not collected, a controller's own word is all that shows one to be missing.
        capture.lacked = {
            *(kind.name for target in self.facts.targets.values() for kind in lacked_kinds(target, context)),
            *(each.finding.subject.name for each in logged if each.finding.reason is Reason.CRD_MISSING),
        }
        if capture.lacked:
            await self.read()
        for case in self.probed:
            found = await self._gatherer.fresh(
                WorkloadPods(case.target.subject.namespace, case.target.resource)
            )
            if not isinstance(found, Unreadable):
                self.evaluator.note_pods(case, found.get(case.target.subject, []), 0)
            if proof := _proof_of_outage(case):
                self.evaluator.note_round(case, case.record.free, Round(context.now, (proof,)))
        await self._judge()
        for case in self.evaluator.cases.values():
            if case.verdict.reconcile is Reconcile.OK and self._lacks_successors(case):
                case.verdict = replace(case.verdict, reconcile=Reconcile.UNKNOWN)
        self._others = [*join_logs(logged, self.evaluator), *[each async for each in self._orphans()]]
        # Both findings would come from the same objects.
        for case in (case for case in self.evaluator.cases.values() if case.verdict.reconcile_finding):
            case.verdict = replace(case.verdict, route_finding=None)

    def _lacks_successors(self, case: Case) -> bool:
        facts, wanted = self.facts, (successor.reference for successor in case.target.successors)
        return any(not (facts.sees(r.resource, r.namespace) or facts.missing(r.resource)) for r in wanted)

    async def _require_namespace(self, namespace: str) -> None:
        logged = {subject.namespace for _, subject in self.loaded.logs.ledger.stories}
        if namespace not in self._capture.namespaces | logged:
            raise CouldNotLook(f"the capture holds nothing from the namespace {namespace}")

    async def _orphans(self) -> AsyncIterator[Finding]:
        """A dump has pods, and none of the objects that they belong to."""
        namespaces = self._settings.namespaces or sorted(self._capture.namespaces)
        for kind, namespace in product(self.evaluator.context.kinds, namespaces):
            found = (
                {}
                if self._capture.has_collected(kind, namespace)
                else await self._gatherer.read(WorkloadPods(namespace, kind))
            )
            for owner, pods in () if isinstance(found, Unreadable) else found.items():
                pod = max((pod for pod in pods if pod.hopeless), key=lambda pod: pod.created, default=None)
                if owner and pod:
                    why = explain_pod(pod, namespace)
                    yield Finding(owner, Reason.PROCESS_FAILING, Severity.WARNING, pod.created, why)

    @property
    def findings(self) -> list[Finding]:
        others = [] if self._wanted or self._settings.selector else self._others
        return [*super().findings, *others]

    @property
    def misses_targets(self) -> bool:
        return not any(self.facts.listed.get(resource) for resource in self._resources)

    @property
    def unseen(self) -> list[Unreadable]:
        problems = self.loaded.problems
        more = [f"{count(len(problems) - _MOST_NAMED, 'more file')} could not be read"]
        unread = [*problems[:_MOST_NAMED], *more * (len(problems) > _MOST_NAMED), *self._uncollected()]
        return list(map(Unreadable, unread))

    def _uncollected(self) -> Iterator[str]:
        if self.misses_targets:
            yield "The capture has no LLMInferenceService, and no model of another kind"
        homes = {case.target.subject.namespace for case in self.cases}
        by_place: dict[str, list[str]] = {}
        for resource in (DEPLOYMENTS, PODS, CORE_EVENTS, HTTP_ROUTES):
            if lacking := sorted(home for home in homes if not self._capture.has_collected(resource, home)):
                by_place.setdefault(some(lacking), []).append(resource.plural)
        yield from (
            f"The capture has no {', '.join(kinds)} from {place}" for place, kinds in by_place.items()
        )
        if hidden := [case.target.subject.path for case in self.cases if self._lacks_successors(case)]:
            yield f"The capture does not show whether {some(sorted(hidden))} was migrated"
        logs = self.loaded.logs.processes.values()
        platform = {
            "gateways": self.facts.listed.get(GATEWAYS),
            "controllers": self.facts.controllers,
            "logs of controllers": any(p.reconciles or p.workers or p.origin.pod for p in logs),
            "list of CRDs": self._capture.served is not None,
        }
        if lacking := [what for what, seen in platform.items() if not seen]:
            yield f"The capture has no {', no '.join(lacking)}"


def believed_controllers(capture: Capture, settings: Settings) -> Collection[Subject]:
    """By the objects alone, since this decides whose logs are read."""
    everywhere = settings.model_copy(update={"namespaces": []})
    scan = CaptureScan(Loaded(capture, LogReader(capture.time), "", []), everywhere)
    asyncio.run(scan.read())
    return scan.facts.controllers


def _proof_of_outage(case: Case) -> Attempt | None:
    if case.plan and case.plan.no_ready_replica:
        return _NO_REPLICA
    # Its route may only have been left out of the capture, unless its controller agrees.
    is_sure = case.plan and (case.plan.dead_end or (case.plan.no_route and case.target.ready is False))
    return UNROUTED if is_sure else None
