"""Whether it is worth waiting for a target to serve."""

from contextlib import suppress
from enum import Enum, auto

from llm_health.detectors.causes.duties import deployments_of
from llm_health.detectors.causes.needs import unmet_needs
from llm_health.detectors.causes.pods import pod_cause
from llm_health.detectors.context import Context
from llm_health.detectors.serving.words import in_brief
from llm_health.kinds import KINDS
from llm_health.model.evidence import NotYet
from llm_health.model.findings import Explanation, Layer, Reason, Reconcile, Serving
from llm_health.model.objects import WatchFailure
from llm_health.state.case import Case
from llm_health.text import sentences, some

# A pod that is merely loading ends these by itself.
_MAY_PASS = (Reason.STARTUP_STALLED, Reason.NOT_READY, Reason.ROLLOUT_STALLED, Reason.RECONCILE_FLAPPING)
_PASSING_DOUBTS = (Reason.PROBE_THROTTLED, Reason.PROBE_IMPAIRED)


class WaitResult(Enum):
    SERVES = auto()
    PENDING = auto()
    HOPELESS = auto()
    # Nothing is wrong, and no later probe could prove more.
    UNVERIFIABLE = auto()


def wait_result(case: Case, context: Context) -> WaitResult:
    verdict, route = case.verdict, case.record.route
    current = not (_rollout_awaits(case, context) or is_outdated(case))
    if verdict.passes and current:
        return WaitResult.SERVES
    if _is_blocked(case, context):
        return WaitResult.HOPELESS
    if verdict.reconcile is Reconcile.PROGRESSING or case.starting or not current:
        return WaitResult.PENDING
    if case.plan is None or (context.cut_off and verdict.serving is Serving.UNKNOWN):
        return WaitResult.UNVERIFIABLE
    if verdict.serving is not Serving.UNKNOWN:
        # A gateway takes a while to catch up with a service that has turned Ready, but not this long.
        finding, settled = verdict.route_finding, case.target.ready is not False
        lasted = (
            finding and context.now - max(finding.since, case.history.workloads_changed) >= context.patience
        )
        loading = finding and finding.layer is Layer.WORKLOAD
        return WaitResult.HOPELESS if settled and lasted and not loading else WaitResult.PENDING
    attempts = route.last.attempts if route.last else ()
    passing = any(attempt.failed or attempt.reason in _PASSING_DOUBTS for attempt in attempts)
    unsettled = passing or route.confirming or not route.last
    return WaitResult.PENDING if unsettled else WaitResult.UNVERIFIABLE


def why_waiting(case: Case, context: Context) -> Explanation:
    """Its `brief` holds no age, and so changes only when there is news."""
    last, pods = case.record.route.last, Explanation()
    with suppress(NotYet):
        pods = pod_cause(case.target, context)
    reasons = {
        _rollout_awaits(case, context): _rollout_awaits(case, context),
        "It is not Ready": case.target.ready is False,
        in_brief(last.failures[0]) if last and last.failures else "": last and last.failures,
        "Its probe has had no answer yet": case.plan and (not last or is_outdated(case)),
    }
    said = next((why for why, holds in reasons.items() if holds), f"It is {case.verdict.serving}")
    condition = "".join(map(str, case.target.failing[:1]))
    return Explanation(cause=sentences(said, pods.cause or condition), brief=sentences(said, pods.brief))


def is_outdated(case: Case) -> bool:
    """Its spec or its pods have changed since its last probe."""
    last, history = case.record.route.last, case.history
    return last is not None and last.at < max(history.spec_changed, history.workloads_changed)


def hides_its_rollout(case: Case, context: Context) -> bool:
    """An old revision may answer, and we cannot list the workloads that would show it."""
    return case.target.generation > 1 and bool(_unwatched_workloads(case, context))


def _unwatched_workloads(case: Case, context: Context) -> list[WatchFailure]:
    facts = context.facts
    rules = KINDS[case.target.resource].pods
    if not rules or facts.workloads.of(case.target.subject):
        return []
    return [facts.unwatched[kind] for kind in rules.workloads if kind in facts.unwatched]


def _rollout_awaits(case: Case, context: Context) -> str:
    """Empty once it is rolled out. Until then, an answer may be the old revision's."""
    target = case.target
    is_behind = target.expects_status and case.plan and (target.observed_generation or 0) < target.generation
    if is_behind or (may_be_unseen(case, context) and _is_too_early(case, context)):
        return "Its controller has not acted on its latest spec"
    if any(not failure.forbidden for failure in _unwatched_workloads(case, context)):
        return "Its workloads could not be listed"
    unfinished = [
        each for each in target.in_use(context.facts.workloads.of(target.subject)) if not each.rolled_out
    ]
    names = [*(str(each.subject) for each in unfinished), *(f"revision {r}" for r in target.new_revisions)]
    return f"The rollout of {some(names)} is not done" if names else ""


def may_be_unseen(case: Case, context: Context) -> bool:
    """Its status does not say which spec it is of, and no workload has been written since its last edit."""
    edited, workloads = case.target.spec_written or 0, context.facts.workloads.of(case.target.subject)
    is_edited = case.history.spec_changed and not case.target.tracks_generation
    return bool(is_edited) and not any(each.spec_written >= edited for each in workloads)


def _is_too_early(case: Case, context: Context) -> bool:
    """An edit need not change any workload, so without evidence we give its controller a little time."""
    target, workloads = case.target, context.facts.workloads.of(case.target.subject)
    running = [each for workload in workloads for each in workload.runs]
    # KServe adds a tag to an image that has none.
    lags = workloads and not all(any(r.startswith(asked) for r in running) for asked in target.asks_to_run)
    is_away = any(not each.available for each in deployments_of(target, context))
    age = context.now - case.history.spec_changed
    return age < (context.startup(target) if lags or is_away else context.patience / 4)


def _is_blocked(case: Case, context: Context) -> bool:
    stuck = case.verdict.reconcile_finding
    if unmet_needs(case.target, context) and case.target.ready is not True:
        return True
    # What is wrong may be left from the spec before.
    if context.now - case.history.spec_changed < context.patience:
        return False
    if stuck and stuck.reason in _MAY_PASS:
        with suppress(NotYet):
            return pod_cause(case.target, context).hopeless
        return False
    return stuck is not None
