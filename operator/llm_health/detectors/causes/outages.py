"""Ties a down target to the shared cause behind it, so that one outage makes one page."""

from collections.abc import Iterator
from dataclasses import replace

from llm_health.detectors.causes.commands import describe
from llm_health.detectors.causes.needs import unmet_needs
from llm_health.detectors.causes.table import Cause, missing_crd
from llm_health.detectors.context import Context
from llm_health.model.findings import Finding, Layer, Reason, Severity, Subject, Topic
from llm_health.model.objects import ControllerDeployment
from llm_health.model.resources import ALPHA_POOLS, GATEWAYS, HTTP_ROUTES, POOLS
from llm_health.model.steps import Step
from llm_health.model.target import ConditionClass, Target
from llm_health.text import sentences

# Where a fault of the Gateway may show. With no engine to ask, as for an external model, it has no layer.
MAY_BE_THE_GATEWAY = (Layer.GATEWAY, Layer.AUTH, Layer.UNKNOWN)
# Where a layer is named only because the engine works.
_BY_ELIMINATION = (Layer.GATEWAY, Layer.UNKNOWN, Layer.ENDPOINT_PICKER)
_ON_THE_REQUEST_PATH = (HTTP_ROUTES, GATEWAYS, POOLS, ALPHA_POOLS)


def attribute(finding: Finding, target: Target, gateway: Subject | None, context: Context) -> Finding:
    if finding.cause:
        return finding
    if not finding.pages:
        behind = gateway and finding.layer is Layer.GATEWAY and context.open_finding(gateway, Topic.GATEWAY)
        return replace(finding, cause=gateway) if behind else finding
    if finding.layer in _BY_ELIMINATION and (known := _known_cause(finding, target, gateway, context)):
        story = sentences(finding.symptom, known.sentence, known.next_step.advice)
        return replace(
            finding,
            cause=known.subject,
            layer=known.layer,
            story=story,
            command=known.next_step.command,
            detail=known.brief or finding.detail,
        )
    if finding.layer is Layer.AUTH and (outage := authorizer_down(gateway, context)):
        return replace(finding, cause=outage.subject)
    if gateway and finding.layer in MAY_BE_THE_GATEWAY and context.open_finding(gateway, Topic.GATEWAY):
        return replace(finding, cause=gateway)
    if finding.layer in (Layer.PROVIDER, Layer.UNKNOWN):
        return replace(finding, cause=target.provider)
    return finding


def _known_cause(finding: Finding, target: Target, gateway: Subject | None, context: Context) -> Cause | None:
    """What the cluster's objects already say, which beats a guess from the probes."""
    no_route = finding.reason is Reason.ROUTE_MISSING
    unmet = [*unmet_needs(target, context), *context.facts.unmet([(HTTP_ROUTES,)] * no_route)]
    # A controller that lacks any CRD may delete the route, or never write it.
    if crd := next((resource for resource in unmet if no_route or resource in _ON_THE_REQUEST_PATH), None):
        return missing_crd(crd)
    for condition in target.failing:
        if condition.fault is ConditionClass.REFERENCE and condition.layer in _BY_ELIMINATION:
            sentence = f"It names something that does not exist. {condition}"
            return Cause(
                None,
                Layer.GATEWAY,
                sentence,
                Step("Create it, or correct the name in the spec"),
                "It names something that does not exist",
            )
    if carrier := carrier_down(gateway, context):
        return waits_for(carrier)
    return None


def waits_for(carrier: Subject) -> Cause:
    sentence = f"Every request passes {carrier}, which is down"
    return Cause(carrier, Layer.CONTROLLER, sentence, describe(carrier), sentence)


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
    carriers: Iterator[ControllerDeployment] = filter(
        None, (context.facts.controllers.get(subject) for subject in down)
    )
    carriers = (each for each in carriers if not context.controllers[each.controller].authorizes_from)
    ours = (c.subject for c in carriers if c.subject.namespace in trusted and c.gateway in (None, gateway))
    authorizer = authorizer_down(gateway, context)
    return next(ours, authorizer.subject if authorizer else None)
