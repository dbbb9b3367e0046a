"""Controllers that are away for longer than a restart takes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from llm_health.detectors.causes.commands import describe, diagnose_log
from llm_health.detectors.causes.duties import duties, known_deployments
from llm_health.detectors.causes.pods import explain_pod
from llm_health.detectors.context import Context
from llm_health.kinds import crd_named
from llm_health.kinds.errors import missing_kind
from llm_health.model.evidence import ControllerPods, LeaseOf, Unreadable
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
from llm_health.model.objects import ControllerDeployment, Lease, Pod
from llm_health.model.resources import DEPLOYMENTS, custom_resource
from llm_health.model.steps import Step, kubectl
from llm_health.state.timers import SymptomTimers
from llm_health.text import sentences, some, span

# A container that ran for longer is no longer backed off by the kubelet either.
_SHORT_RUN = 600
# controller-runtime waits two minutes for the kinds that it watches, and then exits with 1.
_WAIT_FOR_CRDS = range(115, 180)


class Outage(NamedTuple):
    # At the latest, if a timestamp shows it.
    since: float | None
    symptom: str
    step: Step
    brief: str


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


def check_controllers(context: Context, timers: SymptomTimers, trouble: bool) -> Iterator[TopicStatus]:
    for deployment in known_deployments(context):
        if not _matters(deployment, context):
            continue
        subject, finding = deployment.subject, None
        if not context.facts.sees(DEPLOYMENTS, subject.namespace):
            yield TopicStatus(subject, Topic.CONTROLLER, uid=deployment.uid, api_version="apps/v1")
            continue
        fault = _fault(deployment, context, closely=trouble or subject in timers)
        since = timers.since(subject, context.now, fault.since) if fault else 0
        if fault and (context.now - since >= context.patience or (context.once and not fault.since)):
            finding = _finding(deployment, fault, since, context)
        yield TopicStatus(subject, Topic.CONTROLLER, finding, not fault, deployment.uid, "apps/v1")


def _matters(deployment: ControllerDeployment, context: Context) -> bool:
    controller, facts = context.controllers[deployment.controller], context.facts
    kinds = set(map(crd_named, duties(deployment, context)))
    # One that was deleted together with its objects was uninstalled.
    if deployment.subject not in facts.controllers:
        return any(target.resource in kinds for target in facts.targets.values())
    has_other_work = controller.carries_requests or controller.needs or controller.webhooks
    return bool(has_other_work) or not controller.reconciles or any(map(facts.installed, kinds))


def _finding(deployment: ControllerDeployment, outage: Outage, since: float, context: Context) -> Finding:
    controller = context.controllers[deployment.controller]
    exists = deployment.subject in context.facts.controllers
    carries = controller.carries_requests and exists
    effect = (
        f"It carries requests, so all inference through {deployment.gateway or 'its Gateway'} fails"
        if carries
        else "Nothing that it reconciles changes until it is back"
        + (", and writes that pass its webhooks may be refused" if controller.webhooks else "")
    )
    missing = [name for name in controller.needs if context.facts.missing(custom_resource(name))]
    why = Explanation(Layer.CONTROLLER, outage.symptom, effect, outage.step, sentences(outage.brief, effect))
    if missing and exists and wants_crds(deployment, context):
        cause = sentences(f"It exits without {some(missing)}", effect)
        why = why._replace(layer=Layer.CRD, cause=cause, caused_by=crd_subject(missing[0]))
    severity = Severity.CRITICAL if carries else Severity.WARNING
    return Finding(deployment.subject, Reason.CONTROLLER_DOWN, severity, since, why)


def is_in_doubt(deployment: ControllerDeployment, context: Context) -> bool:
    """It is away, and within `patience` it will be either back or reported."""
    answer = context.shared.get((deployment.subject, Topic.CONTROLLER))
    seen = context.facts.sees(DEPLOYMENTS, deployment.subject.namespace)
    return bool(seen and answer and not answer.proven and not answer.finding)


def wants_crds(deployment: ControllerDeployment, context: Context) -> bool:
    """Older releases need fewer CRDs, so it takes a container that exits as it would for lack of one."""
    closely = context.open_finding(deployment.subject, Topic.CONTROLLER) is not None
    pods = [] if deployment.is_copy else controller_pods(deployment, context, closely)
    crds = [context.facts.crds.get(name) for name in context.controllers[deployment.controller].needs]
    has_had_some = any(crd and (crd.version or crd.vanished) for crd in crds)
    if isinstance(pods, Unreadable):
        return has_had_some and deployment.desired > 0 and not deployment.available
    exited = (pod for pod in pods if exits_again_and_again(pod, context, restarts=1) and pod.exit_code == 1)
    return any(
        has_had_some or int(pod.last_run) in _WAIT_FOR_CRDS or (pod.crash and missing_kind(pod.crash.quote))
        for pod in exited
    )


def _fault(deployment: ControllerDeployment, context: Context, closely: bool) -> Outage | None:
    subject = deployment.subject
    if deleted := context.facts.deleted_controllers.get(subject):
        said, step = "It was deleted", Step("Install it again, or delete those objects")
        return Outage(deleted[1], f"{said}, and objects that it reconciles remain", step, said)
    if not deployment.desired:
        step = kubectl("scale -n {} deployment/{} --replicas 1", subject.namespace, subject.name)
        return Outage(None, "It is scaled to zero replicas", step, "It is scaled to zero replicas")
    found = controller_pods(deployment, context, closely)
    pods = [] if isinstance(found, Unreadable) else found
    if pods and all(exits_again_and_again(pod, context) for pod in pods):
        pod = pods[0]
        said = f"It restarts in a loop: pod {pod.name} has restarted {pod.restarts} times"
        memory = ", and ran out of memory (OOMKilled)" * pod.out_of_memory
        said += memory
        said += f": {pod.crash.quote}" if pod.crash and pod.crash.is_cause else ""
        since = (pod.last_crash or context.now) - pod.last_run
        step = (
            replace(describe(subject), advice="Raise its memory limit") if memory else diagnose_log(subject)
        )
        return Outage(since, said, step, f"Pod {pod.name} restarts in a loop{memory}")
    if not deployment.available:
        said, unread = "It has no available replica", found.why if isinstance(found, Unreadable) else ""
        why = explain_pod(pods[0], subject.namespace) if pods else Explanation(cause=unread, brief=unread)
        step = kubectl("describe pods -n {} -l {}", subject.namespace, deployment.pod_selector)
        return Outage(
            deployment.unavailable_since, sentences(said, why.cause), step, sentences(said, why.brief)
        )
    if name := context.controllers[deployment.controller].lease:
        query, ask = LeaseOf(subject.namespace, name), context.facts.evidence.ask
        # A Lease lapses in silence, so what was read before the trouble says nothing.
        lease = ask(query, after=subject) if closely else ask(query, until=deployment.revision)
        if isinstance(lease, Lease) and lease.overdue > 0:
            said = f"Its pod runs, but its Lease {name} lapsed {span(lease.overdue)} ago, so no replica leads"
            return Outage(lease.expiry, said, diagnose_log(subject), f"Its Lease {name} has lapsed")
    return None
