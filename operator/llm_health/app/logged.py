"""Joins what the controllers' logs say to what the objects say, so that one cause makes one finding."""

from dataclasses import replace

from llm_health.detectors.causes.needs import MAX_RETRY_PAUSE
from llm_health.detectors.causes.pods import crashes
from llm_health.detectors.evaluator import Evaluator
from llm_health.detectors.reconcile.symptoms import goes_on
from llm_health.kinds import KINDS, crd_named
from llm_health.logs.counted import Counted
from llm_health.logs.ledger import Tally
from llm_health.model.findings import Finding, Layer, Reason, Reconcile, Subject, Topic
from llm_health.model.objects import ControllerDeployment
from llm_health.model.steps import Step
from llm_health.state.case import Case
from llm_health.text import sentences

# If this much of an error's end is in a message, the message has it already.
_TELLING_END = 40


def join_logs(found: list[Counted], evaluator: Evaluator) -> list[Finding]:
    """Adds to the evaluator's findings, and gives those for which it has no subject."""
    context, rest, joined = evaluator.context, [], set()
    for each in sorted(found, key=lambda each: each.tally.last, reverse=True):
        finding, subject = each.finding, each.finding.subject
        if case := evaluator.cases.get(subject):
            # The latest failure that adds anything is enough.
            if case not in joined and _join_target(each, case, evaluator):
                joined.add(case)
        elif finding.reason is Reason.CONTROLLER_DOWN and (deployment := _deployment(subject, evaluator)):
            rest += _join_controller(each, deployment, evaluator)
        elif finding.reason is Reason.PROCESS_FAILING and _join_crash(each, evaluator):
            continue
        elif _stands_alone(each, evaluator):
            rest.append(finding)
    told = {answer.subject for answer in context.shared.values() if answer.finding}
    return [finding for finding in rest if finding.subject not in told]


def _goes_on(tally: Tally, evaluator: Evaluator) -> bool:
    return goes_on(tally.first.time, tally.last.time, evaluator.context)


def _with_log(known: Finding, logged: Counted, lead: str) -> Finding:
    why = known.why
    if logged.tally.error.rpartition(": ")[2][-_TELLING_END:] in known.story:
        return known
    return known.explained(
        layer=logged.finding.layer if why.layer is Layer.CONTROLLER and not why.cause else why.layer,
        cause=sentences(why.cause, f"{lead}: {logged.finding.story}"),
        step=Step(command=logged.finding.command) if why.step.finds_log else why.step,
    )


def _join_target(logged: Counted, case: Case, evaluator: Evaluator) -> bool:
    target, tally, known = case.target, logged.tally, case.verdict.reconcile_finding
    became_ready = (target.ready_changed or 0) if target.ready else 0
    # A terminal error is not tried again, and stands until the spec changes.
    stands = not target.ready and tally.last.time >= (target.spec_written or 0) and tally.is_terminal
    is_since = tally.last.time >= max(target.created, became_ready)
    is_current = is_since and (stands or _goes_on(tally, evaluator))
    # An older failure is still the best that we have where the objects are stuck for no known cause, or mute.
    open_question = known.layer is Layer.CONTROLLER if known else case.verdict.reconcile is Reconcile.UNKNOWN
    if not (is_current or (open_question and is_since)):
        return False
    finding = _with_log(known, logged, "From its controller's log") if known else logged.finding
    case.verdict = replace(case.verdict, reconcile=Reconcile.STUCK, reconcile_finding=finding)
    return finding is not known


def _join_crash(logged: Counted, evaluator: Evaluator) -> bool:
    """A log that does not say whose it is belongs to the one model whose pod crashes, if only one does."""
    stuck = ((case, case.verdict.reconcile_finding) for case in evaluator.cases.values())
    crashing = [(case, known) for case, known in stuck if known and crashes(case.target, evaluator.context)]
    for case, known in crashing if len(crashing) == 1 else ():
        case.verdict = replace(case.verdict, reconcile_finding=_with_log(known, logged, "From the log"))
    return len(crashing) == 1


def _deployment(subject: Subject, evaluator: Evaluator) -> ControllerDeployment | None:
    """That of a pod, or the one that a file is named after."""
    fitting = (
        each
        for each in evaluator.context.facts.controllers.values()
        if each.subject.name in subject.name and subject.namespace in ("", each.subject.namespace)
    )
    return max(fitting, key=lambda each: len(each.subject.name), default=None)


def _join_controller(
    logged: Counted, deployment: ControllerDeployment, evaluator: Evaluator
) -> list[Finding]:
    context, key = evaluator.context, (deployment.subject, Topic.CONTROLLER)
    answer = context.shared.get(key)
    if answer and answer.finding:
        joined = _with_log(answer.finding, logged, "From its log")
        context.settle(context.shared | {key: replace(answer, finding=joined)})
        return []
    # One that ended once, and has run since, is up.
    is_over = answer and answer.proven and (logged.tally.count == 1 or not _goes_on(logged.tally, evaluator))
    return [] if is_over else [replace(logged.finding, subject=deployment.subject)]


def _stands_alone(logged: Counted, evaluator: Evaluator) -> bool:
    context, finding = evaluator.context, logged.finding
    facts, subject = context.facts, finding.subject
    if finding.reason is Reason.CRD_MISSING:
        return not facts.installed(crd_named(subject.name))
    if finding.layer is Layer.WEBHOOK and not subject.namespace:
        explained = context.open_findings(Topic.WEBHOOK) or context.open_findings(Topic.CONTROLLER)
        return not explained and _goes_on(logged.tally, evaluator)
    if finding.reason in (Reason.CONTROLLER_DOWN, Reason.PROCESS_FAILING):
        return not facts.targets or context.now - logged.tally.last.time <= MAX_RETRY_PAUSE
    if context.settings.namespaces and subject.namespace not in context.settings.namespaces:
        return False
    kind = next((each for each in KINDS if (each.group, each.kind) == subject[:2]), None)
    # An object of a kind that was collected has been deleted since, or was not selected.
    return not (kind and facts.sees(kind, subject.namespace)) and (
        not facts.targets or logged.tally.is_terminal or _goes_on(logged.tally, evaluator)
    )
