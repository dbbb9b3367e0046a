"""llm-health/silence-until, on a target, its Gateway or its namespace."""

from collections.abc import Iterable, Iterator

from llm_health.detectors.context import Context
from llm_health.model.evidence import Namespace, NamespaceOf
from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Severity,
    Subject,
    Topic,
    TopicStatus,
    Verdict,
)
from llm_health.model.objects import Silence
from llm_health.model.resources import GATEWAYS, NAMESPACES
from llm_health.state.case import Case
from llm_health.text import printable, sentences

MAX_SILENCE = 30 * 86400


def _holds(until: float, context: Context) -> bool:
    return context.now < until <= context.now + MAX_SILENCE


def gateway_is_silenced(subject: Subject | None, context: Context) -> bool:
    gateway = context.facts.gateways.get(subject) if subject else None
    return gateway is not None and _holds(gateway.silence.until, context)


def is_silenced(case: Case, verdict: Verdict, context: Context) -> bool:
    """Namespaces are not watched, so one is read only once there is something to silence."""
    if _holds(case.target.options.silence_until, context) or gateway_is_silenced(verdict.gateway, context):
        return True
    # Or it would page in the place of the backend that it serves as.
    if (backend := context.probed_for(case)) and backend.verdict.silenced:
        return True
    if context.once or not (_warns(verdict) or case.uncounted[1] or not case.record.route.steady):
        return False
    namespace = context.facts.evidence.ask(NamespaceOf(case.target.subject.namespace))
    if isinstance(namespace, Namespace):
        return _holds(namespace.silence.until, context)
    return namespace.passing and case.verdict.silenced


def _warns(verdict: Verdict) -> bool:
    return any(finding.severity is not Severity.INFO for finding in verdict.findings)


def silence_complaints(silence: Silence, now: float) -> list[str]:
    too_long = ["llm-health/silence-until is over 30 days ahead"] * (silence.until > now + MAX_SILENCE)
    return [*filter(None, [silence.complaint]), *too_long]


def ignored(complaints: Iterable[str]) -> Explanation:
    said = f"The annotation {printable('; '.join(complaints), 600)}"
    return Explanation(Layer.MONITOR, sentences(said, "It is ignored until mended"))


def check_silences(context: Context, troubled: Iterable[Case]) -> Iterator[TopicStatus]:
    """Of every Gateway, and of the namespaces that have something to silence."""
    found = [(g.subject, g.silence, g.uid, GATEWAYS.api_version()) for g in context.facts.gateways.values()]
    for name in sorted({case.target.subject.namespace for case in troubled if _warns(case.verdict)}):
        if isinstance(namespace := context.facts.evidence.ask(NamespaceOf(name)), Namespace):
            found.append((NAMESPACES.subject("", name), namespace.silence, namespace.uid, "v1"))
    for subject, silence, uid, version in found:
        if complaints := silence_complaints(silence, context.now):
            known = context.open_finding(subject, Topic.SILENCE)
            since = known.since if known else context.now
            finding = Finding(subject, Reason.ANNOTATION_INVALID, Severity.INFO, since, ignored(complaints))
            yield TopicStatus(subject, Topic.SILENCE, finding, False, uid, version)
