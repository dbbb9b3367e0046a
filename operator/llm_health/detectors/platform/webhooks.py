"""Admission and conversion webhooks whose Service cannot answer."""

from collections.abc import Hashable, Iterator

from llm_health.detectors.causes.duties import duties, known_deployments
from llm_health.detectors.context import Context
from llm_health.detectors.platform.controllers import is_in_doubt
from llm_health.model.evidence import DefinitionOf, HooksNamed, ServiceFault, Unreadable
from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Severity,
    Topic,
    TopicStatus,
    crd_subject,
)
from llm_health.model.objects import Definition, Hook
from llm_health.model.steps import kubectl
from llm_health.state.timers import SymptomTimers
from llm_health.text import sentences


def check_webhooks(context: Context, timers: SymptomTimers, trouble: bool) -> Iterator[TopicStatus]:
    revisions = _revisions(context)
    # The endpoint may be the later of the two to change.
    closely = trouble or bool(context.open_findings(Topic.CONTROLLER))
    for hook in hooks(context, trouble):
        until = None if closely or hook.subject in timers else revisions
        faults = [context.facts.evidence.ask(ServiceFault(service), until=until) for service in hook.services]
        fault = next((fault for fault in faults if isinstance(fault, str) and fault), "")
        own_fault = fault and not _server_is_away(hook, context)
        finding = _webhook_finding(hook, fault, context, timers) if own_fault else None
        proven = all(fault == "" for fault in faults)
        yield TopicStatus(hook.subject, Topic.WEBHOOK, finding, proven, hook.uid, f"{hook.subject.group}/v1")


def _revisions(context: Context) -> Hashable:
    """The controllers serve the webhooks, so their Deployments change when an endpoint does."""
    return tuple(deployment.revision for deployment in context.facts.controllers.values())


def _stamp(context: Context, trouble: bool) -> Hashable:
    """Configurations seldom change, and the largest CRD is megabytes long, so both are reread slowly."""
    facts, length = context.facts, 4 * context.facts.evidence.max_age
    period = int(context.now // length)
    if context.open_findings(Topic.WEBHOOK):
        return period
    # A new controller's webhooks may come after it. It may also be a tenant's, who must not set our pace.
    awaited = len(facts.candidates) > len(facts.controllers) and context.now - facts.stranger_changed < length
    return _revisions(context), period if trouble or awaited else 0


def hooks(context: Context, trouble: bool) -> Iterator[Hook]:
    """The controllers' webhook configurations, and the watched CRDs that have a conversion webhook."""
    facts, until = context.facts, _stamp(context, trouble)
    for name in (name for controller in context.controllers.values() for name in controller.webhooks):
        found = facts.evidence.ask(HooksNamed(name), until=until)
        yield from () if isinstance(found, Unreadable) else found
    for kind in (kind for kind in context.kinds if len(kind.versions) > 1 and facts.installed(kind)):
        definition = facts.evidence.ask(DefinitionOf(kind.name), until=until)
        if isinstance(definition, Definition) and definition.conversion.services:
            yield definition.conversion


def _webhook_finding(hook: Hook, fault: str, context: Context, timers: SymptomTimers) -> Finding | None:
    since = timers.since(hook.subject, context.now)
    if context.now - since < context.patience and not context.once:
        return None
    converts = hook.subject == crd_subject(hook.subject.name)
    effect = (
        "Clients that use another version than the stored one get errors"
        if converts
        else "The API server refuses the writes that this webhook guards"
    )
    why = Explanation(
        Layer.WEBHOOK,
        f"Its {'conversion' if converts else 'admission'} webhook cannot answer: {fault}",
        effect,
        kubectl("get services,endpointslices,pods -n {}", hook.services[0].namespace),
        sentences(f"It cannot answer: {fault}", effect),
    )
    return Finding(hook.subject, Reason.WEBHOOK_UNAVAILABLE, Severity.WARNING, since, why)


def _server_is_away(hook: Hook, context: Context) -> bool:
    """Then the controller's own finding covers all of its webhooks."""
    return any(
        context.open_finding(deployment.subject, Topic.CONTROLLER) or is_in_doubt(deployment, context)
        for deployment in known_deployments(context)
        if hook.subject.name
        in (*context.controllers[deployment.controller].webhooks, *duties(deployment, context))
    )
