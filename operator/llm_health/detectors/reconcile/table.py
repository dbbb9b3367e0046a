"""Whether a symptom has lasted long enough to be a stuck reconcile, and what to say of it."""

from collections.abc import Callable
from dataclasses import replace

from llm_health.detectors.causes.commands import describe, next_step
from llm_health.detectors.causes.duties import deployments_of, log_step
from llm_health.detectors.causes.pods import pod_cause
from llm_health.detectors.causes.table import Trouble, with_cause
from llm_health.detectors.context import Context
from llm_health.detectors.platform.controllers import is_in_doubt
from llm_health.detectors.reconcile.migration import schema_objections
from llm_health.detectors.reconcile.references import may_exist
from llm_health.detectors.reconcile.symptoms import Symptom, symptoms
from llm_health.detectors.serving.words import recent_change
from llm_health.model.evidence import Namespace, NamespaceOf, NotYet
from llm_health.model.findings import Explanation, Finding, Layer, Reason, Reconcile, Severity
from llm_health.model.objects import WarningEvent, Workload
from llm_health.model.resources import GATEWAYS, HTTP_ROUTES
from llm_health.model.steps import MEND_THE_NAME, kubectl
from llm_health.model.target import Condition, ConditionClass, Obstacle, Reference, Target
from llm_health.state.case import Case
from llm_health.text import elapsed, printable_name, sentences, some

# A working controller would end these by itself.
_WAITS_FOR_CONTROLLER = (Reason.DELETION_STUCK, Reason.MIGRATION_STUCK, Reason.RECONCILE_NOT_OBSERVED)
_SHOWS_IN_PODS = (Reason.STARTUP_STALLED, Reason.NOT_READY, Reason.ROLLOUT_STALLED)
_BRIEFS = {
    Reason.DELETION_STUCK: "A finalizer holds its deletion",
    Reason.MIGRATION_STUCK: "It lacks its migrated objects",
    Reason.RECONCILE_NOT_OBSERVED: "Its controller has not acted on its latest spec",
    Reason.RECONCILE_FAILING: "Its controller keeps posting Warning Events",
    Reason.STARTUP_STALLED: "It has never been Ready",
    Reason.NOT_READY: "It is no longer Ready",
    Reason.ROLLOUT_STALLED: "Its rollout makes no progress",
    Reason.RECONCILE_FLAPPING: "Its status keeps changing with no change of spec",
}


def judge_reconcile(case: Case, context: Context) -> tuple[Reconcile, Finding | None]:
    target = case.target
    if target.unreadable or not (
        context.captured or context.facts.sees(target.resource, target.subject.namespace)
    ):
        return Reconcile.UNKNOWN, None
    case.history.timers.new_pass()
    context.facts.evidence.take_gaps()
    present = list(symptoms(case, context))
    case.waiting_since = min((s.since for s in present if s.reason in _WAITS_FOR_CONTROLLER), default=None)
    pending = False
    for symptom in present:
        lasted = context.now - symptom.since >= context.settings.stuck.after
        # Someone who asks now wants to know now that a pod cannot start.
        if context.eager and not lasted and symptom.reason in _SHOWS_IN_PODS:
            lasted = pod_cause(target, context).hopeless
        # Flapping is counted over a window of its own.
        if not lasted and symptom.reason is not Reason.RECONCILE_FLAPPING:
            pending = True
        elif why := _explain(case, symptom, context):
            return Reconcile.STUCK, _finding(case, symptom, why, context)
        else:
            pending |= symptom.reason not in (Reason.MIGRATION_STUCK, Reason.REFERENCE_MISSING)
    backend = context.facts.targets.get(case.probed_as) if target.backends and case.probed_as else None
    if pending or (backend and target.ready is False and not backend.stopped):
        return Reconcile.PROGRESSING, None
    claims_nothing = target.expects_status and target.ready is None and not target.stopped
    return Reconcile.UNKNOWN if claims_nothing else Reconcile.OK, None


def _explain(case: Case, symptom: Symptom, context: Context) -> Explanation | None:
    if isinstance(sign := symptom.sign, Obstacle):
        return sign.why._replace(brief=sign.why.symptom)
    return _EXPLANATIONS[symptom.reason](case, symptom, context)


def _finding(case: Case, symptom: Symptom, why: Explanation, context: Context) -> Finding:
    target, reason, evidence = case.target, symptom.reason, context.facts.evidence
    namespace = evidence.ask(NamespaceOf(home := target.subject.namespace))
    # An Event's note is written once, so it waits for a cause that is about to be known.
    if not case.verdict.reconcile_finding and _cause_is_pending(target, reason, context):
        raise NotYet
    # No start is stalled where it serves, and its controller is only late to say so.
    if reason is Reason.STARTUP_STALLED and _serves_all_the_same(case, context):
        reason = Reason.NOT_READY
    finding = Finding(target.subject, reason, Severity.WARNING, symptom.since, why)
    if isinstance(namespace, Namespace) and namespace.deleted:
        why = Explanation(
            Layer.CONTROLLER,
            f"Its namespace {home} has been terminating for {elapsed(context.now - namespace.deleted)},"
            " and refuses all that the controller tries to create there",
            sentences(why.symptom, why.cause),
            kubectl("describe namespace {}", home),
            "Its namespace is terminating",
        )
        finding = replace(finding, reason=Reason.NAMESPACE_TERMINATING, why=why)
    else:
        finding = with_cause(finding, _trouble(target, symptom), case, context)
    why, gaps = finding.why, evidence.take_gaps()
    if finding.reason in _WAITS_FOR_CONTROLLER and not why.caused_by:
        gaps |= context.shared_gaps
    # The CLI lists them once, at its end.
    unsaid = [] if context.once else sorted(gap for gap in gaps if gap not in why.cause)
    return finding.explained(
        cause=sentences(why.cause, *unsaid[:3]),
        step=why.step or log_step(target, context),
        brief=sentences(why.brief or _in_brief(symptom), recent_change(case, symptom.since)),
    )


def _trouble(target: Target, symptom: Symptom) -> Trouble:
    # With its backend Ready, the status may only be stale.
    is_behind = isinstance(symptom.sign, Obstacle) and symptom.reason is Reason.NOT_READY
    if isinstance(symptom.sign, Obstacle) and not target.expects_status and not symptom.sign.why.step:
        return Trouble.ROUTE_UNWRITTEN
    if symptom.reason in _WAITS_FOR_CONTROLLER or is_behind:
        return Trouble.RECONCILE_WAITS
    mentions_webhook = any("webhook" in condition.message for condition in target.failing)
    return Trouble.WEBHOOK_FAILS if mentions_webhook else Trouble.RECONCILE_FAILS


def _in_brief(symptom: Symptom) -> str:
    if isinstance(symptom.sign, Reference):
        return f"It names a {symptom.sign.resource.kind} that does not exist"
    if isinstance(symptom.sign, Condition):
        reason = symptom.sign.reason
        return f"{symptom.sign.type} is failing" + (f" ({reason})" if reason.isalnum() else "")
    return _BRIEFS[symptom.reason]


def _cause_is_pending(target: Target, reason: Reason, context: Context) -> bool:
    can_wait = reason in _WAITS_FOR_CONTROLLER and not context.once
    doubted = can_wait and any(is_in_doubt(each, context) for each in deployments_of(target, context))
    return context.shared_pending or doubted


def _age(symptom: Symptom, context: Context) -> str:
    return elapsed(context.now - symptom.since)


def _deletion(case: Case, symptom: Symptom, context: Context) -> Explanation:
    def with_owner(finalizer: str) -> str:
        owners = (
            f"{finalizer}, which {controller.name} should remove"
            for controller in context.controllers.values()
            if controller.removes(finalizer)
        )
        return next(owners, f"{finalizer}, whose controller is unknown to us")

    held = some(map(with_owner, case.target.finalizers))
    cause = f"It is held by the finalizer {printable_name(held, 400)}" if held else ""
    said = f"The object was deleted {_age(symptom, context)} ago, and is still there"
    return Explanation(Layer.CONTROLLER, said, cause)


def _migration(case: Case, symptom: Symptom, context: Context) -> Explanation | None:
    absent = [s for s in case.target.successors if not may_exist(s.reference, case.target, context)]
    if not absent:
        return None
    kinds = " and ".join(successor.reference.resource.kind for successor in absent)
    step = log_step(case.target, context)
    step = replace(step, advice=sentences("Only the controller's log can say why", step.advice))
    why = schema_objections(absent, context) or Explanation(Layer.CONTROLLER, step=step)
    return why._replace(symptom=f"After {_age(symptom, context)} it still lacks its migrated {kinds}")


def _not_observed(case: Case, symptom: Symptom, context: Context) -> Explanation | None:
    target, age = case.target, _age(symptom, context)
    if context.is_queued(target):
        return None
    said = (
        f"It was asked to stop {age} ago, and its pods still run"
        if symptom.sign == "stop"
        else f"It has had no status for {age}"
        if target.observed_generation is None
        else f"Its generation is {target.generation}, but for {age} its status has been that of"
        f" generation {target.observed_generation}"
    )
    cause = "Its controller is not running, or fails before it can write the status"
    return Explanation(Layer.CONTROLLER, said, cause)


def _reference(case: Case, symptom: Symptom, context: Context) -> Explanation | None:
    sign, step = symptom.sign, MEND_THE_NAME
    if isinstance(sign, Condition):
        stop = ", so its stop has not taken effect" if case.target.stopped else ""
        return Explanation(sign.layer, f"It names something that does not exist{stop}", str(sign), step)
    assert isinstance(sign, Reference)
    if may_exist(sign, case.target, context):
        return None
    layer = Layer.GATEWAY if sign.resource in (GATEWAYS, HTTP_ROUTES) else Layer.CONTROLLER
    return Explanation(
        layer, f"It names the {printable_name(str(sign.subject))}, which does not exist", "", step
    )


def _failing(case: Case, symptom: Symptom, context: Context) -> Explanation:
    sign = symptom.sign
    cause = f"The latest Warning Event says: {sign.message}" if isinstance(sign, WarningEvent) else str(sign)
    said = f"Its reconcile has been failing for {_age(symptom, context)}"
    return Explanation(Layer.CONTROLLER, said, cause)


def _unready(case: Case, symptom: Symptom, context: Context) -> Explanation | None:
    target, age = case.target, _age(symptom, context)
    pods, workloads = pod_cause(target, context), context.facts.workloads.of(target.subject)
    short = [workload for workload in workloads if workload.is_short]
    # A replica that is added beside ready ones needs as long to load as the first did.
    loading = symptom.reason is Reason.STARTUP_STALLED or (short and all(each.ready for each in short))
    deepest = next((Explanation(each.layer, cause=str(each)) for each in target.failing), Explanation())
    if loading and not _is_hopeless(target, pods) and context.now - symptom.since < context.startup(target):
        return None
    if _has_its_pods(case, context):
        # An Event's note is written once, so it waits for the first probe.
        if (workloads and not case.record.route.last and not context.captured) or context.is_queued(target):
            return None
        if _serves_all_the_same(case, context):
            cause = sentences("Its status is stale, or names a fault that stops no request", deepest.cause)
            return Explanation(Layer.CONTROLLER, f"It serves, but has not been Ready for {age}", cause)
    fell = symptom.reason is Reason.NOT_READY
    said = f"It was Ready, and has not been for {age}" if fell else f"It is not Ready {age} after its start"
    # A pod's own state says more than the condition that follows from it.
    if pods.has_layer:
        return pods._replace(symptom=said)
    if case.plan and case.plan.no_route and not short:
        return Explanation(Layer.GATEWAY, said, case.plan.no_route, next_step(Layer.GATEWAY, target))
    return Explanation(deepest.layer, said, sentences(pods.cause, deepest.cause), pods.step)


def _is_hopeless(target: Target, pods: Explanation) -> bool:
    """A status says so after one crash already, so a pod that we can see knows better."""
    blocked = any(each.fault is ConditionClass.BLOCKED for each in target.failing[:1])
    return pods.hopeless if pods.has_layer else blocked


def _has_its_pods(case: Case, context: Context) -> bool:
    pods, workloads = pod_cause(case.target, context), context.facts.workloads.of(case.target.subject)
    lacks = pods.has_layer or _is_hopeless(case.target, pods) or any(each.is_short for each in workloads)
    return bool(case.plan) and not lacks


def _serves_all_the_same(case: Case, context: Context) -> bool:
    record = case.record
    serves = (record.route.proven or record.says_ready) and not record.route.all_fail.open
    return serves and _has_its_pods(case, context)


def _rollout(case: Case, symptom: Symptom, context: Context) -> Explanation | None:
    workload = symptom.sign if isinstance(symptom.sign, Workload) else None
    pods = pod_cause(case.target, context)
    # A Deployment's deadline is ten minutes, and a large model may need longer to load.
    overdue = context.now - symptom.since >= context.startup(case.target)
    if not (pods.hopeless or overdue or (workload and workload.past_deadline and not pods.has_layer)):
        return None
    rolled = workload.subject if workload else f"revision {symptom.sign}"
    said = f"The rollout of {rolled} has made no progress for {_age(symptom, context)}"
    layer = pods.layer if pods.has_layer else Layer.WORKLOAD
    return pods._replace(
        layer=layer, symptom=said, step=pods.step or describe((workload or case.target).subject)
    )


def _flapping(case: Case, symptom: Symptom, context: Context) -> Explanation:
    if symptom.sign == "flips":
        said, condition = "Ready keeps flipping with no change of spec", case.history.fell_for
        if not condition:
            return Explanation(Layer.UNKNOWN, said)
        cause = f"It last fell for {condition.type} ({condition.reason or 'no reason'})"
        return Explanation(
            condition.layer, said, cause + (f": {condition.message}" if condition.message else "")
        )
    said = f"Its status has been rewritten {case.history.rewrites[2]} times in {_age(symptom, context)}"
    cause = "The controller is in a hot loop, or two controllers are undoing each other's work"
    return Explanation(Layer.CONTROLLER, said, cause)


# None means that the evidence clears it, for now.
_EXPLANATIONS: dict[Reason, Callable[[Case, Symptom, Context], Explanation | None]] = {
    Reason.DELETION_STUCK: _deletion,
    Reason.MIGRATION_STUCK: _migration,
    Reason.RECONCILE_NOT_OBSERVED: _not_observed,
    Reason.REFERENCE_MISSING: _reference,
    Reason.RECONCILE_FAILING: _failing,
    Reason.STARTUP_STALLED: _unready,
    Reason.NOT_READY: _unready,
    Reason.ROLLOUT_STALLED: _rollout,
    Reason.RECONCILE_FLAPPING: _flapping,
}
