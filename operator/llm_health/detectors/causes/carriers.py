"""The controllers that every request passes, such as a payload processor or an authorizer."""

from llm_health.detectors.causes.commands import describe
from llm_health.detectors.context import Context
from llm_health.model.findings import Explanation, Finding, Layer, Severity, Subject, Topic


def waits_for(carrier: Subject) -> Explanation:
    cause = f"Every request passes {carrier}, which is down"
    return Explanation(Layer.CONTROLLER, "", cause, describe(carrier), cause, carrier)


def authorizer_down(gateway: Subject | None, context: Context, or_unknown: bool = False) -> Finding | None:
    """`or_unknown` takes one that does not say which Gateway asks it, unless it is a tenant's copy."""
    for finding in context.open_findings(Topic.CONTROLLER):
        if not (deployment := context.facts.controllers.get(finding.subject)):
            continue
        homes = context.controllers[deployment.controller].authorizes_from
        trusted = homes and finding.subject.namespace in (*homes, *context.settings.platform_namespaces)
        unknown = or_unknown and not (deployment.gateway or deployment.is_copy)
        if trusted and (unknown or (gateway and deployment.gateway == gateway)):
            return finding
    return None


def carrier_down(gateway: Subject | None, context: Context) -> Subject | None:
    """It runs beside its Gateway. One beside another Gateway must hide no outage of this one."""
    trusted = (*context.settings.platform_namespaces, gateway.namespace if gateway else "")
    down = (f.subject for f in context.open_findings(Topic.CONTROLLER) if f.severity is Severity.CRITICAL)
    for each in filter(None, map(context.facts.controllers.get, down)):
        is_ours = each.subject.namespace in trusted and each.gateway in (None, gateway)
        if is_ours and not context.controllers[each.controller].authorizes_from:
            return each.subject
    authorizer = authorizer_down(gateway, context)
    return authorizer.subject if authorizer else None
