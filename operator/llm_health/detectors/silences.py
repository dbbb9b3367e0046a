"""llm-health/silence-until, on a target, its Gateway or its namespace."""

from llm_health.detectors.context import Context
from llm_health.model.evidence import Namespace, NamespaceOf
from llm_health.model.findings import Severity, Subject, Verdict
from llm_health.state.case import Case

MAX_SILENCE = 30 * 86400


def _holds(until: float, context: Context) -> bool:
    return context.now < until <= context.now + MAX_SILENCE


def gateway_is_silenced(subject: Subject | None, context: Context) -> bool:
    gateway = context.facts.gateways.get(subject) if subject else None
    return gateway is not None and _holds(gateway.silence_until, context)


def is_silenced(case: Case, verdict: Verdict, context: Context) -> bool:
    """Namespaces are not watched, so one is read only once there is something to silence."""
    if _holds(case.target.options.silence_until, context) or gateway_is_silenced(verdict.gateway, context):
        return True
    # Or it would page in the place of the backend that it serves as.
    if (backend := context.probed_for(case)) and backend.verdict.silenced:
        return True
    warned = any(finding.severity is not Severity.INFO for finding in verdict.findings)
    if context.once or not (warned or case.uncounted[1] or not case.record.route.steady):
        return False
    namespace = context.facts.evidence.ask(NamespaceOf(case.target.subject.namespace))
    if isinstance(namespace, Namespace):
        return _holds(namespace.silence_until, context)
    return namespace.passing and case.verdict.silenced
