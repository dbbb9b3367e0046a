"""A finding from a log, with how often and when it was seen."""

from typing import NamedTuple

from llm_health.logs.ledger import Tally
from llm_health.model.findings import Explanation, Finding, Reason, Severity, Subject
from llm_health.text import rfc3339

FAILURES_THAT_MAKE_IT_STUCK = 3


class Counted(NamedTuple):
    finding: Finding
    tally: Tally


def counted(
    subject: Subject, reason: Reason, why: Explanation, tally: Tally, severity: Severity = Severity.WARNING
) -> Counted:
    return Counted(Finding(subject, reason, severity, tally.first.time, why), tally)


def times(tally: Tally) -> str:
    first, last = rfc3339(tally.first.time), rfc3339(tally.last.time)
    return f"{tally.count} times from {first} to {last}" if tally.count > 1 else f"at {last}"
