"""Admission and conversion webhooks whose Service cannot answer."""

from collections.abc import Hashable, Iterator

from llm_health.detectors.clocks import Clocks
from llm_health.detectors.context import Context
from llm_health.detectors.controllers import is_in_doubt
from llm_health.detectors.duties import duties, known_deployments
from llm_health.model.evidence import DefinitionOf, HooksNamed, ServiceFault, Unreadable
from llm_health.model.findings import Answer, Finding, Layer, Reason, Severity, Topic, crd_subject
from llm_health.model.objects import Definition, Hook
from llm_health.text import sentences


def check_webhooks(context: Context, clocks: Clocks, trouble: bool) -> Iterator[Answer]:
    # The controllers serve the webhooks, so their Deployments change when an endpoint does.
    revisions = tuple(deployment.revision for deployment in context.facts.controllers.values())
    # The endpoint may be the later of the two to change.
    closely = trouble or bool(context.open_findings(Topic.CONTROLLER))
    for hook in _hooks(context, (revisions, _period(context) if trouble else 0)):
        until = None if closely or hook.subject in clocks else revisions
        faults = [context.facts.evidence.ask(ServiceFault(service), until=until) for service in hook.services]
        fault = next((fault for fault in faults if isinstance(fault, str) and fault), "")
        own_fault = fault and not _server_is_away(hook, context)
        finding = _webhook_finding(hook, fault, context, clocks) if own_fault else None
        proven = all(fault == "" for fault in faults)
        yield Answer(hook.subject, Topic.WEBHOOK, finding, proven, hook.uid, f"{hook.subject.group}/v1")


def _period(context: Context) -> int:
    """Configurations seldom change, and the largest CRD is megabytes long, so both are reread slowly."""
    return int(context.now // (4 * context.facts.evidence.max_age))


def _hooks(context: Context, until: Hashable) -> Iterator[Hook]:
    facts = context.facts
    if context.open_findings(Topic.WEBHOOK):
        until = _period(context)
    for name in (name for controller in context.controllers.values() for name in controller.webhooks):
        found = facts.evidence.ask(HooksNamed(name), until=until)
        yield from () if isinstance(found, Unreadable) else found
    for kind in (kind for kind in context.kinds if len(kind.versions) > 1 and facts.installed(kind)):
        definition = facts.evidence.ask(DefinitionOf(kind.name), until=until)
        if isinstance(definition, Definition) and definition.conversion.services:
            yield definition.conversion


def _webhook_finding(hook: Hook, fault: str, context: Context, clocks: Clocks) -> Finding | None:
    since = clocks.since(hook.subject, context.now)
    if context.now - since < context.patience and not context.once:
        return None
    converts = hook.subject == crd_subject(hook.subject.name)
    effect = (
        "Clients that use another version than the stored one get errors"
        if converts
        else "The API server refuses the writes that this webhook guards"
    )
    service = hook.services[0]
    return Finding(
        hook.subject,
        Reason.WEBHOOK_UNAVAILABLE,
        Severity.WARNING,
        Layer.WEBHOOK,
        sentences(
            f"Its {'conversion' if converts else 'admission'} webhook cannot answer: {fault}",
            effect,
            f"Run: kubectl get services,endpointslices,pods -n {service.namespace}",
        ),
        since,
        detail=sentences(f"It cannot answer: {fault}", effect),
    )


def _server_is_away(hook: Hook, context: Context) -> bool:
    """Then the controller's own finding covers all of its webhooks."""
    return any(
        context.open_finding(deployment.subject, Topic.CONTROLLER) or is_in_doubt(deployment, context)
        for deployment in known_deployments(context)
        if hook.subject.name
        in (*context.controllers[deployment.controller].webhooks, *duties(deployment, context))
    )
