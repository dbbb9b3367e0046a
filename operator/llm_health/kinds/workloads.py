"""The Deployments and LeaderWorkerSets that run a target."""

from llm_health.kinds.fields import Body, conditions, dig, items, moment, number, text, word
from llm_health.kinds.kind import Kind, last_write
from llm_health.model.objects import Workload
from llm_health.model.resources import Resource
from llm_health.text import printable

_FIRST_STATUS_WITHIN = 30
_MODEL_SOURCE = "internal.serving.kserve.io/storage-initializer-sourceuri"


def parse_workload(body: Body, resource: Resource, kind: Kind) -> Workload | None:
    if not (kind.pods and (owner := kind.owner(body))):
        return None
    metadata, status = body["metadata"], body.get("status")
    namespace = word(metadata, "namespace")
    found = conditions(status)
    progress = found.get("Progressing")
    role = kind.pods.role(metadata.get("labels"))
    desired = number(body, "spec", "replicas")
    desired = 1 if desired is None else desired
    updated, total = number(status, "updatedReplicas") or 0, number(status, "replicas") or 0
    past_deadline = text(progress, "reason") == "ProgressDeadlineExceeded"
    created, ready = moment(metadata, "creationTimestamp") or 0, number(status, "readyReplicas") or 0
    runs_picker = role == "scheduler"
    # A spare endpoint picker is never ready, so its Deployment passes the deadline and stays there.
    has_spares = runs_picker and desired > 1
    past_deadline &= not (has_spares and ready and updated == total)
    unavailable_since = moment(found.get("Available"), "lastTransitionTime") or created
    completed = text(progress, "reason") == "NewReplicaSetAvailable"
    # An older LeaderWorkerSet does not say which generation it has seen.
    generation = number(metadata, "generation") or 0
    observed = (number(status, "observedGeneration") or generation) >= generation
    failure, template = found.get("ReplicaFailure"), dig(body, "spec", "template")
    return Workload(
        subject=resource.subject(namespace, text(metadata, "name")),
        owner=owner,
        runs_engine=role == "engine",
        runs_picker=runs_picker,
        runs_prefill=role == "prefill",
        version=text(metadata, "resourceVersion"),
        created=created,
        desired=desired,
        ready=ready,
        updated=updated,
        rolling=past_deadline or updated < total or text(found.get("UpdateInProgress"), "status") == "True",
        progressed=moment(progress, "lastUpdateTime"),
        past_deadline=past_deadline,
        never_available=not (ready or completed or has_spares)
        and unavailable_since - created < _FIRST_STATUS_WITHIN,
        has_run=number(metadata, "generation") == 1 and completed,
        refusal=printable(text(failure, "message"), 300) if text(failure, "status") == "True" else "",
        rolled_out=observed
        and updated == total
        and ready >= (min(desired, 1) if completed or has_spares else desired),
        unattended=not status,
        rollout=word(metadata, "annotations", "deployment.kubernetes.io/revision"),
        spec_written=last_write(body) or created,
        runs=(
            *(word(each, "image") for each in items(template, "spec", "containers")),
            word(template, "metadata", "annotations", _MODEL_SOURCE),
        ),
        revision=text(metadata, "labels", kind.pods.revision_label),
    )
