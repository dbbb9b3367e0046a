"""What a command's exit status says."""

from collections.abc import Iterable
from enum import IntEnum

from llm_health.model.findings import Finding, Serving, Severity


class Exit(IntEnum):
    WELL = 0
    FINDING = 1
    COULD_NOT_LOOK = 2
    UNVERIFIED = 3


def exit_status(findings: Iterable[Finding], states: Iterable[Serving] = ()) -> Exit:
    if any(finding.severity is not Severity.INFO for finding in findings):
        return Exit.FINDING
    return Exit.UNVERIFIED if {Serving.UNKNOWN, Serving.STARTING} & set(states) else Exit.WELL
