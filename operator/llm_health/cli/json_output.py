"""What `-o json` prints."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from llm_health.model.findings import Finding, Subject, Verdict
from llm_health.text import rfc3339


def finding_json(finding: Finding) -> dict[str, Any]:
    return {
        **finding.subject._asdict(),
        "reason": finding.reason,
        "severity": finding.severity,
        "layer": finding.layer,
        "message": finding.message,
        "since": rfc3339(finding.since),
    }


def print_json(verdicts: Mapping[Subject, Verdict], findings: Iterable[dict[str, Any]], **more: Any) -> None:
    targets = [
        {**subject._asdict(), "serving": verdict.serving, "reconcile": verdict.reconcile}
        for subject, verdict in verdicts.items()
    ]
    print(json.dumps({"targets": targets, "findings": list(findings), **more}, indent=2))
