"""What each rule about serving gives back, and the words that the rules share."""

from typing import NamedTuple

from llm_health.detectors.serving.layer import Location
from llm_health.model.dialects import GETS
from llm_health.model.findings import Finding, Reason, Serving, Severity
from llm_health.model.probing import Attempt, EndpointClass
from llm_health.state.case import Case
from llm_health.state.route_record import failures
from llm_health.text import elapsed, printable, sentences

# A change of spec that came no longer than this before a fault may be its cause.
_RECENT_CHANGE = 900
NO_ROUTE = "It has no route that a Gateway accepts"
_FAILURES = {
    Reason.ROUTE_TIMEOUT: "Requests hang",
    Reason.ROUTE_UNREACHABLE: "No connection can be made",
    Reason.TLS_INVALID: "The certificate does not verify",
    Reason.ROUTE_BAD_RESPONSE: "Replies hold no output",
    Reason.ROUTE_MISSING: NO_ROUTE,
}


class State(NamedTuple):
    serving: Serving
    finding: Finding | None = None


def request_line(attempt: Attempt) -> str:
    if not attempt.url:
        return "It"
    line = f"{'GET' if attempt.task in GETS else 'POST'} {attempt.url}"
    if attempt.is_by(EndpointClass.ADAPTER):
        line += f" for adapter {attempt.model}"
    if attempt.headers:
        line += " with " + ", ".join(f"{key}: {value}" for key, value in attempt.headers)
    return printable(line, 260)


def in_brief(failure: Attempt) -> str:
    otherwise = f"Requests get status {failure.status}" if failure.status else "Connections are closed"
    return _FAILURES.get(failure.reason or Reason.ROUTE_ERROR, otherwise)


def recent_change(case: Case, since: float) -> str:
    before = since - case.history.spec_changed
    # A probe that was under way, or a timestamp in whole seconds, may begin just before the change.
    return f"Its spec changed {elapsed(before)} before this began" if -30 <= before <= _RECENT_CHANGE else ""


def route_finding(
    case: Case, reason: Reason, severity: Severity, since: float, symptom: str, at: Location
) -> Finding:
    story = sentences(symptom, at.cause, at.next_step.advice)
    failing = case.record.route.open_failure
    failed = failures(failing) if failing else []
    detail = sentences(*map(in_brief, failed[:1]), at.brief, recent_change(case, since))
    return Finding(
        case.target.subject,
        reason,
        severity,
        at.layer,
        story,
        since,
        None,
        symptom,
        detail,
        command=at.next_step.command,
    )
