"""What a target's pods add to a finding."""

from typing import NamedTuple

from llm_health.detectors.context import Context
from llm_health.model.evidence import Unreadable, WorkloadPods
from llm_health.model.findings import Layer
from llm_health.model.target import Target
from llm_health.text import span


class PodCause(NamedTuple):
    sentence: str = ""
    next_step: str = ""
    layer: Layer | None = None
    hopeless: bool = False


def pod_cause(target: Target, context: Context, *, had_worked: bool = False) -> PodCause:
    """The pod that best explains why the target is not ready. It has no layer if none does."""
    if not target.runs_pods:
        return PodCause()
    namespace, name = target.subject.namespace, target.subject.name
    # The list is shared, and may have been read for a neighbour while this target's pods were still ready.
    readiness = (target.subject, sum(each.ready for each in context.facts.workloads.of(target.subject)))
    found = context.facts.evidence.ask(WorkloadPods(namespace), after=readiness)
    if isinstance(found, Unreadable):
        return PodCause(found.why, f"Run: kubectl get pods -n {namespace} -l app.kubernetes.io/name={name}")
    pods = found.get(name, [])
    scheduler_works = any(pod.ready and pod.role == "scheduler" for pod in pods)
    # Spare scheduler replicas stay unready by design.
    unready = [p for p in pods if not p.ready and not (scheduler_works and p.role == "scheduler")]
    if not unready:
        return PodCause()
    pod = max(unready, key=lambda p: (p.hopeless, p.role != "scheduler", p.created))
    age = context.now - pod.created
    # A young pod of a service that has worked, or is long past its start, has taken another's place.
    is_new = age < context.startup(target) and (
        had_worked or context.now - target.created > context.startup(target)
    )
    replaced = f"was replaced {span(max(age, 1))} ago and " if is_new and not pod.hopeless else ""
    return PodCause(
        f"Pod {pod.name} {replaced}{pod.state}",
        f"Run: kubectl describe pod -n {namespace} {pod.name}",
        Layer.ENDPOINT_PICKER if pod.role == "scheduler" else Layer.WORKLOAD,
        pod.hopeless,
    )
