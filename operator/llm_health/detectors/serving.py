"""Whether a target serves, from the record of its probes."""

from dataclasses import replace
from urllib.parse import urlsplit

from llm_health.detectors.case import Case
from llm_health.detectors.checks import WORKING
from llm_health.detectors.context import Context
from llm_health.detectors.doubts import doubted, unsupported
from llm_health.detectors.layers import Location, locate, next_step, unknown_layer_if_intermittent
from llm_health.detectors.replicas import failing_replicas, probes_replicas, replica_state
from llm_health.detectors.route_record import RouteRecord, failures, successes
from llm_health.detectors.slowness import slow
from llm_health.detectors.states import NO_ROUTE, State, request_line, route_finding
from llm_health.model.findings import Layer, Reason, Serving, Severity
from llm_health.model.probing import Attempt, Diagnosis, EndpointClass, Plan, ReplicaState, Round
from llm_health.model.steps import Step
from llm_health.text import sentences

# What a gateway answers when no route matches, or the route's backend does not resolve.
_NO_ROUTE_STATUSES = (404, 500)
# So many failures in a row are not the bad luck of meeting one hung replica among working ones.
_BEYOND_BAD_LUCK = "x" * 10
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
    for rule in (_saturated, _failing, _still_recurring, failing_replicas, doubted, slow, unsupported):
        if state := rule(case, case.plan, context):
            return state
    return State(Serving.OK if case.record.route.proven else Serving.UNKNOWN)


def _has_known_cause(case: Case, plan: Plan, context: Context) -> bool:
    """Whether the cluster's own objects show why it might not serve."""
    gateways = (context.facts.gateways.get(each.gateway) for each in plan.endpoints if each.gateway)
    broken = any(gateway and gateway.broken for gateway in gateways)
    return bool(broken or plan.no_route or plan.no_ready_replica or case.target.ready is False)


def bare_state(case: Case) -> State:
    """What the probes alone prove, for when `judge_serving` raises."""
    route, known = case.record.route, case.verdict.route_finding
    if not (route.dead.open and route.last_failing):
        return State(Serving.UNKNOWN)
    if known and case.verdict.serving is Serving.DOWN:
        return State(Serving.DOWN, known)
    failure = failures(route.last_failing)[0]
    reason, symptom = failure.reason or Reason.ROUTE_ERROR, f"{request_line(failure)} {failure.detail}"
    at = Location(Layer.UNKNOWN)
    return State(
        Serving.DOWN, route_finding(case, reason, Severity.CRITICAL, route.broken.since, symptom, at)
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
    if failure and not failure.shed and diagnosis.that_are(ReplicaState.OK) and _is_beyond_bad_luck(route):
        return None
    cause = f"The engine is busy, not hung: {busy[0].name} {busy[0].detail}"
    at = Location(
        Layer.ENGINE, cause, Step("Add replicas, or limit the load"), "The engine is busy, not hung"
    )
    symptom = (
        "Probes are slow" if not failure else "Probes are turned away" if failure.shed else "Probes time out"
    )
    since = route.broken.since if failure else route.slow.since
    return State(
        Serving.DEGRADED, route_finding(case, Reason.ENGINE_SATURATED, Severity.WARNING, since, symptom, at)
    )


def _failing(case: Case, plan: Plan, context: Context) -> State | None:
    route, round_, known = case.record.route, case.record.route.open_failure, case.verdict
    if not round_:
        return None
    # The next round will tell degraded from down, and one finding is better than two.
    if route.dead.confirming:
        return State(known.serving, known.route_finding)
    state = _explain(case, plan, round_, context)
    # A pod that has become ready since the last failure cannot be what caused it.
    outdated = case.history.workloads_changed > round_.at and not plan.no_ready_replica
    if outdated and known.route_finding and state.serving is known.serving:
        return State(known.serving, known.route_finding)
    return state


def _still_recurring(case: Case, plan: Plan, context: Context) -> State | None:
    """We remember outages from before our start, and have seen none of them ourselves."""
    route = case.record.route
    if not (route.recurring and route.proven and route.outages_ended):
        return None
    symptom = "It keeps going down and coming back"
    at = Location(Layer.UNKNOWN, "", next_step(Layer.UNKNOWN, case.target), symptom)
    finding = route_finding(case, Reason.ROUTE_FLAKY, Severity.WARNING, route.outages_ended[0], symptom, at)
    return State(Serving.DEGRADED, replace(finding, recurs=True))


def _explain(case: Case, plan: Plan, round_: Round, context: Context) -> State:
    route, diagnosis, failure = case.record.route, case.record.diagnosis, failures(round_)[0]
    reason, since = failure.reason or Reason.ROUTE_ERROR, route.broken.since
    symptom = f"{request_line(failure)} {failure.detail}"
    if _is_unrouted(failure, diagnosis, plan):
        reason = Reason.ROUTE_MISSING
        at = Location(
            Layer.GATEWAY, plan.no_route, next_step(Layer.GATEWAY, case.target), NO_ROUTE * bool(failure.url)
        )
    else:
        at = locate(failure, diagnosis, case.target, plan, context)

    some_serve = at.layer is Layer.ENGINE and _some_replicas_serve(diagnosis, route)
    if route.dead.open and not some_serve:
        claim = ", though its status says Ready" if case.target.ready else ""
        severity = Severity.WARNING if never_served(case, context) else Severity.CRITICAL
        return State(Serving.DOWN, route_finding(case, reason, severity, since, symptom + claim, at))
    return _degraded(case, plan, round_, reason, symptom, at, context)


def _degraded(
    case: Case, plan: Plan, round_: Round, reason: Reason, symptom: str, at: Location, context: Context
) -> State:
    route, diagnosis, failure = case.record.route, case.record.diagnosis, failures(round_)[0]
    since = route.broken.since
    some_serve = at.layer is Layer.ENGINE and _some_replicas_serve(diagnosis, route)
    # The same finding whether or not the picker happens to send our probes to that pod.
    failing, others = diagnosis.that_are(ReplicaState.FAILING), diagnosis.that_are(*WORKING)
    if (route.flaky_since or at.layer is Layer.ENGINE) and (
        confirmed := failing_replicas(case, plan, context)
    ):
        return confirmed
    if failing and others and at.layer is Layer.ENGINE and probes_replicas(case, context.settings.probe):
        return replica_state(case, failing, others, since)
    if route.flaky_since:
        failed = f"{route.window.count('x')} of the last {len(route.window)} probes failed"
        reason, since, symptom = Reason.ROUTE_FLAKY, route.flaky_since, f"{failed}. In the latest, {symptom}"
        at = (
            at
            if plan.no_route and not failure.url
            else unknown_layer_if_intermittent(at, failure, case.target)
        )
        if route.recurring:
            at = at._replace(brief=sentences("It keeps going down and coming back", at.brief))
    elif working := successes(round_):
        other = "the base model" if _only_the_adapter(failure, working[0]) else request_line(working[0])
        symptom += f", while {other} works"
        # The Gateway itself is well if it passes another endpoint on the same host.
        if at.layer is Layer.GATEWAY and urlsplit(failure.url)[:2] == urlsplit(working[0].url)[:2]:
            at = at._replace(next_step=next_step(Layer.GATEWAY, case.target))
    if round_.only_public_is_silent and not route.flaky_since and at.layer is not Layer.ENGINE:
        at = _OUR_NETWORK
    serving = Serving.DEGRADED if route.proven or some_serve else Serving.UNKNOWN
    finding = route_finding(case, reason, Severity.WARNING, since, symptom, at)
    return State(serving, replace(finding, recurs=route.recurring))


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


def _is_beyond_bad_luck(route: RouteRecord) -> bool:
    return route.window.endswith(_BEYOND_BAD_LUCK)


def _some_replicas_serve(diagnosis: Diagnosis, route: RouteRecord) -> bool:
    """A request needs a working pod of each role."""
    working, broken = (
        diagnosis.that_are(*WORKING),
        diagnosis.that_are(ReplicaState.FAILING, ReplicaState.ASLEEP),
    )
    covered = {check.is_prefill for check in broken} <= {check.is_prefill for check in working}
    # Requests to a busy pod time out as well.
    unlucky = diagnosis.that_are(ReplicaState.BUSY) or not _is_beyond_bad_luck(route)
    return bool(broken and covered and unlucky)
