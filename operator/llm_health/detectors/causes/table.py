"""Ties a reconcile finding to the shared cause behind it, so that one cause makes one page."""

import re
from typing import NamedTuple

from llm_health.detectors.causes.commands import describe
from llm_health.detectors.causes.duties import deployments_of
from llm_health.detectors.causes.needs import named_kinds, unmet_needs
from llm_health.detectors.context import Context
from llm_health.model.evidence import ControllerPods, DefinitionOf, Unreadable
from llm_health.model.findings import Layer, Subject, Topic, crd_subject
from llm_health.model.objects import Definition
from llm_health.model.resources import Resource
from llm_health.model.steps import Step, kubectl
from llm_health.model.target import Target
from llm_health.state.case import Case
from llm_health.text import sentences

_NO_SUCH_KIND = re.compile(r"no matches for|could not find the requested resource|CRD", re.IGNORECASE)


class Cause(NamedTuple):
    # None if no shared finding is open for it.
    subject: Subject | None
    layer: Layer
    sentence: str
    next_step: Step
    # For a page. See Finding.detail.
    brief: str = ""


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
        cause = missing_crd(needed[0])
        return cause._replace(sentence=sentences(*map(str, target.failing[:1]), cause.sentence))
    mentions_webhook = any("webhook" in condition.message for condition in target.failing)
    return _stale_controller(target, context) or (
        _dead_controller(target, context) or _dead_webhook(target, context) if mentions_webhook else None
    )


def missing_crd(resource: Resource) -> Cause:
    return Cause(
        crd_subject(resource.name),
        Layer.CRD,
        f"It needs the CRD {resource.name} ({resource.wanted}), which is missing",
        Step("Install it, then restart the controller, which looks for CRDs only when it starts"),
        f"It needs the CRD {resource.name}, which is missing",
    )


def _dead_controller(target: Target, context: Context) -> Cause | None:
    for deployment in deployments_of(target, context):
        if context.open_finding(deployment.subject, Topic.CONTROLLER):
            exists = deployment.subject in context.facts.controllers
            sentence = f"It waits for its controller, {deployment.subject}, which is "
            sentence, step = (
                (f"{sentence}down", describe(deployment.subject))
                if exists
                else (f"{sentence}deleted", Step("Install the controller again"))
            )
            return Cause(deployment.subject, Layer.CONTROLLER, sentence, step)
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
    """Controllers cache discovery permanently, so one that started before a CRD never learns of it."""
    complaints = [str(c) for c in target.failing] + [
        w.message for w in context.facts.warnings.of(target.subject)
    ]
    complaint = next((text for text in complaints if _NO_SUCH_KIND.search(text)), "")
    needs = [*named_kinds(target, context.facts), *(r for choices in target.needs for r in choices)]
    wanted = [
        resource for resource in needs if resource.kind in complaint and context.facts.installed(resource)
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
                kubectl("rollout restart -n {} deployment/{}", subject.namespace, subject.name),
            )
    return None
