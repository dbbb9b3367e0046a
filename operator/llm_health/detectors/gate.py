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
from llm_health.model.probing import Endpoint
from llm_health.state.case import Case
from llm_health.state.samples import Samples
from llm_health.text import count, sentences, some, span

# An older edit that changed no workload is no news.
_RECENT_EDIT = 600
# Fewer are the rare errors that any model has.
_FAILURES_THAT_SPOIL = 3


@dataclass
class Passage:
    """What a gate has seen of one target."""

    samples: Samples
    soak: float
    # Its generation and its rollouts. What was seen of another revision says nothing of this one.
    revision: object = None
    soak_began: float | None = None
    soaked: float = 0
    # Why its soak has failed.
    spoiled: str = ""
    # Of each pod, as last listed, and whether that was at the last look.
    restarts: dict[tuple[str, float], int] = field(default_factory=dict)
    sees_pods: bool = True
    # How many of its probes had failed when its soak began, and have since.
    failed_before: float = 0
    failed_in_soak: int = 0
    # Its open addresses that have passed no sample.
    unserved: set[Endpoint] = field(default_factory=set)

    def is_sampled(self, case: Case) -> bool:
        """A model that costs money gets one request, and one with no plan serves as another does."""
        return self.samples.done or bool(case.record.billed) or not case.plan

    def note_soak(self, case: Case, pods: Sequence[Pod] | None, now: float) -> None:
        failed, finding = case.counted[1], case.verdict.route_finding
        if self.soak_began is None:
            self.soak_began, self.failed_before = now, failed
        self.soaked, self.failed_in_soak = now - self.soak_began, round(failed - self.failed_before)
        self.sees_pods = pods is not None
        harms = (
            "" if pods is None else self._note_pods(pods),
            f"It turned {case.verdict.serving}" * bool(finding and finding.severity is not Severity.INFO),
            f"{self.failed_in_soak} of its probes had failed" * (self.failed_in_soak >= _FAILURES_THAT_SPOIL),
        )
        if harm := next(filter(None, harms), ""):
            self.spoiled = f"{harm} {span(self.soaked)} into its soak"

    def _note_pods(self, pods: Sequence[Pod]) -> str:
        before, self.restarts = self.restarts, {(pod.name, pod.created): pod.restarts for pod in pods}
        if restarted := [key[0] for key, times in self.restarts.items() if times > before.get(key, times)]:
            return f"Pod {some(restarted)} restarted"
        # Scaling down leaves fewer.
        gone = [name for name, _ in before.keys() - self.restarts.keys()]
        return f"Pod {some(sorted(gone))} was replaced" if gone and len(pods) >= len(before) else ""


class Standing(NamedTuple):
    result: WaitResult
    why: str = ""
    # It changes only when there is news.
    brief: str = ""
    finding: Finding | None = None
    skipped: tuple[str, ...] = ()
    # Nothing has failed: all that it lacks is more time.
    only_unfinished: bool = False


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
        said += " A rate limit turns the rest away: raise it, or lower --samples." * bool(samples.throttled)
        brief = sentences(lost.why.symptom) if lost else said
        return Standing(WaitResult.PENDING, said, brief, lost, only_unfinished=not lost)
    if case.plan and passage.soaked < passage.soak:
        said = f"{span(passage.soaked)} of its soak of {span(passage.soak)} have passed."
        brief = f"It serves, and must stay healthy for {span(passage.soak)}."
        return Standing(WaitResult.PENDING, said, brief, only_unfinished=True)
    if hides_its_rollout(case, context):
        return Standing(
            WaitResult.UNVERIFIABLE, "you may not list its workloads, so the old revision may be what answers"
        )
    if not passage.sees_pods:
        return Standing(WaitResult.UNVERIFIABLE, "its pods could not be listed, so a restart would go unseen")
    before = f"{count(len(samples.failures), 'request')} failed before {samples.needed} in a row succeeded"
    in_soak = f"{count(passage.failed_in_soak, 'probe')} failed during its soak"
    said = sentences(before * bool(samples.failures), in_soak * bool(passage.failed_in_soak))
    return Standing(result, said, skipped=_skipped(case, passage, context))


def _skipped(case: Case, passage: Passage, context: Context) -> tuple[str, ...]:
    throttled = len(passage.unserved & passage.samples.throttled.keys())
    unasked = len(passage.unserved) - throttled
    is_recent = context.now - case.history.spec_changed < _RECENT_EDIT
    skipped = {
        f"{unasked} of its addresses, which take more --samples": unasked and passage.samples.sent,
        f"{throttled} of its addresses, which a rate limit closed": throttled,
        "real requests during its soak, which cost money": passage.soak and case.record.billed,
        "its latest edit, which has changed none of its workloads": is_recent
        and may_be_unseen(case, context),
    }
    return tuple(filter(skipped.get, skipped))


def _losses(case: Case, samples: Samples) -> Finding:
    last = samples.failures[-1]
    layer = last.layer or (Layer.ENGINE if last.direct and not last.shared else Layer.UNKNOWN)
    symptom = f"{len(samples.failures)} of the gate's {count(samples.sent, 'request')} failed"
    why = Explanation(layer, symptom, f"For example, {told(last)}", next_step(layer, case.target))
    return Finding(case.target.subject, Reason.ROUTE_FLAKY, Severity.WARNING, samples.first_failed, why)
