"""Targets that stand in front of a backend, and serve as it does unless their own state stops requests."""

from difflib import get_close_matches

from llm_health.detectors.causes.carriers import authorizer_down, waits_for
from llm_health.detectors.context import Context
from llm_health.detectors.reconcile.references import may_exist
from llm_health.detectors.serving.providers import judge_as
from llm_health.detectors.serving.words import State
from llm_health.kinds import KINDS
from llm_health.model.evidence import Names, Unreadable
from llm_health.model.findings import Explanation, Finding, Layer, Reason, Serving, Severity, Subject
from llm_health.model.steps import MEND_THE_NAME
from llm_health.model.target import Obstacle, Target
from llm_health.state.case import Case
from llm_health.text import printable_name, sentences

# Past this many, to look for a misspelling would cost more than it tells.
_MAX_NAMES_COMPARED = 200


def obstacle_of(case: Case, context: Context) -> Obstacle | None:
    """A backend that is stopped has no route, and that is no fault of what stands in front of it."""
    target, facts = case.target, context.facts
    backend = facts.targets.get(case.probed_as) if case.probed_as else None
    if backend and backend.stopped:
        return None
    obstacle = (None if backend else _no_backend(target, context)) or KINDS[target.resource].obstacle(
        target, backend, facts
    )
    if not obstacle:
        return None
    backend_ready = backend.ready_changed if backend and backend.ready else None
    # Its status may have failed for the backend's sake until that turned Ready.
    changes = (target.ready_changed, backend_ready, obstacle.since)
    proof = max(filter(None, changes), default=None) if obstacle.since or not target.ready else None
    return obstacle._replace(since=case.history.timers.since(obstacle.why.symptom, context.now, proof))


def _no_backend(target: Target, context: Context) -> Obstacle | None:
    facts, wanted = context.facts, target.backends
    watched = not context.settings.selector and any(facts.sees(b.resource, b.namespace) for b in wanted)
    # What is not watched is looked up only for a target in trouble.
    if not wanted or not (watched or target.failing) or any(may_exist(b, target, context) for b in wanted):
        return None
    lists = (
        facts.evidence.ask(Names(b.resource, b.namespace)) for b in wanted if facts.installed(b.resource)
    )
    names = sorted(name for found in lists if not isinstance(found, Unreadable) for name in found)
    alike = get_close_matches(wanted[0].name[:253], names, 1) if len(names) <= _MAX_NAMES_COMPARED else []
    cause = sentences(
        f"It names the {printable_name(str(wanted[0].subject))}", *(f"There is one named {n}" for n in alike)
    )
    why = Explanation(Layer.CONTROLLER, "Its backend does not exist", cause, MEND_THE_NAME)
    # Whoever deleted it wants no more requests to reach it.
    return Obstacle(Reason.REFERENCE_MISSING, why, pages=False)


def judge_front(case: Case, backend: Case | None, context: Context) -> State:
    target = case.target
    if target.deleted or target.unreadable:
        return State(Serving.UNKNOWN)
    behind = judge_as(target.subject, backend) if backend else State(Serving.UNKNOWN)
    if behind.serving in (Serving.STOPPED, Serving.IDLE, Serving.DOWN):
        return behind
    if (found := obstacle_of(case, context)) and found.stops_requests:
        return _stopped_by(found, case, context)
    gateway = target.gateway or (backend.verdict.gateway if backend else None)
    if target.ready and (outage := authorizer_down(gateway, context, or_unknown=True)):
        return _down(case, waits_for(outage.subject)._replace(layer=Layer.AUTH), outage.since, pages=True)
    return behind


def _stopped_by(obstacle: Obstacle, case: Case, context: Context) -> State:
    if case.starting:
        return State(Serving.STARTING)
    # One subscription may be replacing another.
    if context.now - obstacle.since < context.patience:
        return State(Serving.UNKNOWN)
    target = case.target
    # Its other conditions keep their time, so a Ready that is younger than they are has fallen.
    fell = case.history.was_ready or (target.ready_changed or 0) > (target.first_reconciled or 0) + 1
    pages = obstacle.pages and fell
    why, first = obstacle.why, _first_hit(case, obstacle, context) if pages else None
    why = why._replace(cause=sentences(why.symptom, why.cause), brief=why.symptom, caused_by=first)
    return _down(case, why, obstacle.since, pages)


def _first_hit(case: Case, obstacle: Obstacle, context: Context) -> Subject | None:
    """One subscription may stop many, and only one of a namespace is to page. None for that one."""
    subject, now = case.target.subject, context.now
    key = (subject.namespace, obstacle.why.symptom, obstacle.why.step)
    first, seen = context.first_hit.get(key, (subject, now))
    if first != subject and now - seen < context.patience / 2:
        return first
    recent = {k: hit for k, hit in context.first_hit.items() if now - hit[1] < context.patience}
    context.first_hit = recent | {key: (subject, now)}
    return None


def _down(case: Case, why: Explanation, since: float, pages: bool) -> State:
    reason = Reason.ROUTE_ERROR if why.layer is Layer.AUTH else Reason.ROUTE_MISSING
    severity = Severity.CRITICAL if pages else Severity.WARNING
    why = why._replace(symptom="Its clients cannot reach its model")
    return State(Serving.DOWN, Finding(case.target.subject, reason, severity, since, why))
