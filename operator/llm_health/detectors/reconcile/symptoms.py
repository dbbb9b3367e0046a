"""The signs that a reconcile may be stuck, and since when. Seeing them costs no request."""

from collections.abc import Iterator
from typing import NamedTuple

from llm_health.detectors.causes.duties import deployments_of
from llm_health.detectors.causes.needs import MAX_RETRY_PAUSE, warnings_of
from llm_health.detectors.context import Context
from llm_health.detectors.serving.backends import obstacle_of
from llm_health.kinds import KINDS
from llm_health.kinds.controllers import SKIPS_UNUSED_PROVIDERS
from llm_health.kinds.kind import ServesAs
from llm_health.model.findings import Reason
from llm_health.model.objects import WarningEvent
from llm_health.model.resources import EXTERNAL_PROVIDERS
from llm_health.model.target import ConditionClass
from llm_health.state.case import Case
from llm_health.state.history import FLIPS_THAT_MAKE_FLAPPING, MAX_REWRITE_GAP, only_its_rollout_stalls

_REWRITES_THAT_MAKE_A_LOOP = 5


class Symptom(NamedTuple):
    reason: Reason
    since: float
    # What shows it: a condition, an Event, a reference, a workload or a revision.
    sign: object = None


def symptoms(case: Case, context: Context) -> Iterator[Symptom]:
    """In the order in which they take precedence."""
    target, timers, now = case.target, case.history.timers, context.now
    if target.deleted:
        yield Symptom(Reason.DELETION_STUCK, target.deleted)
        return
    yield from _unmigrated(case, context)
    observed = target.observed_generation
    if _awaits_status(case, context):
        proof = target.created if observed is None else target.spec_written
        # A controller that keeps up with a stream of edits is always a step behind, but never the same step.
        yield Symptom(Reason.RECONCILE_NOT_OBSERVED, timers.since(("unobserved", observed), now, proof))
    if case.history.stopped:
        return
    if KINDS[target.resource].serves_as is ServesAs.BACKEND:
        if found := obstacle_of(case, context):
            yield Symptom(found.reason, found.since, found)
        return
    if not case.probed_as and (found := KINDS[target.resource].obstacle(target, None, context.facts)):
        # What once had its route may have lost it at any time.
        proof = None if case.history.was_ready else target.spec_written or target.created
        yield Symptom(found.reason, timers.since(found.why.symptom, now, proof), found)
    yield from _missing_references(case, context)
    if target.stopped:
        yield Symptom(Reason.RECONCILE_NOT_OBSERVED, timers.since("stop", now, target.spec_written), "stop")
    if error := target.first_failing(ConditionClass.ERROR):
        yield Symptom(Reason.RECONCILE_FAILING, timers.since("error", now, error.since), error)
    elif warning := _repeated_warning(case, context):
        yield Symptom(Reason.RECONCILE_FAILING, warning.first, warning)
    if not case.history.asleep:
        yield from _unready(case, context)
    yield from _flapping(case, context)


def _awaits_status(case: Case, context: Context) -> bool:
    target = case.target
    if not target.expects_status or (target.observed_generation or 0) >= max(target.generation, 1):
        return False
    unused = target.resource == EXTERNAL_PROVIDERS and target.subject not in context.users
    return not (
        unused and any(d.controller == SKIPS_UNUSED_PROVIDERS for d in deployments_of(target, context))
    )


def _unmigrated(case: Case, context: Context) -> Iterator[Symptom]:
    facts, history = context.facts, case.history
    references = [successor.reference for successor in case.target.successors]
    if not references or not all(facts.installed(reference.resource) for reference in references):
        return
    if all(facts.has(reference.subject) for reference in references):
        history.migrated = True
        return
    installed = max(facts.crds[reference.resource.name].since for reference in references)
    proof = None if history.migrated else max(case.target.created, installed)
    yield Symptom(Reason.MIGRATION_STUCK, history.timers.since("unmigrated", context.now, proof))


def _missing_references(case: Case, context: Context) -> Iterator[Symptom]:
    target, facts, timers = case.target, context.facts, case.history.timers
    if condition := target.first_failing(ConditionClass.REFERENCE):
        yield Symptom(
            Reason.REFERENCE_MISSING, timers.since("reference", context.now, condition.since), condition
        )
    # An object that is Ready may have lost the thing at any time, so only a failing one proves an age.
    proof = target.failing[0].since if target.failing else None
    for reference in target.references:
        watched = bool(reference.namespace)
        absent = facts.sees(reference.resource, reference.namespace) and not facts.has(reference.subject)
        # What is not watched is looked up only for a target in trouble.
        if absent if watched else target.failing:
            yield Symptom(Reason.REFERENCE_MISSING, timers.since(reference, context.now, proof), reference)


def _repeated_warning(case: Case, context: Context) -> WarningEvent | None:
    """The latest, stretched back over the run of Warning Events that it belongs to."""
    events = warnings_of(case.target, context.facts)
    if not events:
        return None
    after = context.settings.stuck.after
    events.sort(key=lambda event: event.last, reverse=True)
    run, target = events[0], case.target
    if run.final and not target.ready and run.last >= max(case.history.spec_changed, target.created) - 1:
        return run
    for event in events[1:]:
        if run.first - event.last <= after:
            run = run._replace(first=min(run.first, event.first), repeats=run.repeats + event.repeats)
    lasted = run.repeats >= 3 and run.last - run.first >= after
    fixed = case.history.became_ready > run.last
    return run if lasted and goes_on(run.first, run.last, context) and not fixed else None


def goes_on(first: float, last: float, context: Context) -> bool:
    """Retries double their pause, so the next is due within the time that the failure has lasted."""
    return context.now - last <= max(context.settings.stuck.after, min(1.1 * (last - first), MAX_RETRY_PAUSE))


def _unready(case: Case, context: Context) -> Iterator[Symptom]:
    target, history, now = case.target, case.history, context.now
    workloads = context.facts.workloads.of(target.subject)
    if target.ready is False and not only_its_rollout_stalls(target, workloads):
        if history.fell(target, workloads, context.startup(target)):
            yield Symptom(Reason.NOT_READY, history.timers.since("unready", now, target.ready_changed))
        else:
            history.timers.since("starting", now)
            yield Symptom(Reason.STARTUP_STALLED, history.began(target, workloads))
    for revision in target.new_revisions:
        # If its image cannot be found, it has no workload.
        changed = max(target.spec_written or 0, history.spec_changed, target.ready_changed or 0)
        began = next((each.created for each in workloads if each.revision == revision), changed)
        yield Symptom(Reason.ROLLOUT_STALLED, history.timers.since(("new", revision), now, began), revision)
    for workload in target.in_use(workloads):
        if workload.rolling:
            step = (workload.subject, workload.updated, workload.ready)
            yield Symptom(
                Reason.ROLLOUT_STALLED, history.timers.since(step, now, workload.progressed), workload
            )


def _flapping(case: Case, context: Context) -> Iterator[Symptom]:
    flips, after, now = case.history.flips, context.settings.stuck.after, context.now
    timers = case.history.timers
    first, last, count = case.history.rewrites
    # Once it flaps, it is over only when Ready has held still for a whole window.
    edge = (
        flips[-1:]
        if "flapping" in timers
        else flips[-FLIPS_THAT_MAKE_FLAPPING : 1 - FLIPS_THAT_MAKE_FLAPPING]
    )
    # Ready falls with each restart, and those have a finding of their own.
    if edge and now - edge[0] <= 2 * after and not case.record.restarts.are_too_many(now):
        yield Symptom(Reason.RECONCILE_FLAPPING, timers.since("flapping", now, flips[0]), "flips")
    elif count >= _REWRITES_THAT_MAKE_A_LOOP and last - first >= after and now - last <= MAX_REWRITE_GAP:
        yield Symptom(Reason.RECONCILE_FLAPPING, first, "rewrites")
