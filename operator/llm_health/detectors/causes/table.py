"""Ties a target's finding to the cause that it shares with others, so that one cause makes one page."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import Flag, auto

from llm_health.detectors.causes.carriers import authorizer_down, carrier_down, waits_for
from llm_health.detectors.causes.commands import describe, diagnose_log
from llm_health.detectors.causes.duties import deployments_of, route_writers
from llm_health.detectors.causes.needs import named_kinds, unmet_needs
from llm_health.detectors.causes.nodes import on_broken_node
from llm_health.detectors.context import Context
from llm_health.kinds.external_model import routes_of
from llm_health.model.evidence import ControllerPods, DefinitionOf, Unreadable
from llm_health.model.findings import (
    Explanation,
    Finding,
    Layer,
    Reason,
    Serving,
    Subject,
    Topic,
    crd_subject,
)
from llm_health.model.objects import ControllerDeployment, Definition
from llm_health.model.resources import ALPHA_POOLS, GATEWAYS, HTTP_ROUTES, NAMESPACES, POOLS, Resource
from llm_health.model.steps import MEND_THE_NAME, Step, kubectl
from llm_health.model.target import ConditionClass
from llm_health.state.case import Case
from llm_health.text import sentences

# Where a fault of the Gateway may show. With no engine to ask, as for an external model, it has no layer.
MAY_BE_THE_GATEWAY = (Layer.GATEWAY, Layer.AUTH, Layer.UNKNOWN)
# Where a layer is named only because the engine works. What the cluster's objects say beats that.
_BY_ELIMINATION = (Layer.GATEWAY, Layer.UNKNOWN, Layer.ENDPOINT_PICKER)
_ON_THE_REQUEST_PATH = (HTTP_ROUTES, GATEWAYS, POOLS, ALPHA_POOLS)
_NO_SUCH_KIND = re.compile(r"no matches for|could not find the requested resource|CRD", re.IGNORECASE)
_INSTALL_AGAIN = Step("Install the controller again")

Cause = Callable[[Case, Finding, Context], Explanation | None]


def _crd_of_the_route(case: Case, finding: Finding, context: Context) -> Explanation | None:
    no_route = finding.reason is Reason.ROUTE_MISSING
    unmet = [*unmet_needs(case.target, context), *context.facts.unmet([(HTTP_ROUTES,)] * no_route)]
    # A controller that lacks any CRD may delete the route, or never write it.
    return next((_missing_crd(crd) for crd in unmet if no_route or crd in _ON_THE_REQUEST_PATH), None)


def _reference(case: Case, finding: Finding, context: Context) -> Explanation | None:
    brief = "It names something that does not exist"
    for condition in case.target.failing:
        if condition.fault is ConditionClass.REFERENCE and condition.layer in _BY_ELIMINATION:
            return Explanation(Layer.GATEWAY, "", f"{brief}. {condition}", MEND_THE_NAME, brief)
    return None


def _carrier(case: Case, finding: Finding, context: Context) -> Explanation | None:
    return waits_for(carrier) if (carrier := carrier_down(case.gateway, context)) else None


def _authorizer(case: Case, finding: Finding, context: Context) -> Explanation | None:
    outage = authorizer_down(case.gateway, context, or_unknown=case.denied_with_all)
    return finding.why._replace(caused_by=outage.subject) if outage else None


def _gateway(case: Case, finding: Finding, context: Context) -> Explanation | None:
    is_down = case.gateway and context.open_finding(case.gateway, Topic.GATEWAY)
    return finding.why._replace(caused_by=case.gateway) if is_down else None


def _provider(case: Case, finding: Finding, context: Context) -> Explanation | None:
    """A cause that has no finding of its own would swallow the page."""
    provider = context.cases.get(case.target.provider) if case.target.provider else None
    is_down = provider and provider.verdict.serving is Serving.DOWN
    is_down = is_down and (finding.layer is not Layer.GATEWAY or case.record.lacks_provider_key)
    return finding.why._replace(caused_by=case.target.provider) if is_down else None


def _crd(case: Case, finding: Finding, context: Context) -> Explanation | None:
    for why in map(_missing_crd, unmet_needs(case.target, context)):
        return why._replace(cause=sentences(*map(str, case.target.failing[:1]), why.cause))
    return None


def _stale_controller(case: Case, finding: Finding, context: Context) -> Explanation | None:
    """Controllers cache discovery permanently, so one that started before a CRD never learns of it."""
    target, facts = case.target, context.facts
    complaints = (*map(str, target.failing), *(event.message for event in facts.warnings.of(target.subject)))
    complaint = next(filter(_NO_SUCH_KIND.search, complaints), "")
    needs = [*named_kinds(target, facts), *(crd for choices in target.needs for crd in choices)]
    wanted = [crd.name for crd in needs if crd.kind in complaint and facts.installed(crd)]
    for deployment in deployments_of(target, context) if wanted else ():
        _, _, namespace, name = deployment.subject
        definition = facts.evidence.ask(DefinitionOf(wanted[0]))
        pods = facts.evidence.ask(ControllerPods(namespace, deployment.pod_selector))
        if not isinstance(definition, Definition) or isinstance(pods, Unreadable):
            continue
        if any((pod.started or pod.created) <= definition.created for pod in pods):
            cause = f"The CRD {wanted[0]} is newer than the controller's pod, so restart the controller"
            step = kubectl("rollout restart -n {} deployment/{}", namespace, name)
            return Explanation(Layer.CONTROLLER, "", f"{complaint}. {cause}", step)
    return None


def _controller(case: Case, finding: Finding, context: Context) -> Explanation | None:
    return _first_down(deployments_of(case.target, context), context)


def _route_writer(case: Case, finding: Finding, context: Context) -> Explanation | None:
    writers = route_writers(case.target, context)
    if not writers or routes_of(case.target, context.facts):
        return None
    cause = sentences(finding.why.cause, f"{writers[0].subject} writes its route")
    step = diagnose_log(writers[0].subject)
    return _first_down(writers, context) or finding.why._replace(cause=cause, step=step)


def _first_down(controllers: Iterable[ControllerDeployment], context: Context) -> Explanation | None:
    for subject in (deployment.subject for deployment in controllers):
        if context.open_finding(subject, Topic.CONTROLLER):
            exists = subject in context.facts.controllers
            state, step = ("down", describe(subject)) if exists else ("deleted", _INSTALL_AGAIN)
            cause = f"It waits for its controller, {subject}, which is {state}"
            return Explanation(Layer.CONTROLLER, "", cause, step, caused_by=subject)
    return None


def _webhook(case: Case, finding: Finding, context: Context) -> Explanation | None:
    crd = case.target.resource.name
    names = {crd, *(name for c in context.controllers.values() if crd in c.reconciles for name in c.webhooks)}
    for hook in (each.subject for each in context.open_findings(Topic.WEBHOOK) if each.subject.name in names):
        cause = f"Writes to it pass the webhook of {hook}, which does not answer"
        return Explanation(Layer.WEBHOOK, "", cause, describe(hook), caused_by=hook)
    return None


def _node_of_its_pods(case: Case, finding: Finding, context: Context) -> Explanation | None:
    return on_broken_node(case, finding, context) if finding.why.pods else None


def _missing_crd(crd: Resource) -> Explanation:
    return Explanation(
        Layer.CRD,
        cause=f"It needs the CRD {crd.name} ({crd.wanted}), which is missing",
        step=Step("Install it, then restart the controller, which looks for CRDs only when it starts"),
        brief=f"It needs the CRD {crd.name}, which is missing",
        caused_by=crd_subject(crd.name),
    )


class Trouble(Flag):
    """How a finding looks, before its cause is known."""

    ROUTE_PAGES = auto()
    ROUTE_WARNS = auto()
    # A working controller would end it.
    RECONCILE_WAITS = auto()
    RECONCILE_FAILS = auto()
    WEBHOOK_FAILS = auto()
    # A target with no status lacks its route.
    ROUTE_UNWRITTEN = auto()


_ANY = tuple(Layer)
_NOT_CRD = tuple(layer for layer in Layer if layer is not Layer.CRD)
# Each cause, with the trouble that it explains and the layers in which that shows. The first found wins.
CAUSES: tuple[tuple[Cause, Trouble, tuple[Layer, ...]], ...] = (
    (_crd_of_the_route, Trouble.ROUTE_PAGES, _BY_ELIMINATION),
    (_reference, Trouble.ROUTE_PAGES, _BY_ELIMINATION),
    (_route_writer, Trouble.ROUTE_PAGES | Trouble.ROUTE_UNWRITTEN, (Layer.GATEWAY, Layer.CONTROLLER)),
    (_carrier, Trouble.ROUTE_PAGES, _BY_ELIMINATION),
    (_authorizer, Trouble.ROUTE_PAGES, (Layer.AUTH,)),
    (_gateway, Trouble.ROUTE_PAGES, MAY_BE_THE_GATEWAY),
    (_provider, Trouble.ROUTE_PAGES, (Layer.PROVIDER, Layer.UNKNOWN, Layer.GATEWAY)),
    (_gateway, Trouble.ROUTE_WARNS, (Layer.GATEWAY,)),
    (
        on_broken_node,
        Trouble.ROUTE_PAGES | Trouble.ROUTE_WARNS,
        (Layer.ENGINE, Layer.WORKLOAD, Layer.UNKNOWN),
    ),
    (_crd, Trouble.RECONCILE_FAILS | Trouble.WEBHOOK_FAILS, _ANY),
    (_stale_controller, Trouble.RECONCILE_FAILS | Trouble.WEBHOOK_FAILS, _ANY),
    (_controller, Trouble.RECONCILE_WAITS | Trouble.WEBHOOK_FAILS, _NOT_CRD),
    (_webhook, Trouble.RECONCILE_WAITS | Trouble.WEBHOOK_FAILS, _NOT_CRD),
    (
        _node_of_its_pods,
        ~(Trouble.ROUTE_PAGES | Trouble.ROUTE_WARNS),
        (Layer.WORKLOAD, Layer.ENDPOINT_PICKER),
    ),
)


def with_cause(finding: Finding, trouble: Trouble, case: Case, context: Context) -> Finding:
    for cause, explains, layers in CAUSES:
        if trouble in explains and finding.layer in layers and (why := cause(case, finding, context)):
            brief = why.brief or finding.why.brief
            return replace(finding, why=why._replace(symptom=finding.why.symptom, brief=brief))
    return finding


def bearing_on(case: Case, context: Context) -> set[Subject | None]:
    """The subjects whose findings concern this target."""
    target, shared = case.target, context.shared.values()
    unrouted = case.plan and case.plan.no_route
    writers = (route_writers(target, context) or deployments_of(target, context)) if unrouted else ()
    near = {
        case.verdict.gateway,
        NAMESPACES.subject("", target.subject.namespace),
        *(each.subject for each in writers),
        *(finding.caused_by for finding in case.verdict.findings),
        *(crd_subject(resource.name) for resource in (target.resource, *unmet_needs(target, context))),
    }
    return near | {each.finding.caused_by for each in shared if each.finding and each.subject in near}
