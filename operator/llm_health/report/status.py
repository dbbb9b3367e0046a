"""The /status page, for `llm-health status`. Its readers see every namespace, so it holds no message."""

import orjson

from llm_health.detectors.causes.table import bearing_on
from llm_health.detectors.evaluator import Evaluator


def status_page(evaluator: Evaluator, namespace: str) -> bytes:
    """With a namespace, its targets, and of the shared findings those that bear on them."""
    context = evaluator.context
    cases = [case for subject, case in evaluator.cases.items() if namespace in ("", subject.namespace)]
    shared = {answer.subject for answer in context.shared.values() if answer.finding}
    targets = [
        {
            "subject": [*case.target.subject],
            "serving": case.verdict.serving,
            "reconcile": case.verdict.reconcile,
            "silenced": case.verdict.silenced,
            "saysReady": case.verdict.says_ready,
            "causes": [[*near] for near in bearing_on(case, context) if near and near in shared]
            if shared
            else [],
        }
        for case in cases
    ]
    findings = [
        {
            "subject": [*f.subject],
            "reason": f.reason,
            "severity": f.severity,
            "layer": f.layer,
            "since": f.since,
            "detail": f.detail,
        }
        for f in evaluator.findings()
        if namespace in ("", f.subject.namespace) or f.subject in shared
    ]
    return orjson.dumps({"targets": targets, "findings": findings})
