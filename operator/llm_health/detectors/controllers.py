"""Controllers that are away for longer than a restart takes."""

from collections.abc import Iterator

from llm_health.detectors.clocks import Clocks
from llm_health.detectors.commands import describe, diagnose_log
from llm_health.detectors.context import Context
from llm_health.model.evidence import (
    ControllerPods,
    LeaseOf,
    Unreadable,
)
from llm_health.model.findings import Answer, Finding, Layer, Reason, Severity, Topic, crd_subject
from llm_health.model.objects import ControllerDeployment, Lease, Pod
from llm_health.model.resources import DEPLOYMENTS, custom_resource
from llm_health.text import sentences, some, span

# A container that ran for longer is no longer backed off by the kubelet either.
_SHORT_RUN = 600


def controller_pods(
    deployment: ControllerDeployment, context: Context, closely: bool
) -> list[Pod] | Unreadable:
    """A restart changes the Deployment's status, so a healthy controller needs no polling."""
    query = ControllerPods(deployment.subject.namespace, deployment.pod_selector)
    return context.facts.evidence.ask(query, until=None if closely else deployment.revision)


def exits_again_and_again(pod: Pod, context: Context, restarts: int = 2) -> bool:
    """Its last run was short, and this one has not yet outlived it by far."""
    if not pod.last_crash or pod.restarts < restarts or pod.last_run > _SHORT_RUN:
        return False
    running_for = context.now - max(pod.started or 0, pod.last_crash)
    return not pod.ready or running_for < max(2 * pod.last_run, 60)


def check_controllers(context: Context, clocks: Clocks, trouble: bool) -> Iterator[Answer]:
    for subject, deployment in context.facts.controllers.items():
        controller, finding = context.controllers[deployment.controller], None
        if not context.facts.sees(DEPLOYMENTS, subject.namespace):
            yield Answer(subject, Topic.CONTROLLER, uid=deployment.uid, api_version="apps/v1")
            continue
        fault = _fault(deployment, context, closely=trouble or subject in clocks)
        since = clocks.since(subject, context.now, fault[1]) if fault else 0
        if fault and (context.now - since >= context.patience or (context.single_look and not fault[1])):
            effect = (
                "It carries requests, so all inference through its Gateway fails"
                if controller.carries_requests
                else "Nothing that it reconciles changes until it is back"
            )
            missing = [name for name in controller.needs if context.facts.missing(custom_resource(name))]
            cause = crd_subject(missing[0]) if missing and wants_crds(deployment, context) else None
            finding = Finding(
                subject,
                Reason.CONTROLLER_DOWN,
                Severity.CRITICAL if controller.carries_requests else Severity.WARNING,
                Layer.CRD if cause else Layer.CONTROLLER,
                sentences(fault[0], f"It exits without {some(missing)}" if cause else "", effect, fault[2]),
                since,
                cause,
            )
        yield Answer(subject, Topic.CONTROLLER, finding, not fault, deployment.uid, "apps/v1")


def is_in_doubt(deployment: ControllerDeployment, context: Context) -> bool:
    """It is away, and within `patience` it will be either back or reported."""
    answer = context.shared.get((deployment.subject, Topic.CONTROLLER))
    seen = context.facts.sees(DEPLOYMENTS, deployment.subject.namespace)
    return bool(seen and answer and not answer.proven and not answer.finding)


def wants_crds(deployment: ControllerDeployment, context: Context) -> bool:
    """Older builds need fewer CRDs, so only a container that exits shows that this one needs them."""
    closely = context.open_finding(deployment.subject, Topic.CONTROLLER) is not None
    pods = controller_pods(deployment, context, closely)
    if isinstance(pods, Unreadable):
        return deployment.desired > 0 and not deployment.available
    return any(exits_again_and_again(pod, context, restarts=1) for pod in pods)


def _fault(
    deployment: ControllerDeployment, context: Context, closely: bool
) -> tuple[str, float | None, str] | None:
    """What is wrong, since when at the latest, and the next step."""
    subject = deployment.subject
    if not deployment.desired:
        step = f"Run: kubectl scale -n {subject.namespace} deployment/{subject.name} --replicas 1"
        return "It is scaled to zero replicas", None, step
    found = controller_pods(deployment, context, closely)
    pods = [] if isinstance(found, Unreadable) else found
    if pods and all(exits_again_and_again(pod, context) for pod in pods):
        pod = pods[0]
        said = f"It restarts in a loop: pod {pod.name} has restarted {pod.restarts} times"
        return said, (pod.last_crash or context.now) - pod.last_run, diagnose_log(subject)
    if not deployment.available:
        why = (
            found.why
            if isinstance(found, Unreadable)
            else f"Pod {pods[0].name} {pods[0].state}"
            if pods
            else ""
        )
        return sentences("It has no available replica", why), deployment.unavailable_since, describe(subject)
    if name := context.controllers[deployment.controller].lease:
        query, ask = LeaseOf(subject.namespace, name), context.facts.evidence.ask
        # A Lease lapses in silence, so what was read before the trouble says nothing.
        lease = ask(query, after=subject) if closely else ask(query, until=deployment.revision)
        if isinstance(lease, Lease) and lease.overdue > 0:
            said = f"Its pod runs, but its Lease {name} lapsed {span(lease.overdue)} ago, so no replica leads"
            return said, lease.expiry, diagnose_log(subject)
    return None
