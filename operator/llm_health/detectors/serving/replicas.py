"""Replicas that fail beside others that work."""

from collections import Counter
from collections.abc import Sequence

from llm_health.detectors.causes.commands import pod_logs
from llm_health.detectors.context import Context
from llm_health.detectors.serving.layer import Location
from llm_health.detectors.serving.words import State, route_finding
from llm_health.model.findings import Layer, Reason, Serving, Severity
from llm_health.model.probing import Plan, ReplicaCheck, ReplicaState
from llm_health.settings import Probe
from llm_health.state.case import Case
from llm_health.state.replica_record import WORKING
from llm_health.text import some


def probes_replicas(case: Case, settings: Probe) -> bool:
    plan, record = case.plan, case.record
    if not (plan and settings.replicas) or (plan.may_sleep and not case.target.options.task):
        return False
    # After a scale-down we go on until we have seen the failing pod go.
    return plan.replicas > 1 or (len(record.pods) > 1 and bool(record.failing_replicas))


def count_replicas(case: Case) -> Counter[ReplicaState]:
    """A failure counts once it is confirmed."""
    states: Counter[ReplicaState] = Counter()
    for pod in case.record.pods:
        checks = case.record.replicas.get(pod.name)
        if checks and checks.failing.open:
            states[ReplicaState.FAILING] += 1
        elif pod.ready:
            settled = checks and checks.latest.state is not ReplicaState.FAILING
            states[checks.latest.state if checks and settled else ReplicaState.UNKNOWN] += 1
    return states


def failing_replicas(case: Case, plan: Plan, context: Context) -> State | None:
    record = case.record
    if not (failing := record.failing_replicas) or not probes_replicas(case, context.settings.probe):
        return None
    others = (checks for _, checks in sorted(record.replicas.items()) if checks not in failing)
    working = [checks.latest for checks in others if checks.latest.state in WORKING]
    since = min(checks.failing.since for checks in failing)
    return replica_state(case, [checks.last_failure or checks.latest for checks in failing], working, since)


def replica_state(
    case: Case, failing: Sequence[ReplicaCheck], working: Sequence[ReplicaCheck], since: float
) -> State:
    others = f", while {some(check.name for check in working)} {'works' if len(working) == 1 else 'work'}"
    symptom = f"Asked directly, {some(check.name for check in failing)} {failing[0].detail}"
    at = Location(
        Layer.ENGINE, "Requests that are sent there fail", pod_logs(case.target, failing[0].pod), symptom
    )
    symptom += others if working else ""
    return State(
        Serving.DEGRADED, route_finding(case, Reason.REPLICA_FAILING, Severity.WARNING, since, symptom, at)
    )
