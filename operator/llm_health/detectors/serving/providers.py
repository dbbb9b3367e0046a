"""Targets that get no request of their own, and serve as others do."""

from collections.abc import Sequence
from dataclasses import replace

from llm_health.detectors.serving.words import State
from llm_health.model.findings import Finding, Layer, Reason, Serving, Subject
from llm_health.state.case import Case
from llm_health.text import some


def judge_provider(provider: Subject, models: Sequence[Case]) -> State:
    """`models` use this provider alone. One that fails before it reaches the provider says nothing of it."""
    serves = any(model.verdict.serving in (Serving.OK, Serving.DEGRADED) for model in models)
    down = {m: f for m in models if m.verdict.serving is Serving.DOWN and (f := m.verdict.route_finding)}
    # A name that was retired is that one model's fault, and so is anything while another gets through.
    findings = [
        f for f in down.values() if f.layer is Layer.PROVIDER and f.reason is not Reason.MODEL_NOT_SERVED
    ]
    findings += [
        f for model, f in down.items() if model.record.lacks_provider_key and not model.target.secrets
    ]
    # A provider that cannot be reached says nothing itself, and shows only in what its models have in common.
    unexplained = [f for f in down.values() if f.layer is Layer.UNKNOWN and f.caused_by in (None, provider)]
    findings = findings or (unexplained if len(unexplained) > 1 else [])
    if serves or not findings:
        return State(Serving.OK if serves else Serving.UNKNOWN)
    first = min(findings, key=lambda finding: finding.since)
    said = f"Its models fail ({some(sorted(finding.subject.name for finding in findings))})"
    why = first.why._replace(symptom=f"{said}. {first.why.symptom}", caused_by=None)
    return State(Serving.DOWN, Finding(provider, first.reason, first.severity, first.since, why))


def judge_as(legacy: Subject, migrated: Case) -> State:
    verdict, finding = migrated.verdict, migrated.verdict.route_finding
    if finding:
        finding = replace(finding, subject=legacy).explained(
            caused_by=finding.caused_by or migrated.target.subject
        )
    return State(verdict.serving, finding)
