"""What a command's exit status says."""

from collections.abc import Iterable
from enum import IntEnum

from llm_health.model.findings import Finding, Serving, Severity, Verdict


class Exit(IntEnum):
    WELL = 0
    FINDING = 1
    COULD_NOT_LOOK = 2
    UNVERIFIED = 3


def exit_status(
    findings: Iterable[Finding], verdicts: Iterable[Verdict] = (), unsure: object = False
) -> Exit:
    states = {verdict.serving for verdict in verdicts if not verdict.says_ready}
    if Serving.DOWN in states or any(finding.severity is not Severity.INFO for finding in findings):
        return Exit.FINDING
    return Exit.UNVERIFIED if unsure or {Serving.UNKNOWN, Serving.STARTING} & states else Exit.WELL
