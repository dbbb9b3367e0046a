"""Whether a target serves, from the record of its probes."""

from dataclasses import replace
from urllib.parse import urlsplit

from llm_health.detectors.context import Context
from llm_health.detectors.serving.inconclusive import doubted, unsupported
from llm_health.detectors.serving.layer import Location, locate, next_step
from llm_health.detectors.serving.replicas import failing_replicas, probes_replicas, replica_state
from llm_health.detectors.serving.slowness import slow
from llm_health.detectors.serving.words import NO_ROUTE, State, request_line, route_finding
from llm_health.model.findings import Layer, Reason, Serving, Severity
from llm_health.model.probing import Attempt, Diagnosis, EndpointClass, Plan, ReplicaState, Round
from llm_health.model.steps import Step
from llm_health.state.case import Case
from llm_health.state.replica_record import WORKING
from llm_health.state.route_record import failures, successes
from llm_health.text import sentences

# What a gateway answers when no route matches, or the route's backend does not resolve.
_NO_ROUTE_STATUSES = (404, 500)
# In intervals. An outage that lasts longer is no longer one of those that come and go.
_SHORT_OUTAGE = 5
_KEEPS_GOING_DOWN = "It keeps going down and coming back"
_OUR_NETWORK = Location(
    Layer.UNKNOWN,
    "Only the Gateway's public address fails, so this may be llm-health's own DNS or egress",
    Step("Try that address from outside the cluster"),
)


def judge_serving(case: Case, context: Context) -> State:
    if case.history.asleep:
        return State(Serving.STOPPED if case.history.stopped else Serving.IDLE)
    if case.starting:
        return State(Serving.UNKNOWN if context.awaits_earlier_events else Serving.STARTING)
    if case.plan is None:
        return State(Serving.UNKNOWN)
    if case.record.asleep:
        return State(Serving.IDLE)
    if context.cut_off and not _has_known_cause(case, case.plan, context):
        return State(Serving.UNKNOWN)
    for rule in _RULES:
        if state := rule(case, case.plan, context):
            return _with_losses(state, case, context)
    return State(Serving.OK if case.record.route.proven else Serving.UNKNOWN)


def _with_losses(state: State, case: Case, context: Context) -> State:
    """Whatever the cause, a model that loses many requests pages."""
    route, finding = case.record.route, state.finding
    if not finding or finding.severity is Severity.INFO:
        return state
    failing = route.losses.many or route.recurrence.open
    if state.serving is Serving.DOWN:
        failing &= context.now - route.all_fail.since < _SHORT_OUTAGE * context.settings.probe.interval
    else:
        failing |= route.lost.open and route.some_fail.open
    return State(state.serving, replace(finding, failing=failing and not never_served(case, context)))


def _has_known_cause(case: Case, plan: Plan, context: Context) -> bool:
    """Whether the cluster's own objects show why it might not serve."""
    gateways = (context.facts.gateways.get(each.gateway) for each in plan.endpoints if each.gateway)
    broken = any(gateway and gateway.broken for gateway in gateways)
    return bool(broken or plan.no_route or plan.no_ready_replica or case.target.ready is False)


def bare_state(case: Case) -> State:
    """What the probes alone prove, for when `judge_serving` raises."""
    route, known = case.record.route, case.verdict.route_finding
    if not (route.all_fail.open and route.last_failing):
        return State(Serving.UNKNOWN)
    if known and case.verdict.serving is Serving.DOWN:
        return State(Serving.DOWN, known)
    failure = failures(route.last_failing)[0]
    reason, symptom = failure.reason or Reason.ROUTE_ERROR, f"{request_line(failure)} {failure.detail}"
    at = Location(Layer.UNKNOWN)
    return State(
        Serving.DOWN, route_finding(case, reason, Severity.CRITICAL, route.some_fail.since, symptom, at)
    )


def _saturated(case: Case, plan: Plan, context: Context) -> State | None:
    route = case.record.route
    failing = route.open_failure
    failure = failures(failing)[0] if failing else None
    if not ((failure.timed_out or failure.shed) if failure else route.slow.open):
        return None
    diagnosis = case.record.diagnosis
    busy = diagnosis.that_are(ReplicaState.BUSY)
    # An engine whose queue is full at times may have room for the request that we send it.
    if failure and failure.shed and failure.layer is Layer.ENGINE:
        busy = busy or diagnosis.that_are(ReplicaState.OK)
    if not busy or diagnosis.that_are(ReplicaState.FAILING) or diagnosis.listing_is_broken:
        return None
    # Some of so many requests would have reached a pod that answers at once.
    has_room = {each.is_prefill for each in busy} <= {
        c.is_prefill for c in diagnosis.that_are(ReplicaState.OK)
    }
    if failure and not failure.shed and has_room and route.beyond_bad_luck:
        return None
    cause = f"The engine is busy, not hung: {busy[0].name} {busy[0].detail}"
    at = Location(
        Layer.ENGINE, cause, Step("Add replicas, or limit the load"), "The engine is busy, not hung"
    )
    symptom = (
        "Probes are slow" if not failure else "Probes are turned away" if failure.shed else "Probes time out"
    )
    since = route.some_fail.since if failure else route.slow.since
    return State(
        Serving.DEGRADED, route_finding(case, Reason.ENGINE_SATURATED, Severity.WARNING, since, symptom, at)
    )


def _unsettled(case: Case, plan: Plan, context: Context) -> State | None:
    """What we said stands while the next rounds will tell more, since one finding is better than two."""
    route, known = case.record.route, case.verdict
    if not (round_ := route.open_failure):
        return None
    if route.all_fail.confirming and not route.flaky:
        return State(known.serving, known.route_finding)
    # A pod that has become ready since the last failure cannot be what caused it.
    outdated = case.history.workloads_changed > round_.at and not plan.no_ready_replica
    if outdated and known.route_finding and route.all_fail.open == (known.serving is Serving.DOWN):
        return State(known.serving, known.route_finding)
    return None


def _down(case: Case, plan: Plan, context: Context) -> State | None:
    route, diagnosis = case.record.route, case.record.diagnosis
    if not (route.all_fail.open and route.last_failing):
        return None
    reason, symptom, at = _explain(case, plan, route.last_failing, diagnosis, context)
    if at.layer is Layer.ENGINE and _each_role_works(diagnosis):
        # Requests to a busy pod time out as well.
        if diagnosis.that_are(ReplicaState.BUSY) or not route.beyond_bad_luck:
            return None
        other = "endpoint picker" if plan.has_picker else "gateway"
        at = at._replace(cause=sentences(at.cause, f"The {other} is at fault too: no request gets to those"))
    claim = ", though its status says Ready" if case.target.ready else ""
    severity = Severity.WARNING if never_served(case, context) else Severity.CRITICAL
    return State(
        Serving.DOWN, route_finding(case, reason, severity, route.some_fail.since, symptom + claim, at)
    )


def _flaky(case: Case, plan: Plan, context: Context) -> State | None:
    route, losses = case.record.route, case.record.route.losses
    may_wait = not case.verdict.route_finding
    if not route.flaky or (may_wait and losses.awaits_diagnosis(context.settings.probe.interval)):
        return None
    if losses.since and (of_some_pods := _of_some_pods(case, plan, context, losses.since)):
        return of_some_pods
    symptom, at = _KEEPS_GOING_DOWN, Location(Layer.UNKNOWN, "", next_step(Layer.UNKNOWN, case.target))
    # We may only remember outages from before our start.
    if route.last_failing:
        # A pod that works at another moment than the route proves nothing, but one that fails does.
        diagnosis = losses.diagnosis or Diagnosis(tuple(case.record.diagnosis.that_are(ReplicaState.FAILING)))
        _, latest, at = _explain(case, plan, route.last_failing, diagnosis, context)
        if losses.since:
            symptom = f"{losses.share.failed:.0f} of the last {losses.share.sent:.0f} requests failed"
        symptom += f". In the latest failure, {latest}"
    at = at._replace(brief=sentences(_KEEPS_GOING_DOWN * route.recurrence.open, at.brief))
    since = losses.since or (route.recurrence.outages[0][0] if route.recurrence.outages else context.now)
    serving = Serving.DEGRADED if route.ever_generated else Serving.UNKNOWN
    return State(serving, route_finding(case, Reason.ROUTE_FLAKY, Severity.WARNING, since, symptom, at))


def _of_some_pods(case: Case, plan: Plan, context: Context, since: float) -> State | None:
    """The requests that it loses are those that meet a failing pod, beside others that work."""
    if not (diagnosis := case.record.route.losses.diagnosis):
        return failing_replicas(case, plan, context)
    said = case.verdict.route_finding
    # It takes many requests to clear the other pods, and until then what we said stands.
    stands = said and said.reason is Reason.REPLICA_FAILING and diagnosis.that_are(ReplicaState.UNKNOWN)
    only_some = _each_role_works(diagnosis) or (stands and diagnosis.that_are(ReplicaState.FAILING))
    if not (only_some and probes_replicas(case, context.settings.probe)):
        return None
    return replica_state(case, diagnosis.that_are(ReplicaState.FAILING), diagnosis.that_are(*WORKING), since)


def _partly_broken(case: Case, plan: Plan, context: Context) -> State | None:
    route, diagnosis = case.record.route, case.record.diagnosis
    if not (route.some_fail.open and (round_ := route.last_failing)):
        return None
    reason, symptom, at = _explain(case, plan, round_, diagnosis, context)
    failure, since = failures(round_)[0], route.some_fail.since
    # The same finding whether or not the picker happens to send our probes to that pod.
    if at.layer is Layer.ENGINE and probes_replicas(case, context.settings.probe):
        failing, others = diagnosis.that_are(ReplicaState.FAILING), diagnosis.that_are(*WORKING)
        if confirmed := failing_replicas(case, plan, context):
            return confirmed
        if failing and others:
            return replica_state(case, failing, others, since)
    if working := successes(round_):
        other = "the base model" if _only_the_adapter(failure, working[0]) else request_line(working[0])
        symptom += f", while {other} works"
        # The Gateway itself is well if it passes another endpoint on the same host.
        if at.layer is Layer.GATEWAY and urlsplit(failure.url)[:2] == urlsplit(working[0].url)[:2]:
            at = at._replace(next_step=next_step(Layer.GATEWAY, case.target))
    if round_.only_public_is_silent and at.layer is not Layer.ENGINE:
        at = _OUR_NETWORK
    serves = route.proven or (at.layer is Layer.ENGINE and _each_role_works(diagnosis))
    finding = route_finding(case, reason, Severity.WARNING, since, symptom, at)
    return State(Serving.DEGRADED if serves else Serving.UNKNOWN, finding)


# The first that holds gives the state.
_RULES = (_saturated, _unsettled, _down, _flaky, _partly_broken, failing_replicas, doubted, slow, unsupported)


def _explain(
    case: Case, plan: Plan, round_: Round, diagnosis: Diagnosis, context: Context
) -> tuple[Reason, str, Location]:
    """The reason, the symptom and the place of a round's failure."""
    failure = failures(round_)[0]
    symptom = f"{request_line(failure)} {failure.detail}"
    if _is_unrouted(failure, diagnosis, plan):
        step, brief = next_step(Layer.GATEWAY, case.target), NO_ROUTE * bool(failure.url)
        return Reason.ROUTE_MISSING, symptom, Location(Layer.GATEWAY, plan.no_route, step, brief)
    at, said = locate(failure, diagnosis, case.target, plan, context), case.verdict.route_finding
    # A diagnosis that tells nothing takes nothing back.
    if at.layer is Layer.UNKNOWN and not diagnosis.that_are(*WORKING) and said and case.located:
        at = case.located if said.layer is case.located.layer or case.record.route.recurrence.open else at
    case.located = None if at.layer is Layer.UNKNOWN else at
    return failure.reason or Reason.ROUTE_ERROR, symptom, at


def _is_unrouted(failure: Attempt, diagnosis: Diagnosis, plan: Plan) -> bool:
    if not plan.no_route or not failure.url:
        return bool(plan.no_route)
    # /v1/models bypasses the pool, so it still answers when the pool is the backend that is missing.
    routed = diagnosis.listing is not None and diagnosis.listing.passed and not plan.has_picker
    engines_own = any(engine.attempt.status == failure.status for engine in diagnosis.replicas)
    return failure.status in _NO_ROUTE_STATUSES and not (routed or engines_own)


def never_served(case: Case, context: Context) -> bool:
    """Only on proof, since to take an outage for a bad start would lose a page."""
    target, history = case.target, case.history
    workloads = context.facts.workloads.of(target.subject)
    if history.served or target.ready or history.fell(target, workloads, context.startup(target)):
        return False
    unrouted = target.expects_status and case.plan is not None and bool(case.plan.no_route)
    return unrouted or target.never_built or any(workload.never_available for workload in workloads)


def _only_the_adapter(failure: Attempt, success: Attempt) -> bool:
    return (
        failure.url == success.url
        and failure.is_by(EndpointClass.ADAPTER)
        and not success.is_by(EndpointClass.ADAPTER)
    )


def _each_role_works(diagnosis: Diagnosis) -> bool:
    """Some pods fail, and a request could pass a working pod of each role."""
    broken = {check.is_prefill for check in diagnosis.that_are(ReplicaState.FAILING, ReplicaState.ASLEEP)}
    return bool(broken) and broken <= {check.is_prefill for check in diagnosis.that_are(*WORKING)}
