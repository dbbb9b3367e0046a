"""What a target's pods, or their absence, add to a finding."""

from contextlib import suppress

from llm_health.detectors.causes.commands import describe, list_pods
from llm_health.detectors.context import Context
from llm_health.kinds import KINDS
from llm_health.logs.crashes import read_crash
from llm_health.model.evidence import NotYet, Unreadable, WorkloadPods
from llm_health.model.findings import Explanation, Layer
from llm_health.model.objects import Pod, Workload
from llm_health.model.steps import Step, kubectl
from llm_health.model.target import ConditionClass, Target
from llm_health.text import elapsed, sentences


def pod_cause(target: Target, context: Context) -> Explanation:
    """What best explains why the target's pods are not ready. It has no layer if nothing does."""
    why = cause_in_pods(target, context)
    abandoned = target.first_failing(ConditionClass.ABANDONED)
    if why.has_layer or not abandoned:
        return why
    brief, crash = "Its latest revision has failed", read_crash(abandoned.log.splitlines(), context.now)
    said = sentences(f"{brief}: {crash.quote}", crash.advice) if crash else abandoned.message
    return Explanation(abandoned.layer, "", said, describe(target.subject), brief, hopeless=True)


def cause_in_pods(target: Target, context: Context) -> Explanation:
    """For a failed request, which a revision that never got one does not explain."""
    if not KINDS[target.resource].pods:
        return Explanation()
    namespace = target.subject.namespace
    workloads = context.facts.workloads.of(target.subject)
    if cause := next(filter(None, (_no_pods(workload, context) for workload in workloads)), None):
        return cause
    # The list is shared, and may have been read for a neighbour while this target's pods were still ready.
    readiness = (target.subject, sum(workload.ready for workload in workloads))
    found = context.facts.evidence.ask(WorkloadPods(namespace, target.resource), after=readiness)
    if isinstance(found, Unreadable):
        return Explanation(cause=found.why, step=list_pods(target))
    pods = found.get(target.subject, [])
    scheduler_works = any(pod.ready and pod.role == "scheduler" for pod in pods)
    # Spare scheduler replicas stay unready by design.
    unready = [p for p in pods if not p.ready and not (scheduler_works and p.role == "scheduler")]
    if not unready:
        return Explanation()
    pod = max(unready, key=lambda p: (p.hopeless, layer_of(p) is Layer.WORKLOAD, p.created))
    newest = max((p for p in pods if p.role == pod.role), key=lambda p: p.created)
    # The age of a service's first pod is no news.
    is_newer = pod.created - target.created > context.patience and not pod.hopeless
    age = f"was created {elapsed(context.now - pod.created)} ago and " if is_newer else ""
    # A rollout that is replacing it may be the repair.
    hopeless = pod.hopeless and pod.revision == newest.revision
    return explain_pod(pod, namespace, age)._replace(hopeless=hopeless)


def layer_of(pod: Pod) -> Layer:
    return Layer.ENDPOINT_PICKER if pod.role in ("scheduler", "tokenizer") else Layer.WORKLOAD


def explain_pod(pod: Pod, namespace: str, age: str = "") -> Explanation:
    crash = pod.crash if pod.crash_loops else None
    said = ": ".join(filter(None, (f"Pod {pod.name} {age}{pod.state}", crash.quote if crash else pod.quote)))
    step = kubectl("describe pod -n {} {}", namespace, pod.name)
    if pod.crash_loops and pod.crashed and not (crash and crash.is_cause):
        step = kubectl(
            "logs -n {} {} -c {} --previous", namespace, pod.name, pod.crashed.name, finds_log=True
        )
    cause = sentences(said, crash.advice if crash else "")
    return Explanation(layer_of(pod), "", cause, step, f"Pod {pod.name} {pod.state}", pods=(pod.name,))


def crashes(target: Target, context: Context) -> bool:
    """By its pods or, where we have none of them, by its status."""
    with suppress(NotYet):
        found = context.facts.evidence.ask(WorkloadPods(target.subject.namespace, target.resource))
        if not isinstance(found, Unreadable) and (pods := found.get(target.subject)):
            return any(pod.crash_loops for pod in pods)
    return any(condition.reason == "CrashLoopBackOff" for condition in target.failing)


def _no_pods(workload: Workload, context: Context) -> Explanation | None:
    subject, layer = workload.subject, Layer.ENDPOINT_PICKER if workload.runs_picker else Layer.WORKLOAD
    if workload.refusal:
        said = f"{subject} cannot create its pods"
        return Explanation(layer, "", f"{said}: {workload.refusal}", describe(subject), said, hopeless=True)
    if workload.unattended and context.now - workload.created >= context.patience:
        said = f"Nothing creates its pods: no controller has acted on {subject}"
        step = Step(f"Check that the {subject.kind} controller is installed and runs")
        return Explanation(layer, "", said, step, said, hopeless=True)
    return None
