"""What a target's pods, or their absence, add to a finding."""

from typing import NamedTuple

from llm_health.detectors.causes.commands import describe, list_pods
from llm_health.detectors.context import Context
from llm_health.kinds import KINDS
from llm_health.logs.crashes import read_crash
from llm_health.model.evidence import Unreadable, WorkloadPods
from llm_health.model.findings import Layer
from llm_health.model.objects import Pod, Workload
from llm_health.model.steps import NO_STEP, Step, kubectl
from llm_health.model.target import ConditionClass, Target
from llm_health.text import elapsed, sentences


class PodCause(NamedTuple):
    sentence: str = ""
    next_step: Step = NO_STEP
    layer: Layer | None = None
    hopeless: bool = False
    # The sentence without its age, and without what the kubelet or the pod wrote.
    brief: str = ""


def pod_cause(target: Target, context: Context) -> PodCause:
    """What best explains why the target's pods are not ready. It has no layer if nothing does."""
    cause = cause_in_pods(target, context)
    abandoned = next((each for each in target.failing if each.fault is ConditionClass.ABANDONED), None)
    if cause.layer or not abandoned:
        return cause
    brief, crash = "Its latest revision has failed", read_crash(abandoned.log.splitlines(), context.now)
    said = sentences(f"{brief}: {crash.quote}", crash.advice) if crash else abandoned.message
    return PodCause(said, describe(target.subject), abandoned.layer, True, brief)


def cause_in_pods(target: Target, context: Context) -> PodCause:
    """For a failed request, which a revision that never got one does not explain."""
    if not KINDS[target.resource].pods:
        return PodCause()
    namespace = target.subject.namespace
    workloads = context.facts.workloads.of(target.subject)
    if cause := next(filter(None, (_no_pods(workload, context) for workload in workloads)), None):
        return cause
    # The list is shared, and may have been read for a neighbour while this target's pods were still ready.
    readiness = (target.subject, sum(workload.ready for workload in workloads))
    found = context.facts.evidence.ask(WorkloadPods(namespace, target.resource), after=readiness)
    if isinstance(found, Unreadable):
        return PodCause(found.why, list_pods(target))
    pods = found.get(target.subject, [])
    scheduler_works = any(pod.ready and pod.role == "scheduler" for pod in pods)
    # Spare scheduler replicas stay unready by design.
    unready = [p for p in pods if not p.ready and not (scheduler_works and p.role == "scheduler")]
    if not unready:
        return PodCause()
    pod = max(unready, key=lambda p: (p.hopeless, layer_of(p) is Layer.WORKLOAD, p.created))
    newest = max((p for p in pods if p.role == pod.role), key=lambda p: p.created)
    # The age of a service's first pod is no news.
    is_newer = pod.created - target.created > context.patience and not pod.hopeless
    age = f"was created {elapsed(context.now - pod.created)} ago and " if is_newer else ""
    return PodCause(
        f"Pod {pod.name} {age}{pod_state(pod)}",
        pod_step(pod, namespace),
        layer_of(pod),
        # A rollout that is replacing it may be the repair.
        pod.hopeless and pod.revision == newest.revision,
        f"Pod {pod.name} {pod.state.partition(': ')[0]}",
    )


def layer_of(pod: Pod) -> Layer:
    return Layer.ENDPOINT_PICKER if pod.role in ("scheduler", "tokenizer") else Layer.WORKLOAD


def pod_state(pod: Pod) -> str:
    """Worded to follow the pod's name."""
    if not (pod.crash_loops and pod.crash):
        return pod.state
    return sentences(f"{pod.state}: {pod.crash.quote}", pod.crash.advice)


def pod_step(pod: Pod, namespace: str) -> Step:
    if pod.crash_loops and pod.crashed and not (pod.crash and pod.crash.is_cause):
        return kubectl("logs -n {} {} -c {} --previous", namespace, pod.name, pod.crashed.name)
    return kubectl("describe pod -n {} {}", namespace, pod.name)


def _no_pods(workload: Workload, context: Context) -> PodCause | None:
    subject, layer = workload.subject, Layer.ENDPOINT_PICKER if workload.runs_picker else Layer.WORKLOAD
    if workload.refusal:
        said = f"{subject} cannot create its pods"
        return PodCause(f"{said}: {workload.refusal}", describe(subject), layer, True, said)
    if workload.unattended and context.now - workload.created >= context.patience:
        said = f"Nothing creates its pods: no controller has acted on {subject}"
        return PodCause(
            said, Step(f"Check that the {subject.kind} controller is installed and runs"), layer, True, said
        )
    return None
