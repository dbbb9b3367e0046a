"""Whether a target serves, from the record of its probes."""

from typing import NamedTuple
from urllib.parse import urlsplit

from llm_health.detectors.case import Case
from llm_health.detectors.context import Context
from llm_health.detectors.layers import Location, locate, next_step, unknown_layer_if_intermittent
from llm_health.detectors.probe_record import ProbeRecord, failures, successes
from llm_health.model.findings import Finding, Layer, Reason, Serving, Severity
from llm_health.model.probing import Attempt, Diagnosis, EndpointClass, Plan
from llm_health.model.target import Task
from llm_health.text import printable, sentences, span

_DOUBT_LAYERS = {Reason.PROBE_UNAUTHORIZED: Layer.AUTH, Reason.PROBE_THROTTLED: Layer.UNKNOWN}
# What a gateway answers when no route matches, or the route's backend does not resolve.
_NO_ROUTE_STATUSES = (404, 500)
# So many failures in a row are not the bad luck of meeting one hung replica among working ones.
_BEYOND_BAD_LUCK = "x" * 10
# One stall of ours spoils every probe in flight, and is over before anyone could act on it.
_IMPAIRED_ROUNDS = 3
_OUR_NETWORK = Location(
    Layer.UNKNOWN,
    "Only the Gateway's public address fails, so this may be llm-health's own DNS or egress",
    "Try that address from outside the cluster",
)
_ABOUT_THE_CA = (
    "Clients that know this CA are not affected",
    "Give the CA to llm-health with the chart's extraCA, or with probe.caFile",
)


class State(NamedTuple):
    serving: Serving
    finding: Finding | None = None


def judge_serving(case: Case, context: Context) -> State:
    if case.history.asleep:
        return State(Serving.STOPPED if case.history.stopped else Serving.IDLE)
    if case.starting:
        return State(Serving.UNKNOWN if context.awaits_earlier_events else Serving.STARTING)
    if case.plan is None:
        return State(Serving.UNKNOWN)
    if case.record.calm and case.record.proven:
        return State(Serving.OK)
    for rule in (_saturated, _failing, _doubted, _slow, _unsupported):
        if state := rule(case, case.plan, context):
            return state
    return State(Serving.OK if case.record.proven else Serving.UNKNOWN)


def bare_state(case: Case) -> State:
    """What the probes alone prove, for when `judge_serving` raises."""
    record, known = case.record, case.verdict.route_finding
    if not (record.dead.open and record.last_failing):
        return State(Serving.UNKNOWN)
    if known:
        return State(case.verdict.serving, known)
    failure = failures(record.last_failing)[0]
    reason, symptom = failure.reason or Reason.ROUTE_ERROR, f"{request_line(failure)} {failure.detail}"
    at = Location(Layer.UNKNOWN)
    return State(Serving.DOWN, _finding(case, reason, Severity.CRITICAL, record.broken.since, symptom, at))


def request_line(attempt: Attempt) -> str:
    if not attempt.url:
        return "It"
    line = f"{'GET' if attempt.task is Task.MODELS else 'POST'} {attempt.url}"
    if attempt.is_by(EndpointClass.ADAPTER):
        line += f" for adapter {attempt.model}"
    if attempt.headers:
        line += " with " + ", ".join(f"{key}: {value}" for key, value in attempt.headers)
    return printable(line, 260)


def _finding(
    case: Case, reason: Reason, severity: Severity, since: float, symptom: str, at: Location
) -> Finding:
    message = sentences(symptom, at.cause, at.next_step)
    return Finding(case.target.subject, reason, severity, at.layer, message, since, symptom=symptom)


def _saturated(case: Case, plan: Plan, context: Context) -> State | None:
    record = case.record
    busy = max(record.diagnosis.engines, key=lambda engine: engine.queue, default=None)
    failing = record.last_failing if record.broken.open or record.flaky_since else None
    late = failures(failing)[0].timed_out if failing else record.slow.open
    if not (busy and busy.queue and late):
        return None
    at = Location(
        Layer.ENGINE,
        f"The engine is busy, not hung: {busy.name} is generating tokens, with {busy.queue} requests waiting",
        "Add replicas, or limit the load",
    )
    since = record.broken.since if failing else record.slow.since
    symptom = "Probes time out" if failing else "Probes are slow"
    return State(
        Serving.DEGRADED, _finding(case, Reason.ENGINE_SATURATED, Severity.WARNING, since, symptom, at)
    )


def _failing(case: Case, plan: Plan, context: Context) -> State | None:
    record, round_ = case.record, case.record.last_failing
    if not round_ or not (record.broken.open or record.flaky_since):
        return None
    # The next round will tell degraded from down, and one finding is better than two.
    if record.dead.confirming:
        return State(case.verdict.serving, case.verdict.route_finding)
    failure = failures(round_)[0]
    reason = failure.reason or Reason.ROUTE_ERROR
    symptom = f"{request_line(failure)} {failure.detail}"
    if _is_unrouted(failure, record.diagnosis, plan):
        reason = Reason.ROUTE_MISSING
        at = Location(Layer.GATEWAY, plan.no_route, next_step(Layer.GATEWAY, case.target))
    else:
        at = locate(failure, record.diagnosis, case.target, plan, context)

    some_serve = at.layer is Layer.ENGINE and _some_replicas_serve(record)
    if record.dead.open and not some_serve:
        claim = ", though its status says Ready" if case.target.ready else ""
        severity = Severity.WARNING if never_served(case, context) else Severity.CRITICAL
        return State(Serving.DOWN, _finding(case, reason, severity, record.broken.since, symptom + claim, at))
    since = record.broken.since
    if record.flaky_since:
        failed = f"{record.window.count('x')} of the last {len(record.window)} probes failed"
        reason, since, symptom = Reason.ROUTE_FLAKY, record.flaky_since, f"{failed}. In the latest, {symptom}"
        at = (
            at
            if plan.no_route and not failure.url
            else unknown_layer_if_intermittent(at, failure, case.target)
        )
    elif working := successes(round_):
        other = "the base model" if _only_the_adapter(failure, working[0]) else request_line(working[0])
        symptom += f", while {other} works"
        # The Gateway itself is well if it passes another endpoint on the same host.
        if at.layer is Layer.GATEWAY and urlsplit(failure.url)[:2] == urlsplit(working[0].url)[:2]:
            at = at._replace(next_step=next_step(Layer.GATEWAY, case.target))
    if round_.only_public_is_silent and not record.flaky_since and at.layer is not Layer.ENGINE:
        at = _OUR_NETWORK
    serving = Serving.DEGRADED if record.proven or some_serve else Serving.UNKNOWN
    return State(serving, _finding(case, reason, Severity.WARNING, since, symptom, at))


def _is_unrouted(failure: Attempt, diagnosis: Diagnosis, plan: Plan) -> bool:
    if not plan.no_route or not failure.url:
        return bool(plan.no_route)
    # /v1/models bypasses the pool, so it still answers when the pool is the backend that is missing.
    routed = diagnosis.listing is not None and diagnosis.listing.passed and not plan.has_picker
    engines_own = any(engine.attempt.status == failure.status for engine in diagnosis.engines)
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


def _some_replicas_serve(record: ProbeRecord) -> bool:
    attempts = [engine.attempt for engine in record.diagnosis.engines]
    mixed = any(attempt.generated for attempt in attempts) and any(attempt.failed for attempt in attempts)
    return mixed and not record.window.endswith(_BEYOND_BAD_LUCK)


def _doubted(case: Case, plan: Plan, context: Context) -> State | None:
    record, doubt = case.record, case.record.doubt
    if not doubt or not doubt.reason or not record.last:
        return None
    # A refusal of a token that worked is reported once it is confirmed, and then as a warning.
    if record.locked_out.confirming:
        return State(Serving.UNKNOWN)
    cause, step = "", ""
    if doubt.shut_out:
        untrusted = doubt.reason is Reason.PROBE_UNTRUSTED
        cause, step = _ABOUT_THE_CA if untrusted else _about_tokens(case, doubt, plan, context)
        if any(engine.attempt.generated for engine in record.last.engines):
            cause = sentences("The model server works. The route could not be tested", cause)
    elif doubt.reason is Reason.PROBE_THROTTLED:
        cause, step = "Probes are backing off", "Raise the rate limit for the probe's identity"
    elif doubt.reason is Reason.PROBE_IMPAIRED:
        if record.doubt_rounds < _IMPAIRED_ROUNDS:
            return State(Serving.UNKNOWN)
        cause = "This keeps happening, and says nothing of the model"
        step = "Read llm-health's log, and give it more CPU or fewer models"
    at = Location(_DOUBT_LAYERS.get(doubt.reason, Layer.MONITOR), cause, step)
    ours_to_fix = record.locked_out.open or doubt.reason is Reason.PROBE_UNTRUSTED
    severity = Severity.WARNING if ours_to_fix else Severity.INFO
    symptom = f"{request_line(doubt)} {doubt.detail}"
    return State(Serving.UNKNOWN, _finding(case, doubt.reason, severity, record.doubt_since, symptom, at))


def _about_tokens(case: Case, doubt: Attempt, plan: Plan, context: Context) -> tuple[str, str]:
    probe, namespace = context.settings.probe, case.target.subject.namespace
    if case.record.locked_out.open:
        return "The same credential worked before", "Check whether it has expired or lost its access"
    if urlsplit(doubt.url).scheme == "http" and not probe.tokens_over_http:
        return "No token is sent over plain HTTP", "Give the route TLS, or set probe.tokensOverHTTP"
    cause = "The probe's token was refused" if doubt.with_token else "The probe has no token"
    if plan.billed:
        return cause, f"Add a key for this host and namespace {namespace} to probe.credentials"
    return cause, (
        f"To grant one, create the ServiceAccount {probe.service_account} in {namespace} with a Role that may"
        f" get llminferenceservices, or add {namespace} to the chart's probeAccounts"
    )


def _slow(case: Case, plan: Plan, context: Context) -> State | None:
    record, limit = case.record, context.settings.probe.slow
    if not record.slow.open or not record.proven:
        return None
    slow_engine = any((engine.attempt.first_token or 0) > limit for engine in record.diagnosis.engines)
    layer = Layer.ENGINE if slow_engine else Layer.UNKNOWN
    cause = "The engine is as slow when asked directly" if slow_engine else ""
    at = Location(layer, cause, next_step(layer, case.target))
    symptom = f"The first token keeps taking longer than {span(limit)}"
    return State(
        Serving.DEGRADED, _finding(case, Reason.ROUTE_SLOW, Severity.WARNING, record.slow.since, symptom, at)
    )


def _unsupported(case: Case, plan: Plan, context: Context) -> State | None:
    last, known = case.record.last, case.verdict.route_finding
    listed = next((a for a in last.attempts if a.reason is Reason.PROBE_UNSUPPORTED), None) if last else None
    if not listed or case.record.proven:
        return None
    at = Location(
        Layer.MONITOR,
        "So llm-health can prove that it is down, but not that it works",
        "To accept that, annotate it with llm-health/task: models",
    )
    since = known.since if known and known.reason is Reason.PROBE_UNSUPPORTED else context.now
    symptom = f"{request_line(listed)} {listed.detail}"
    return State(Serving.UNKNOWN, _finding(case, Reason.PROBE_UNSUPPORTED, Severity.INFO, since, symptom, at))
