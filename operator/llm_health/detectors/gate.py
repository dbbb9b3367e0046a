"""Where a target stands with a gate: it must serve, then pass its samples, and then last through its soak."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from llm_health.detectors.causes.commands import next_step
from llm_health.detectors.context import Context
from llm_health.detectors.serving.words import told
from llm_health.detectors.waiting import (
    WaitResult,
    hides_its_rollout,
    may_be_unseen,
    wait_result,
    why_waiting,
)
from llm_health.model.findings import Explanation, Finding, Layer, Reason, Severity
from llm_health.model.objects import Pod
from llm_health.state.case import Case
from llm_health.state.samples import Samples
from llm_health.text import count, sentences, some, span

# An older edit that changed no workload is no news.
_RECENT_EDIT = 600


@dataclass
class Passage:
    """What a gate has seen of one target."""

    samples: Samples
    soak: float
    soak_began: float | None = None
    soaked: float = 0
    # Why its soak has failed.
    spoiled: str = ""
    # Of each pod. None if they cannot be listed.
    restarts: dict[tuple[str, float], int] | None = field(default_factory=dict)
    # How many of its open addresses got no sample.
    unasked: int = 0

    def is_sampled(self, case: Case) -> bool:
        """A model that costs money gets one request, and one with no plan serves as another does."""
        return self.samples.done or bool(case.record.billed) or not case.plan

    def note_soak(self, case: Case, pods: Sequence[Pod] | None, now: float) -> None:
        self.soak_began = now if self.soak_began is None else self.soak_began
        self.soaked, before = now - self.soak_began, self.restarts or {}
        self.restarts = None if pods is None else before | {(p.name, p.created): p.restarts for p in pods}
        restarted = [p.name for p in pods or () if p.restarts > before.get((p.name, p.created), p.restarts)]
        finding = case.verdict.route_finding
        if restarted:
            self.spoiled = f"Pod {some(restarted)} restarted {span(self.soaked)} into its soak"
        elif finding and finding.severity is not Severity.INFO:
            self.spoiled = f"It turned {case.verdict.serving} {span(self.soaked)} into its soak"


class Standing(NamedTuple):
    result: WaitResult
    why: str = ""
    # It changes only when there is news.
    brief: str = ""
    finding: Finding | None = None
    skipped: tuple[str, ...] = ()


def standing(case: Case, passage: Passage, context: Context) -> Standing:
    result, samples = wait_result(case, context), passage.samples
    lost = _losses(case, samples) if samples.failures and not samples.done else None
    if passage.spoiled:
        return Standing(WaitResult.HOPELESS, sentences(passage.spoiled))
    if lost and samples.is_hopeless(context.now, context.patience):
        return Standing(WaitResult.HOPELESS, sentences(lost.why.symptom), finding=lost)
    if result is WaitResult.UNVERIFIABLE:
        return Standing(result)
    if result is not WaitResult.SERVES:
        why = why_waiting(case, context)
        return Standing(result, why.cause, why.brief, lost)
    if not passage.is_sampled(case):
        said = f"{samples.in_a_row} of {count(samples.needed, 'request')} in a row have succeeded."
        return Standing(WaitResult.PENDING, said, sentences(lost.why.symptom) if lost else said, lost)
    if case.plan and passage.soaked < passage.soak:
        said = f"It has been healthy for {span(passage.soaked)} of its soak of {span(passage.soak)}."
        return Standing(
            WaitResult.PENDING, said, f"It serves, and must stay healthy for {span(passage.soak)}."
        )
    if hides_its_rollout(case, context):
        return Standing(
            WaitResult.UNVERIFIABLE, "you may not list its workloads, so the old revision may be what answers"
        )
    if passage.restarts is None:
        return Standing(WaitResult.UNVERIFIABLE, "you may not list its pods, so a restart would go unseen")
    is_recent = context.now - case.history.spec_changed < _RECENT_EDIT
    skipped = {
        f"{passage.unasked} of its addresses, which take more --samples": passage.unasked and samples.sent,
        "its latest edit, which has changed none of its workloads": is_recent
        and may_be_unseen(case, context),
    }
    said = f"{count(len(samples.failures), 'request')} failed before {samples.needed} in a row succeeded."
    return Standing(result, said * bool(samples.failures), skipped=tuple(filter(skipped.get, skipped)))


def _losses(case: Case, samples: Samples) -> Finding:
    last = samples.failures[-1]
    layer = last.layer or (Layer.ENGINE if last.direct and not last.shared else Layer.UNKNOWN)
    symptom = f"{len(samples.failures)} of the gate's {count(samples.sent, 'request')} failed"
    why = Explanation(layer, symptom, f"For example, {told(last)}", next_step(layer, case.target))
    return Finding(case.target.subject, Reason.ROUTE_FLAKY, Severity.WARNING, samples.first_failed, why)
