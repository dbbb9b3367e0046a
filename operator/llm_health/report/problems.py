"""Which findings deserve an alert. With this worked out here, a new reason or kind changes no rule."""

from collections.abc import Iterable
from typing import NamedTuple

from llm_health.model.findings import Finding, Reason, Serving, Severity, Topic, Verdict

# These are about llm-health's own access, and each has one alert for all targets.
_OWN_TOPICS = {Reason.PROBE_UNAUTHORIZED: "credential", Reason.PROBE_UNTRUSTED: "ca"}
_EXPLAIN_NOTHING = (Topic.RECONCILE, Topic.CERTIFICATE, Topic.AUTH)


class Problem(NamedTuple):
    topic: str
    finding: Finding
    # Its cause is a problem too, and at least as loud.
    explained: bool


def worth_alerting(verdict: Verdict) -> list[tuple[Topic, Finding]]:
    if verdict.silenced or verdict.serving in (Serving.STOPPED, Serving.IDLE):
        return []
    found = (
        (Topic.ROUTE, verdict.route_finding),
        (Topic.AUTH, verdict.auth_finding),
        (Topic.RECONCILE, verdict.reconcile_finding),
    )
    return [(topic, finding) for topic, finding in found if finding]


def problems(findings: Iterable[tuple[Topic, Finding]]) -> list[Problem]:
    loud = [
        (topic, finding)
        for topic, finding in findings
        if finding.severity is not Severity.INFO and topic is not Topic.WATCH and not finding.silenced
    ]
    causes = {
        (f.subject, pages) for topic, f in loud if topic not in _EXPLAIN_NOTHING for pages in (False, f.pages)
    }
    return [
        Problem(_OWN_TOPICS.get(f.reason, topic.name.lower()), f, (f.caused_by, f.pages) in causes)
        for topic, f in loud
    ]


def is_unverified(verdict: Verdict) -> bool:
    """One that is unknown by choice has no finding, and a missing CA has its own alert."""
    why = verdict.route_finding or verdict.object_finding
    ours = why and why.reason not in (Reason.PROBE_UNTRUSTED, Reason.ANNOTATION_INVALID)
    return bool(ours) and verdict.serving is Serving.UNKNOWN
