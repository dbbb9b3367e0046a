"""What is wrong with the object as we read it: its annotations, its name or its shape."""

from llm_health.detectors.context import Context
from llm_health.detectors.silences import MAX_SILENCE
from llm_health.model.findings import Explanation, Finding, Layer, Reason, Severity
from llm_health.model.steps import Step
from llm_health.model.target import Target
from llm_health.state.case import Case
from llm_health.text import printable, printable_name, sentences


def judge_object(case: Case, context: Context) -> Finding | None:
    target, complaints, now = case.target, list(case.target.options.complaints), context.now
    known = case.verdict.object_finding
    since = known.since if known else now
    if target.options.silence_until > now + MAX_SILENCE:
        complaints.append("llm-health/silence-until is over 30 days ahead")
    unreadable = target.unreadable and f"llm-health cannot read it: {target.unreadable}"
    if problem := unreadable or case.plan_error or case.judge_error:
        reason, message = Reason.OBJECT_UNREADABLE, problem
    elif why := _name_conflict(case.target, context):
        return Finding(target.subject, Reason.MODEL_NAME_CONFLICT, Severity.WARNING, since, why)
    elif complaints:
        reason = Reason.ANNOTATION_INVALID
        message = sentences(
            f"The annotation {printable('; '.join(complaints), 600)}", "It is ignored until mended"
        )
    else:
        return None
    return Finding(target.subject, reason, Severity.INFO, since, Explanation(Layer.MONITOR, message))


def _name_conflict(target: Target, context: Context) -> Explanation | None:
    claimants = context.users.get(target.claim, set()) if target.claim else set()
    if not target.claim or len(claimants) < 2:
        return None
    other = next(each for each in claimants if each != target.subject)
    return Explanation(
        Layer.GATEWAY,
        f'{other} has the same model name, "{printable_name(target.claim.name, 80)}"',
        "The payload processor looks models up by that name alone, in all namespaces. So requests for this"
        " one, and its probes, may go to the other's provider with the other's key",
        Step("Give each its own spec.modelName"),
    )
