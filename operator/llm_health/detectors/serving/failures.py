"""Routes that lose requests: all of them, some endpoints', some at random, or those that find no room."""

from urllib.parse import urlsplit

from llm_health.detectors.causes.commands import next_step
from llm_health.detectors.context import Context
from llm_health.detectors.serving.probed import Probed, Said
from llm_health.detectors.serving.words import request_line
from llm_health.model.findings import Explanation, Layer, Reason, Severity
from llm_health.model.probing import Diagnosis, EndpointClass, ReplicaCheck, ReplicaState, roles
from llm_health.model.steps import Step
from llm_health.state.case import Case
from llm_health.text import sentences

_KEEPS_GOING_DOWN = "It keeps going down and coming back"
_REMEMBERED = "It was losing requests when llm-health last restarted"
_BUSY = "The engine is busy, not hung"
_OUR_NETWORK = Explanation(
    cause="Only the Gateway's public address fails, so this may be llm-health's own DNS or egress",
    step=Step("Try that address from outside the cluster"),
)


def is_saturated(probed: Probed) -> bool:
    route, failure = probed.route, probed.route.open_failure
    if not ((failure.timed_out or failure.shed) if failure else route.latency.slow.open):
        return False
    diagnosis, busy = probed.diagnosis, _busy(probed)
    # Some of so many requests would have reached a pod that answers at once.
    has_room = roles(busy) <= roles(diagnosis.that_are(ReplicaState.OK))
    held_back = failure and not failure.shed and has_room and route.beyond_bad_luck
    return bool(busy) and not (diagnosis.failing or diagnosis.listing_is_broken or held_back)


def _busy(probed: Probed) -> list[ReplicaCheck]:
    busy, failure = probed.diagnosis.that_are(ReplicaState.BUSY), probed.route.open_failure
    # An engine whose queue is full at times may have room for the request that we send it.
    return busy or probed.diagnosis.working * bool(failure and failure.shed and failure.layer is Layer.ENGINE)


def saturation(probed: Probed) -> Said:
    route, failure, busy = probed.route, probed.route.open_failure, _busy(probed)[0]
    symptom, since = "Probes are slow", route.latency.slow.since
    if failure:
        symptom, since = (
            "Probes are turned away" if failure.shed else "Probes time out",
            route.some_fail.since,
        )
    step = Step("Add replicas, or limit the load")
    why = Explanation(Layer.ENGINE, symptom, f"{_BUSY}: {busy.name} {busy.detail}", step, _BUSY)
    return Said(Reason.ENGINE_SATURATED, since, why)


def is_down(probed: Probed) -> bool:
    """Every endpoint fails, and one bad replica does not explain that."""
    if not probed.route.all_fail.open:
        return False
    # Requests to a busy pod time out as well.
    may_be_chance = probed.diagnosis.that_are(ReplicaState.BUSY) or not probed.route.beyond_bad_luck
    return not (may_be_chance and only_some_pods_fail(probed))


def only_some_pods_fail(probed: Probed) -> bool:
    return probed.diagnosis.has_way_around and probed.failure.why.layer is Layer.ENGINE


def outage(probed: Probed) -> Said:
    reason, since, why, _ = probed.failure
    if only_some_pods_fail(probed):
        other = "endpoint picker" if probed.plan.has_picker else "gateway"
        why = why._replace(
            cause=sentences(why.cause, f"The {other} is at fault too: no request gets to those")
        )
    claim = ", though its status says Ready" * bool(probed.case.target.ready)
    severity = Severity.WARNING if never_served(probed.case, probed.context) else Severity.CRITICAL
    return Said(reason, since, why._replace(symptom=why.symptom + claim), severity)


def is_flaky(probed: Probed) -> bool:
    """A first finding waits for its layer."""
    route, interval = probed.route, probed.context.settings.probe.interval
    return route.flaky and bool(
        probed.case.verdict.route_finding or not route.losses.awaits_diagnosis(interval)
    )


def flakiness(probed: Probed) -> Said:
    losses, recurrence = probed.route.losses, probed.route.recurrence
    symptom, why = _KEEPS_GOING_DOWN, Explanation(step=next_step(Layer.UNKNOWN, probed.case.target))
    if losses.since:
        failed, sent = losses.share
        symptom = f"{failed:.0f} of the last {sent:.0f} requests failed" if failed else _REMEMBERED
    if failure := (losses.since and losses.usual_failure) or probed.route.outage_failure:
        # A pod that works at another moment than the route proves nothing, but one that fails does.
        why = probed.explain(failure, losses.diagnosis or Diagnosis(tuple(probed.diagnosis.failing))).why
        symptom += f". For example, {why.symptom}"
    since = losses.since or min((began for began, _ in recurrence.outages), default=probed.context.now)
    brief = sentences(_KEEPS_GOING_DOWN * recurrence.open, why.brief)
    return Said(Reason.ROUTE_FLAKY, since, why._replace(symptom=symptom, brief=brief))


def partial_failure(probed: Probed) -> Said:
    reason, since, why, _ = probed.failure
    round_, symptom = probed.route.last_failing, why.symptom
    assert round_
    failure = round_.failures[0]
    for works in round_.successes[:1]:
        is_adapter = failure.is_by(EndpointClass.ADAPTER) and not works.is_by(EndpointClass.ADAPTER)
        other = "the base model" if is_adapter and failure.url == works.url else request_line(works)
        symptom += f", while {other} works"
        # The Gateway itself is well if it passes another endpoint on the same host.
        if why.layer is Layer.GATEWAY and urlsplit(failure.url)[:2] == urlsplit(works.url)[:2]:
            why = why._replace(step=next_step(Layer.GATEWAY, probed.case.target))
    if round_.only_public_is_silent and why.layer is not Layer.ENGINE:
        why = _OUR_NETWORK
    return Said(reason, since, why._replace(symptom=symptom))


def never_served(case: Case, context: Context) -> bool:
    """Only on proof, since to take an outage for a bad start would lose a page."""
    target, history = case.target, case.history
    workloads = context.facts.workloads.of(target.subject)
    if history.served or target.ready or history.fell(target, workloads, context.startup(target)):
        return False
    # With no status, only to have watched it from its start shows that it never had a route.
    unrouted = (target.expects_status or history.seen_starting) and bool(case.plan and case.plan.no_route)
    return unrouted or target.never_built or any(workload.never_available for workload in workloads)
