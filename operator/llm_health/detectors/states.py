"""What each rule about serving gives back, and the words that the rules share."""

from typing import NamedTuple

from llm_health.detectors.case import Case
from llm_health.detectors.layers import Location
from llm_health.model.findings import Finding, Reason, Serving, Severity
from llm_health.model.probing import Attempt, EndpointClass
from llm_health.model.target import Task
from llm_health.text import printable, sentences


class State(NamedTuple):
    serving: Serving
    finding: Finding | None = None


def request_line(attempt: Attempt) -> str:
    if not attempt.url:
        return "It"
    line = f"{'GET' if attempt.task is Task.MODELS else 'POST'} {attempt.url}"
    if attempt.is_by(EndpointClass.ADAPTER):
        line += f" for adapter {attempt.model}"
    if attempt.headers:
        line += " with " + ", ".join(f"{key}: {value}" for key, value in attempt.headers)
    return printable(line, 260)


def route_finding(
    case: Case, reason: Reason, severity: Severity, since: float, symptom: str, at: Location
) -> Finding:
    message = sentences(symptom, at.cause, at.next_step)
    return Finding(case.target.subject, reason, severity, at.layer, message, since, symptom=symptom)
