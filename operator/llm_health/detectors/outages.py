"""Ties a down target to the shared cause behind it, so that one outage makes one page."""

from dataclasses import replace

from llm_health.detectors.commands import describe
from llm_health.detectors.context import Context
from llm_health.model.findings import Finding, Layer, Reason, Severity, Subject, Topic, crd_subject
from llm_health.model.resources import HTTP_ROUTES
from llm_health.model.target import Target
from llm_health.text import sentences

# Where a fault of the Gateway may show. With no engine to ask, as for an external model, it has no layer.
MAY_BE_THE_GATEWAY = (Layer.GATEWAY, Layer.UNKNOWN)


def attribute(finding: Finding, target: Target, gateway: Subject | None, context: Context) -> Finding:
    if finding.severity is not Severity.CRITICAL or finding.cause:
        return finding
    routes_crd = crd_subject(HTTP_ROUTES.name)
    if finding.reason is Reason.ROUTE_MISSING and context.open_finding(routes_crd, Topic.CRD):
        return replace(finding, cause=routes_crd, layer=Layer.CRD)
    if finding.layer in (*MAY_BE_THE_GATEWAY, Layer.ENDPOINT_PICKER) and (
        carrier := carrier_down(gateway, context)
    ):
        cause = f"Every request passes {carrier}, which is down"
        message = sentences(finding.symptom, cause, describe(carrier))
        return replace(finding, cause=carrier, layer=Layer.CONTROLLER, message=message)
    if gateway and finding.layer in MAY_BE_THE_GATEWAY and context.open_finding(gateway, Topic.GATEWAY):
        return replace(finding, cause=gateway)
    if finding.layer in (Layer.PROVIDER, Layer.UNKNOWN):
        return replace(finding, cause=target.provider)
    return finding


def carrier_down(gateway: Subject | None, context: Context) -> Subject | None:
    """It runs beside its Gateway. A namesake elsewhere may be a tenant's, and must hide no one's outage."""
    trusted = (*context.settings.platform_namespaces, gateway.namespace if gateway else "")
    down = (f.subject for f in context.open_findings(Topic.CONTROLLER) if f.severity is Severity.CRITICAL)
    return next((subject for subject in down if subject.namespace in trusted), None)
