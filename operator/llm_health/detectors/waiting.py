"""Whether it is worth waiting for a target to serve."""

from contextlib import suppress
from enum import Enum, auto

from llm_health.detectors.causes.needs import unmet_needs
from llm_health.detectors.causes.pods import pod_cause
from llm_health.detectors.context import Context
from llm_health.kinds import KINDS
from llm_health.model.evidence import NotYet
from llm_health.model.findings import Layer, Reason, Reconcile, Serving
from llm_health.model.objects import WatchFailure
from llm_health.state.case import Case

# A pod that is merely loading ends these by itself.
_MAY_PASS = (Reason.STARTUP_STALLED, Reason.NOT_READY, Reason.ROLLOUT_STALLED, Reason.RECONCILE_FLAPPING)
_PASSING_DOUBTS = (Reason.PROBE_THROTTLED, Reason.PROBE_IMPAIRED)


class WaitResult(Enum):
    SERVES = auto()
    PENDING = auto()
    HOPELESS = auto()
    # Nothing is wrong, and no later probe could prove more.
    UNVERIFIABLE = auto()


def wait_result(case: Case, context: Context) -> WaitResult:
    verdict, route = case.verdict, case.record.route
    current = _is_rolled_out(case, context) and not is_outdated(case)
    if verdict.passes and current:
        return WaitResult.SERVES
    if _is_blocked(case, context):
        return WaitResult.HOPELESS
    if verdict.reconcile is Reconcile.PROGRESSING or case.starting or not current:
        return WaitResult.PENDING
    if case.plan is None or (context.cut_off and verdict.serving is Serving.UNKNOWN):
        return WaitResult.UNVERIFIABLE
    if verdict.serving is not Serving.UNKNOWN:
        # A gateway takes a while to catch up with a service that has turned Ready, but not this long.
        finding, settled = verdict.route_finding, case.target.ready is not False
        lasted = (
            finding and context.now - max(finding.since, case.history.workloads_changed) >= context.patience
        )
        loading = finding and finding.layer is Layer.WORKLOAD
        return WaitResult.HOPELESS if settled and lasted and not loading else WaitResult.PENDING
    attempts = route.last.attempts if route.last else ()
    passing = any(attempt.failed or attempt.reason in _PASSING_DOUBTS for attempt in attempts)
    return WaitResult.PENDING if passing or route.confirming else WaitResult.UNVERIFIABLE


def is_outdated(case: Case) -> bool:
    """Its spec or its pods have changed since its last probe."""
    last, history = case.record.route.last, case.history
    return last is not None and last.at < max(history.spec_changed, history.workloads_changed)


def hides_its_rollout(case: Case, context: Context) -> bool:
    """An old revision may answer, and we cannot list the workloads that would show it."""
    return case.target.generation > 1 and bool(_unwatched_workloads(case, context))


def _unwatched_workloads(case: Case, context: Context) -> list[WatchFailure]:
    facts = context.facts
    rules = KINDS[case.target.resource].pods
    if not rules or facts.workloads.of(case.target.subject):
        return []
    return [facts.unwatched[kind] for kind in rules.workloads if kind in facts.unwatched]


def _is_rolled_out(case: Case, context: Context) -> bool:
    """Until then, an answer may be the old revision's."""
    target = case.target
    if target.expects_status and case.plan and (target.observed_generation or 0) < target.generation:
        return False
    # Its workloads show a new spec only once the controller has got to it.
    if not target.tracks_generation and context.now - case.history.spec_changed < context.patience / 4:
        return False
    if any(not failure.forbidden for failure in _unwatched_workloads(case, context)):
        return False
    workloads = target.in_use(context.facts.workloads.of(target.subject))
    return not target.new_revisions and all(workload.rolled_out for workload in workloads)


def _is_blocked(case: Case, context: Context) -> bool:
    stuck = case.verdict.reconcile_finding
    if unmet_needs(case.target, context) and case.target.ready is not True:
        return True
    # What is wrong may be left from the spec before.
    if context.now - case.history.spec_changed < context.patience:
        return False
    if stuck and stuck.reason in _MAY_PASS:
        with suppress(NotYet):
            return pod_cause(case.target, context).hopeless
        return False
    return stuck is not None
