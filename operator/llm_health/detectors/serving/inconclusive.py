"""Probes that prove nothing, and what would let them prove more."""

from urllib.parse import urlsplit

from llm_health.detectors.context import Context
from llm_health.detectors.serving.layer import Location
from llm_health.detectors.serving.words import State, request_line, route_finding
from llm_health.model.findings import Layer, Reason, Serving, Severity
from llm_health.model.probing import Attempt, Plan
from llm_health.model.steps import Step
from llm_health.state.case import Case
from llm_health.text import sentences

_DOUBT_LAYERS = {Reason.PROBE_UNAUTHORIZED: Layer.AUTH, Reason.PROBE_THROTTLED: Layer.UNKNOWN}
# One stall of ours spoils every probe in flight, and is over before anyone could act on it.
_IMPAIRED_ROUNDS = 3
_ABOUT_THE_CA = (
    "Clients that know this CA are not affected",
    "Give the CA to llm-health with the chart's extraCA, or with probe.caFile",
)


def doubted(case: Case, plan: Plan, context: Context) -> State | None:
    route, doubt = case.record.route, case.record.route.doubt
    if not doubt or not doubt.reason or not route.last:
        return None
    # A refusal of a token that worked is reported once it is confirmed, and then as a warning.
    if route.locked_out.confirming:
        return State(Serving.UNKNOWN)
    cause, step = "", ""
    if doubt.shut_out:
        untrusted = doubt.reason is Reason.PROBE_UNTRUSTED
        cause, step = _ABOUT_THE_CA if untrusted else _about_tokens(case, doubt, plan, context)
        if any(engine.attempt.generated for engine in route.last.engines) or case.record.says_ready:
            cause = sentences("The model server works. The route could not be tested", cause)
    elif doubt.reason is Reason.PROBE_THROTTLED:
        cause, step = "Probes are backing off", "Raise the rate limit for the probe's identity"
    elif doubt.reason is Reason.PROBE_IMPAIRED:
        if route.doubt_rounds < _IMPAIRED_ROUNDS:
            return State(Serving.UNKNOWN)
        cause = "This keeps happening, and says nothing of the model"
        step = "Read llm-health's log, and give it more CPU or fewer models"
    at = Location(_DOUBT_LAYERS.get(doubt.reason, Layer.MONITOR), cause, Step(step))
    ours_to_fix = route.locked_out.open or doubt.reason is Reason.PROBE_UNTRUSTED
    severity = Severity.WARNING if ours_to_fix else Severity.INFO
    symptom = f"{request_line(doubt)} {doubt.detail}"
    return State(Serving.UNKNOWN, route_finding(case, doubt.reason, severity, route.doubt_since, symptom, at))


def _about_tokens(case: Case, doubt: Attempt, plan: Plan, context: Context) -> tuple[str, str]:
    probe, namespace = context.settings.probe, case.target.subject.namespace
    if case.record.route.locked_out.open:
        return "The same credential worked before", "Check whether it has expired or lost its access"
    if urlsplit(doubt.url).scheme == "http" and not probe.tokens_over_http:
        return "No token is sent over plain HTTP", "Give the route TLS, or set probe.tokensOverHTTP"
    cause = "The probe's token was refused" if doubt.with_token else "The probe has no token"
    if plan.billed:
        return cause, f"Add a key for this host and namespace {namespace} to probe.credentials"
    account, right = f"the ServiceAccount {probe.service_account} in {namespace}", case.target.resource.plural
    if doubt.with_token:
        return (
            cause,
            f"Check any key in probe.credentials, that {account} may get {right}, and the auth layer's log",
        )
    return cause, (
        f"To grant one, create {account} with a Role that may get {right},"
        f" or add {namespace} to the chart's probeAccounts"
    )


def unsupported(case: Case, plan: Plan, context: Context) -> State | None:
    last, known = case.record.route.last, case.verdict.route_finding
    listed = next((a for a in last.attempts if a.reason is Reason.PROBE_UNSUPPORTED), None) if last else None
    if not listed or case.record.route.proven:
        return None
    at = Location(
        Layer.MONITOR,
        "So llm-health can prove that it is down, but not that it works",
        Step("To accept that, annotate it with llm-health/task: models"),
    )
    since = known.since if known and known.reason is Reason.PROBE_UNSUPPORTED else context.now
    symptom = f"{request_line(listed)} {listed.detail}"
    return State(
        Serving.UNKNOWN, route_finding(case, Reason.PROBE_UNSUPPORTED, Severity.INFO, since, symptom, at)
    )
