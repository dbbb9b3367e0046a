"""Whether a target serves. The first row of the table that holds gives its state."""

from collections.abc import Callable
from dataclasses import replace

from llm_health.detectors.context import Context
from llm_health.detectors.serving import (
    corruption,
    denials,
    failures,
    inconclusive,
    replicas,
    restarts,
    slowness,
    traffic,
)
from llm_health.detectors.serving.probed import Probed, Said
from llm_health.detectors.serving.words import State, in_brief, recent_change, told
from llm_health.model.findings import Explanation, Finding, Reason, Serving, Severity
from llm_health.state.case import Case
from llm_health.text import sentences

AS_BEFORE = None


def _is_out_of_our_reach(probed: Probed) -> bool:
    """`check` can connect to nothing, and none of the cluster's objects shows why it might not serve."""
    if not probed.context.cut_off:
        return False
    plan, gateways = probed.plan, probed.context.facts.gateways
    broken = any(gateways[each.gateway].broken for each in plan.endpoints if each.gateway in gateways)
    return not (broken or plan.no_route or plan.no_ready_replica or probed.case.target.ready is False)


def _is_unsettled(probed: Probed) -> bool:
    """The next rounds will tell more, and one finding is better than two."""
    route, known = probed.route, probed.case.verdict
    if not (route.open_failure and route.last_failing):
        return False
    # A pod that has become ready since the last failure cannot be what caused it.
    outdated = (
        probed.case.history.workloads_changed > route.last_failing.at and not probed.plan.no_ready_replica
    )
    agrees = known.route_finding is not None and route.all_fail.open == (known.serving is Serving.DOWN)
    return (route.all_fail.confirming and not route.flaky) or (outdated and agrees)


def _serves_in_part(probed: Probed) -> bool:
    return probed.route.some_fail.open and (probed.route.proven or failures.only_some_pods_fail(probed))


# When, the state, and the words for it.
TABLE: tuple[tuple[Callable[[Probed], object], Serving | None, Callable[[Probed], Said] | None], ...] = (
    (lambda it: it.case.record.asleep, Serving.IDLE, None),
    (_is_out_of_our_reach, Serving.UNKNOWN, None),
    (denials.is_denied, Serving.DOWN, denials.denial),
    (corruption.awaits_its_pods, AS_BEFORE, None),
    (corruption.none_writes_sense, Serving.DOWN, corruption.corruption),
    (failures.is_saturated, Serving.DEGRADED, failures.saturation),
    (_is_unsettled, AS_BEFORE, None),
    (failures.is_down, Serving.DOWN, failures.outage),
    (replicas.at_fault, Serving.DEGRADED, replicas.replica_failure),
    (corruption.corrupt, Serving.DEGRADED, corruption.corruption),
    (traffic.users_fail, Serving.DEGRADED, traffic.users_failures),
    (restarts.keep_coming, Serving.DEGRADED, restarts.restarting),
    (lambda it: failures.is_flaky(it) and it.route.ever_generated, Serving.DEGRADED, failures.flakiness),
    (failures.is_flaky, Serving.UNKNOWN, failures.flakiness),
    (_serves_in_part, Serving.DEGRADED, failures.partial_failure),
    (lambda it: it.route.some_fail.open, Serving.UNKNOWN, failures.partial_failure),
    (inconclusive.is_lasting, Serving.UNKNOWN, inconclusive.hindrance),
    (slowness.is_slow, Serving.DEGRADED, slowness.delay),
    (lambda it: it.route.proven, Serving.OK, None),
    (inconclusive.only_listed, Serving.UNKNOWN, inconclusive.lack_of_task),
)


def judge_serving(case: Case, context: Context) -> State:
    if case.history.asleep:
        return State(Serving.STOPPED if case.history.stopped else Serving.IDLE)
    if case.starting and not context.awaits_earlier_events:
        return State(Serving.STARTING)
    if case.starting or not case.plan:
        return State(Serving.UNKNOWN)
    probed = Probed(case, case.plan, case.record.route, context)
    serving, words = next((row[1:] for row in TABLE if row[0](probed)), (Serving.UNKNOWN, None))
    if serving is AS_BEFORE:
        serving, finding = case.verdict.serving, case.verdict.route_finding
    else:
        finding = _finding(words(probed), case) if words else None
    if finding and finding.severity is not Severity.INFO:
        finding = replace(finding, failing=_loses_many(probed, serving))
    return State(serving, finding)


def _finding(said: Said, case: Case) -> Finding:
    reason, since, why, severity = said
    brief = sentences(in_brief(case.record.route.open_failure), why.brief, recent_change(case, since))
    return Finding(case.target.subject, reason, severity, since, why._replace(brief=brief))


def _loses_many(probed: Probed, serving: Serving) -> bool:
    """Whatever the cause, such a model pages. That page goes on if it then goes down."""
    route = probed.route
    all_lost = route.lost.open and route.some_fail.open and serving is not Serving.DOWN
    users_lose = traffic.pages(probed)
    failing = route.losses.many or route.recurrence.open or all_lost or users_lose
    return failing and not failures.never_served(probed.case, probed.context)


def bare_state(case: Case) -> State:
    """What the probes alone prove, for when `judge_serving` raises."""
    route, known = case.record.route, case.verdict
    if not (route.all_fail.open and (failure := route.last_failure)):
        return State(Serving.UNKNOWN)
    reason, why = failure.reason or Reason.ROUTE_ERROR, Explanation(symptom=told(failure))
    bare = _finding(Said(reason, route.some_fail.since, why, Severity.CRITICAL), case)
    return State(Serving.DOWN, (known.serving is Serving.DOWN and known.route_finding) or bare)
