"""What one look at a target has left untested."""

from collections.abc import Iterator

from llm_health.detectors.context import Context
from llm_health.detectors.serving.words import address_of
from llm_health.detectors.trace import why_unprobed
from llm_health.model.findings import Reason
from llm_health.model.probing import ReplicaState
from llm_health.state.case import Case
from llm_health.text import count, some


def why_unknown(case: Case, context: Context) -> str:
    """Worded to follow "since"."""
    finding, last = case.verdict.route_finding, case.record.route.last
    if not case.plan:
        return why_unprobed(case, context)
    if case.starting:
        return "it is still starting"
    if context.captured:
        return "a capture cannot show that requests succeed"
    if context.cut_off:
        return "nothing could be connected to"
    if case.plan.billed and not case.record.billed:
        return "a real request costs money and needs --allow-billed"
    if finding:
        return f"it has the finding {finding.reason}"
    return f"its probe {last.attempts[0].detail}" if last else "it was not probed"


def skipped_parts(case: Case, context: Context) -> Iterator[str]:
    """Of one that passes."""
    plan, record = case.plan, case.record
    if not plan:
        return
    for reason, why in (
        (Reason.PROBE_UNAUTHORIZED, "refused our credential"),
        (Reason.PROBE_UNTRUSTED, "has an unknown CA"),
    ):
        if closed := [address_of(each, plan) for each, said in record.route.closed.items() if said is reason]:
            yield f"{some(closed)}, which {why}"
    answered = sum(
        checks.latest.state is not ReplicaState.UNKNOWN for name, checks in record.replicas.items() if name
    )
    if plan.replicas > max(answered, 1):
        why = "could not be reached" if record.pods else "could not be listed"
        why = why if context.settings.probe.replicas else "probe.replicas leaves out"
        yield f"{plan.replicas - answered} of its {count(plan.replicas, 'pod')}, which {why}"
