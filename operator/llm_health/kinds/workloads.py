"""The Deployments and LeaderWorkerSets that KServe runs for a service."""

from llm_health.kinds.fields import Body, conditions, moment, number, text, word
from llm_health.model.objects import Workload
from llm_health.model.resources import LLM_SERVICES, Resource

# Long names are hashed, so children are found by label.
CHILD_SELECTOR = "app.kubernetes.io/part-of=llminferenceservice"


def parse_workload(body: Body, resource: Resource) -> Workload:
    metadata, status = body["metadata"], body.get("status")
    namespace = word(metadata, "namespace")
    found = conditions(status)
    progress = found.get("Progressing")
    component = text(metadata, "labels", "app.kubernetes.io/component")
    desired = number(body, "spec", "replicas")
    desired = 1 if desired is None else desired
    updated, total = number(status, "updatedReplicas") or 0, number(status, "replicas") or 0
    past_deadline = text(progress, "reason") == "ProgressDeadlineExceeded"
    return Workload(
        subject=resource.subject(namespace, text(metadata, "name")),
        owner=LLM_SERVICES.subject(namespace, text(metadata, "labels", "app.kubernetes.io/name")),
        runs_engine="-workload" in component and not component.endswith("-prefill"),
        created=moment(metadata, "creationTimestamp") or 0,
        desired=desired,
        ready=number(status, "readyReplicas") or 0,
        updated=updated,
        rolling=past_deadline or updated < total or text(found.get("UpdateInProgress"), "status") == "True",
        progressed=moment(progress, "lastUpdateTime"),
        past_deadline=past_deadline,
    )
