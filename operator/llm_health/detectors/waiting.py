"""Whether it is worth waiting for a target to serve."""

from contextlib import suppress
from enum import Enum, auto

from llm_health.detectors.case import Case
from llm_health.detectors.context import Context
from llm_health.detectors.needs import unmet_needs
from llm_health.detectors.pods import pod_cause
from llm_health.model.evidence import NotYet
from llm_health.model.findings import Layer, Reason, Reconcile, Serving

# A pod that is merely loading ends these by itself.
_MAY_PASS = (Reason.NOT_READY, Reason.ROLLOUT_STALLED, Reason.RECONCILE_FLAPPING)
_PASSING_DOUBTS = (Reason.PROBE_THROTTLED, Reason.PROBE_IMPAIRED)


class WaitResult(Enum):
    SERVES = auto()
    PENDING = auto()
    HOPELESS = auto()
    # Nothing is wrong, and no later probe could prove more.
    UNVERIFIABLE = auto()


def wait_result(case: Case, context: Context) -> WaitResult:
    verdict, route = case.verdict, case.record.route
    if verdict.serving is Serving.OK:
        return WaitResult.SERVES
    if _is_blocked(case, context):
        return WaitResult.HOPELESS
    if verdict.reconcile is Reconcile.PROGRESSING or case.starting:
        return WaitResult.PENDING
    if case.plan is None:
        return WaitResult.UNVERIFIABLE
    if verdict.serving is not Serving.UNKNOWN:
        # A gateway takes a while to catch up with a service that has turned Ready, but not this long.
        finding, settled = verdict.route_finding, case.target.ready is not False
        lasted = finding and context.now - finding.since >= context.patience
        loading = finding and finding.layer is Layer.WORKLOAD
        return WaitResult.HOPELESS if settled and lasted and not loading else WaitResult.PENDING
    attempts = route.last.attempts if route.last else ()
    passing = any(attempt.failed or attempt.reason in _PASSING_DOUBTS for attempt in attempts)
    return WaitResult.PENDING if passing or route.confirming else WaitResult.UNVERIFIABLE


def _is_blocked(case: Case, context: Context) -> bool:
    stuck = case.verdict.reconcile_finding
    if unmet_needs(case.target, context) and case.target.ready is not True:
        return True
    if stuck and stuck.reason in _MAY_PASS:
        with suppress(NotYet):
            return pod_cause(case.target, context).hopeless
        return False
    return stuck is not None
