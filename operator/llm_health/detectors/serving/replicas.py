"""Replicas that fail beside others that work."""

from collections import Counter
from typing import NamedTuple

from llm_health.detectors.causes.commands import pod_logs
from llm_health.detectors.serving.failures import is_flaky
from llm_health.detectors.serving.probed import Probed, Said
from llm_health.model.findings import Explanation, Layer, Reason
from llm_health.model.probing import WORKING, ReplicaCheck, ReplicaState, pods_of
from llm_health.settings import Probe
from llm_health.state.case import Case
from llm_health.text import some


class Split(NamedTuple):
    failing: list[ReplicaCheck]
    working: list[ReplicaCheck]
    since: float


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


def at_fault(probed: Probed) -> Split | None:
    """The same whether or not the picker happens to send our probes to the pod that fails."""
    route, losses = probed.route, probed.route.losses
    if not probes_replicas(probed.case, probed.context.settings.probe):
        return None
    if is_flaky(probed):
        return _by_shares(probed, losses.since) if losses.since else None
    if not route.some_fail.open:
        return _confirmed(probed.case)
    if probed.failure.why.layer is not Layer.ENGINE:
        return None
    split = Split(probed.diagnosis.failing, probed.diagnosis.working, route.some_fail.since)
    return _confirmed(probed.case) or (split if all(split) else None)


def _confirmed(case: Case) -> Split | None:
    if not (failing := case.record.failing_replicas):
        return None
    others = (each.latest for _, each in sorted(case.record.replicas.items()) if each not in failing)
    working = [check for check in others if check.state in WORKING]
    since = min(each.failing.since for each in failing)
    return Split([each.last_failure or each.latest for each in failing], working, since)


def _by_shares(probed: Probed, since: float) -> Split | None:
    if not (diagnosis := probed.route.losses.diagnosis):
        return _confirmed(probed.case)
    said = probed.case.verdict.route_finding
    # It takes many requests to clear the other pods, and until then what we said stands.
    stands = said and said.reason is Reason.REPLICA_FAILING and diagnosis.that_are(ReplicaState.UNKNOWN)
    only_some = diagnosis.has_way_around or (stands and diagnosis.failing)
    return Split(diagnosis.failing, diagnosis.working, since) if only_some else None


def replica_failure(probed: Probed) -> Said:
    split = at_fault(probed)
    assert split
    failing, working, since = split
    others = f", while {some(check.name for check in working)} {'works' if len(working) == 1 else 'work'}"
    brief = f"Asked directly, {some(check.name for check in failing)} {failing[0].detail}"
    cause, step = "Requests that are sent there fail", pod_logs(probed.case.target, failing[0].pod)
    why = Explanation(Layer.ENGINE, brief + others * bool(working), cause, step, brief, pods=pods_of(failing))
    return Said(Reason.REPLICA_FAILING, since, why)
