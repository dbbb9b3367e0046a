"""The controllers that every request passes, such as a payload processor or an authorizer."""

from collections.abc import Iterator

from llm_health.detectors.causes.commands import describe
from llm_health.detectors.context import Context
from llm_health.model.findings import Explanation, Finding, Layer, Subject, Topic
from llm_health.model.objects import ControllerDeployment


def waits_for(carrier: Subject) -> Explanation:
    cause = f"Every request passes {carrier}, which is down"
    return Explanation(Layer.CONTROLLER, "", cause, describe(carrier), cause, carrier)


def authorizers(
    gateway: Subject | None, context: Context, or_unknown: bool
) -> Iterator[ControllerDeployment]:
    """`or_unknown` takes one that does not say which Gateway asks it, unless it is a tenant's copy."""
    for each in context.facts.controllers.values():
        homes = context.controllers[each.controller].authorizes_from
        trusted = homes and each.subject.namespace in (*homes, *context.settings.platform_namespaces)
        unknown = or_unknown and not (each.gateway or each.is_copy)
        if trusted and (unknown or (gateway and each.gateway == gateway)):
            yield each


def authorizer_down(gateway: Subject | None, context: Context, or_unknown: bool = False) -> Finding | None:
    known = authorizers(gateway, context, or_unknown)
    return next(filter(None, (context.open_finding(each.subject, Topic.CONTROLLER) for each in known)), None)


def carriers(gateway: Subject | None, context: Context) -> Iterator[ControllerDeployment]:
    """They run beside their Gateway. One beside another Gateway must hide no outage of this one."""
    trusted = (*context.settings.platform_namespaces, gateway.namespace if gateway else "")
    for each in context.facts.controllers.values():
        controller = context.controllers[each.controller]
        is_ours = each.subject.namespace in trusted and each.gateway in (None, gateway)
        if is_ours and controller.carries_requests and not controller.authorizes_from:
            yield each


def carrier_down(gateway: Subject | None, context: Context, or_unknown: bool = False) -> Subject | None:
    findings = (context.open_finding(each.subject, Topic.CONTROLLER) for each in carriers(gateway, context))
    down = next(filter(None, findings), None) or authorizer_down(gateway, context, or_unknown)
    return down.subject if down else None
