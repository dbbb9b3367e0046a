"""Ties a reconcile finding to the shared cause behind it, so that one cause makes one page."""

import re
from typing import NamedTuple

from llm_health.detectors.case import Case
from llm_health.detectors.commands import describe
from llm_health.detectors.context import Context
from llm_health.model.evidence import ControllerPods, DefinitionOf, Unreadable
from llm_health.model.findings import Layer, Subject, Topic, crd_subject
from llm_health.model.objects import ControllerDeployment, Definition
from llm_health.model.resources import DEPLOYMENTS, Resource
from llm_health.model.target import Target

_NO_SUCH_KIND = re.compile(r"no matches for|could not find the requested resource|CRD", re.IGNORECASE)


class Cause(NamedTuple):
    # None if no shared finding is open for it.
    subject: Subject | None
    layer: Layer
    sentence: str
    next_step: str


def unmet_needs(target: Target, context: Context) -> list[Resource]:
    return [] if target.stopped or target.deleted else context.facts.unmet(target.needs)


def deployments_of(target: Target, context: Context) -> list[ControllerDeployment]:
    def serves(name: str) -> bool:
        controller = context.controllers[name]
        if target.deleted:
            return any(map(controller.removes, target.finalizers))
        return target.resource.name in controller.reconciles

    return [found for found in context.facts.controllers.values() if serves(found.controller)]


def controller_deployment(target: Target, context: Context) -> Subject | None:
    """The Deployment that reconciles it. It has no namespace if we see none by that name."""
    if seen := deployments_of(target, context):
        return seen[0].subject
    known = (c.name for c in context.controllers.values() if target.resource.name in c.reconciles)
    return next((DEPLOYMENTS.subject("", name) for name in known), None)


def bearing_on(case: Case, context: Context) -> set[Subject | None]:
    """The subjects whose findings concern this target."""
    target, shared = case.target, context.shared.values()
    near = {
        case.verdict.gateway,
        *(finding.cause for finding in case.verdict.findings),
        *(crd_subject(resource.name) for resource in (target.resource, *unmet_needs(target, context))),
    }
    return near | {answer.finding.cause for answer in shared if answer.finding and answer.subject in near}


def shared_cause(target: Target, waits_for_controller: bool, layer: Layer, context: Context) -> Cause | None:
    """What lies behind a reconcile finding that, taken alone, points to `layer`."""
    if waits_for_controller:
        return (
            None
            if layer is Layer.CRD
            else _dead_controller(target, context) or _dead_webhook(target, context)
        )
    if needed := unmet_needs(target, context):
        sentence = f"It needs the CRD {needed[0].name} ({needed[0].api_version()}), which is missing"
        if target.failing:
            sentence = f"{target.failing[0]}. {sentence}"
        step = "Install it, then restart the controller, which looks for CRDs only when it starts"
        return Cause(crd_subject(needed[0].name), Layer.CRD, sentence, step)
    mentions_webhook = any("webhook" in condition.message for condition in target.failing)
    return _stale_controller(target, context) or (
        _dead_webhook(target, context) if mentions_webhook else None
    )


def _dead_controller(target: Target, context: Context) -> Cause | None:
    for deployment in deployments_of(target, context):
        if context.open_finding(deployment.subject, Topic.CONTROLLER):
            sentence = f"It waits for its controller, {deployment.subject}, which is down"
            return Cause(deployment.subject, Layer.CONTROLLER, sentence, describe(deployment.subject))
    return None


def _dead_webhook(target: Target, context: Context) -> Cause | None:
    controllers = [c for c in context.controllers.values() if target.resource.name in c.reconciles]
    names = {target.resource.name, *(name for controller in controllers for name in controller.webhooks)}
    for finding in context.open_findings(Topic.WEBHOOK):
        if finding.subject.name in names:
            sentence = f"Writes to it pass the webhook of {finding.subject}, which does not answer"
            return Cause(finding.subject, Layer.WEBHOOK, sentence, describe(finding.subject))
    return None


def _stale_controller(target: Target, context: Context) -> Cause | None:
    """Controllers cache discovery for good, so one that started before a CRD never learns of it."""
    complaints = [str(c) for c in target.failing] + [
        w.message for w in context.facts.warnings.of(target.subject)
    ]
    complaint = next((text for text in complaints if _NO_SUCH_KIND.search(text)), "")
    wanted = [
        r for choices in target.needs for r in choices if r.kind in complaint and context.facts.installed(r)
    ]
    for deployment in deployments_of(target, context) if wanted else ():
        subject, ask = deployment.subject, context.facts.evidence.ask
        definition = ask(DefinitionOf(wanted[0].name))
        pods = ask(ControllerPods(subject.namespace, deployment.pod_selector))
        if not isinstance(definition, Definition) or isinstance(pods, Unreadable):
            continue
        if any((pod.started or pod.created) <= definition.created for pod in pods):
            return Cause(
                None,
                Layer.CONTROLLER,
                f"{complaint}. The CRD {wanted[0].name} is newer than the controller's pod,"
                " so restart the controller",
                f"Run: kubectl rollout restart -n {subject.namespace} deployment/{subject.name}",
            )
    return None
