"""What is wrong with the object as we read it: its annotations, its name or its shape."""

from llm_health.detectors.context import Context
from llm_health.detectors.silences import ignored, silence_complaints
from llm_health.model.findings import Explanation, Finding, Layer, Reason, Severity
from llm_health.model.objects import Silence
from llm_health.model.steps import Step
from llm_health.model.target import Target
from llm_health.state.case import Case
from llm_health.text import printable_name


def judge_object(case: Case, context: Context) -> Finding | None:
    target, known = case.target, case.verdict.object_finding
    since = known.since if known else context.now
    unreadable = target.unreadable and f"llm-health cannot read it: {target.unreadable}"
    if problem := unreadable or case.plan_error or case.judge_error:
        why = Explanation(Layer.MONITOR, problem)
        return Finding(target.subject, Reason.OBJECT_UNREADABLE, Severity.INFO, since, why)
    if conflict := _name_conflict(target, context):
        return Finding(target.subject, Reason.MODEL_NAME_CONFLICT, Severity.WARNING, since, conflict)
    too_long = silence_complaints(Silence(target.options.silence_until), context.now)
    if complaints := [*target.options.complaints, *too_long]:
        return Finding(target.subject, Reason.ANNOTATION_INVALID, Severity.INFO, since, ignored(complaints))
    return None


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
