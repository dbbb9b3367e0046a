"""Probes that prove nothing, and what would let them prove more."""

from urllib.parse import urlsplit

from llm_health.detectors.serving.probed import Probed, Said
from llm_health.detectors.serving.words import told
from llm_health.model.findings import Explanation, Layer, Reason, Severity
from llm_health.model.probing import Attempt
from llm_health.model.steps import Step
from llm_health.text import sentences

# One stall of ours spoils every probe in flight, and is over before anyone could act on it.
_IMPAIRED_ROUNDS = 3
_BLIND = (
    "Its pods cannot be reached either, so neither its route nor its model server is checked,"
    " and a hang would go unseen"
)
_LET_US_IN = "Or let llm-health reach its pods: a NetworkPolicy or a mesh may keep it out"
# The layer, the cause and the advice.
_WORDS = {
    Reason.PROBE_UNTRUSTED: (
        Layer.MONITOR,
        "Clients that know this CA are not affected",
        "Give the CA to llm-health with the chart's extraCA, or with probe.caFile",
    ),
    Reason.PROBE_THROTTLED: (
        Layer.UNKNOWN,
        "Probes are backing off",
        "Raise the rate limit for the probe's identity",
    ),
    Reason.PROBE_UNSUPPORTED: (
        Layer.MONITOR,
        "It refuses each form of request that llm-health knows. Its clients may know one that works",
        "Say how to ask it with the annotation llm-health/task, or turn its probe off",
    ),
    Reason.PROBE_IMPAIRED: (
        Layer.MONITOR,
        "This keeps happening, and says nothing of the model",
        "Read llm-health's log, and give it more CPU or fewer models",
    ),
}


def is_lasting(probed: Probed) -> bool:
    """A refusal of a token that worked is reported once it is confirmed, and then as a warning."""
    record = probed.route.inconclusive
    passing = record.reason is Reason.PROBE_IMPAIRED and record.rounds < _IMPAIRED_ROUNDS
    confirming = record.locked_out.confirming or probed.route.denial.confirmed.confirming
    return bool(record.reason) and not (passing or confirming)


def hindrance(probed: Probed) -> Said:
    record, last = probed.route.inconclusive, probed.route.last
    assert record.attempt and record.reason and last
    layer, cause, advice = _WORDS.get(record.reason, (Layer.MONITOR, "", ""))
    if record.reason is Reason.PROBE_UNAUTHORIZED:
        layer, (cause, advice) = Layer.AUTH, _about_tokens(probed, record.attempt)
    works = probed.case.record.says_ready or any(engine.attempt.generated for engine in last.engines)
    if record.attempt.shut_out and works:
        cause = sentences("The model server works. The route could not be tested", cause)
    elif record.attempt.shut_out and last.engines and all(each.attempt.unanswered for each in last.engines):
        cause, advice = sentences(_BLIND, cause), sentences(advice, _LET_US_IN)
    ours_to_fix = (
        record.locked_out.open
        or probed.route.denial.confirmed.open
        or record.reason is Reason.PROBE_UNTRUSTED
    )
    ours_to_fix |= record.reason is Reason.PROBE_UNSUPPORTED and probed.route.ever_generated
    why = Explanation(layer, told(record.attempt), cause, Step(advice))
    return Said(record.reason, record.since, why, Severity.WARNING if ours_to_fix else Severity.INFO)


def _about_tokens(probed: Probed, refused: Attempt) -> tuple[str, str]:
    probe, target = probed.context.settings.probe, probed.case.target
    namespace, right = target.subject.namespace, target.resource.plural
    if probed.route.inconclusive.locked_out.open:
        return "The same credential worked before", "Check whether it has expired or lost its access"
    if probed.route.denial.confirmed.open:
        return (
            "This route did not refuse the probe like this before",
            "Check whether its clients are refused too",
        )
    if urlsplit(refused.url).scheme == "http" and not probe.tokens_over_http:
        return "No token is sent over plain HTTP", "Give the route TLS, or set probe.tokensOverHTTP"
    account = f"the ServiceAccount {probe.service_account} in {namespace}"
    cause, advice = (
        "The probe has no token",
        f"To grant one, create {account} with a Role that may get {right}",
    )
    advice += f", or add {namespace} to the chart's probeAccounts"
    if refused.with_token:
        cause = "The probe's token was refused"
        advice = (
            f"Check any key in probe.credentials, that {account} may get {right}, and the auth layer's log"
        )
    if probed.plan.billed:
        advice = f"Add a key for this host and namespace {namespace} to probe.credentials"
    return cause, advice


def only_listed(probed: Probed) -> list[Attempt]:
    attempts = probed.route.last.attempts if probed.route.last else ()
    return [each for each in attempts if each.passed and each.reason is Reason.PROBE_UNSUPPORTED]


def lack_of_task(probed: Probed) -> Said:
    why = Explanation(
        Layer.MONITOR,
        told(only_listed(probed)[0]),
        "So llm-health can prove that it is down, but not that it works",
        Step("To accept that, annotate it with llm-health/task: models"),
    )
    known = probed.case.verdict.route_finding
    since = known.since if known and known.reason is Reason.PROBE_UNSUPPORTED else probed.context.now
    return Said(Reason.PROBE_UNSUPPORTED, since, why, Severity.INFO)
