"""What `-o json` prints."""

import json
from typing import Any

from llm_health.cli.result import Result
from llm_health.model.findings import Finding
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


def print_result(result: Result, **more: Any) -> None:
    """`more` adds keys, or replaces them."""
    targets = [
        row.subject._asdict()
        | {
            "serving": row.verdict.serving,
            "reconcile": row.verdict.reconcile,
            "result": row.grade,
            "why": row.why,
        }
        for row in result.rows
    ]
    findings, unseen = list(map(finding_json, result.findings)), [*result.skipped, *result.unseen]
    print(json.dumps({"targets": targets, "findings": findings, "unseen": unseen} | more, indent=2))
