"""A target that is off, though its owner has said that it never should be."""

from llm_health.detectors.causes.commands import describe
from llm_health.detectors.serving.words import State
from llm_health.model.findings import Explanation, Finding, Layer, Reason, Serving, Severity
from llm_health.model.steps import Step
from llm_health.state.case import Case
from llm_health.text import sentences

_CAUSE = "Its annotation llm-health/must-serve says that it must run"


def unless_off(state: State, case: Case, now: float) -> State:
    if state.serving not in (Serving.STOPPED, Serving.IDLE) or not case.target.options.must_serve:
        return state
    if state.serving is Serving.STOPPED:
        said, advice = "It is stopped", "Remove the annotation serving.kserve.io/stop"
    elif case.record.asleep:
        said, advice = "Its engines were put to sleep", "Wake them"
    else:
        said, advice = "It is scaled to zero", "Give it replicas"
    subject, known = case.target.subject, case.verdict.route_finding
    why = Explanation(
        Layer.WORKLOAD, said, _CAUSE, Step(advice, describe(subject).command), sentences(said, _CAUSE)
    )
    since = known.since if known and known.reason is Reason.NOT_RUNNING else now
    return State(Serving.DOWN, Finding(subject, Reason.NOT_RUNNING, Severity.CRITICAL, since, why))
