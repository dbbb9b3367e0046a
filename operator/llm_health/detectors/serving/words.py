"""The words that findings about serving share."""

from typing import NamedTuple

from llm_health.model.dialects import GETS
from llm_health.model.findings import Finding, Reason, Serving
from llm_health.model.probing import MODEL, Attempt, Endpoint, EndpointClass, Plan
from llm_health.state.case import Case
from llm_health.text import elapsed, printable, printable_name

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
        line += " with " + ", ".join(map(header_line, attempt.headers))
    return printable_name(line, 260)


def address_of(endpoint: Endpoint, plan: Plan) -> str:
    headers = ((key, value.replace(MODEL, endpoint.model or plan.model)) for key, value in endpoint.headers)
    return printable_name(" with ".join((endpoint.url, *map(header_line, headers))), 260)


def header_line(header: tuple[str, str]) -> str:
    """A route may match on a key, as well as on a model's name."""
    key, value = header
    return f"{key}: {value if 'model' in key.lower() else printable(value)}"


def told(attempt: Attempt) -> str:
    return f"{request_line(attempt)} {attempt.detail}"


def in_brief(failure: Attempt | None) -> str:
    if not failure:
        return ""
    otherwise = f"Requests get status {failure.status}" if failure.status else "Connections are closed"
    return _FAILURES.get(failure.reason or Reason.ROUTE_ERROR, otherwise)


def recent_change(case: Case, since: float) -> str:
    before = since - case.history.spec_changed
    # A probe that was under way, or a timestamp in whole seconds, may begin just before the change.
    return f"Its spec changed {elapsed(before)} before this began" if -30 <= before <= _RECENT_CHANGE else ""
