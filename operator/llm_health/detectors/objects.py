"""What is wrong with the object as we read it: its annotations, or its shape."""

from llm_health.detectors.silences import MAX_SILENCE
from llm_health.model.findings import Explanation, Finding, Layer, Reason, Severity
from llm_health.state.case import Case
from llm_health.text import printable, sentences


def judge_object(case: Case, now: float) -> Finding | None:
    target, complaints = case.target, list(case.target.options.complaints)
    if target.options.silence_until > now + MAX_SILENCE:
        complaints.append("llm-health/silence-until is over 30 days ahead")
    unreadable = target.unreadable and f"llm-health cannot read it: {target.unreadable}"
    if problem := unreadable or case.plan_error or case.judge_error:
        reason, message = Reason.OBJECT_UNREADABLE, problem
    elif complaints:
        reason = Reason.ANNOTATION_INVALID
        message = sentences(
            f"The annotation {printable('; '.join(complaints), 600)}", "It is ignored until mended"
        )
    else:
        return None
    known = case.verdict.object_finding
    since = known.since if known else now
    return Finding(target.subject, reason, Severity.INFO, since, Explanation(Layer.MONITOR, message))
