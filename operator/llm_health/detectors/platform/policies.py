"""An auth policy that is not enforced, and so explains the findings of all the models that it covers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from llm_health.detectors.context import Context
from llm_health.model.findings import Finding, Severity, Subject, Topic, TopicStatus
from llm_health.state.case import Case
from llm_health.text import count, some


def check_policies(context: Context, troubled: Iterable[Case]) -> Iterator[TopicStatus]:
    covered: dict[Subject, dict[Case, Finding]] = defaultdict(dict)
    for case in troubled:
        if (finding := case.verdict.reconcile_finding) and finding.caused_by:
            covered[finding.caused_by][case] = finding
    for subject in sorted({*covered, *(each.subject for each in context.open_findings(Topic.POLICY))}):
        if policy := context.facts.companions.get(subject):
            shared = _unenforced(subject, covered[subject]) if covered[subject] else None
            works = not any(policy.faults.values())
            yield TopicStatus(subject, Topic.POLICY, shared, works, policy.uid, policy.api_version)


def _unenforced(policy: Subject, findings: dict[Case, Finding]) -> Finding:
    first = min(findings.values(), key=lambda finding: finding.since)
    paths = sorted(finding.subject.path for finding in findings.values())
    said = (
        f"It is not enforced, so requests for {count(len(paths), 'model')} may be refused,"
        f" or let in without a key: {some(paths)}"
    )
    why = first.why._replace(symptom=said, brief=said, caused_by=None)
    silenced = all(case.verdict.silenced for case in findings)
    return Finding(policy, first.reason, Severity.WARNING, first.since, why, silenced=silenced)
