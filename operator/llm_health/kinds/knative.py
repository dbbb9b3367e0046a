"""What Knative's revisions show in the status of an InferenceService."""

from collections.abc import Iterator

from llm_health.kinds.errors import abridged
from llm_health.kinds.fields import Body, conditions, dig, items, moment, number, text
from llm_health.kinds.pods import log_tail
from llm_health.model.findings import Layer
from llm_health.model.probing import Hop
from llm_health.model.resources import Resource
from llm_health.model.steps import kubectl
from llm_health.model.target import Condition, ConditionClass
from llm_health.text import printable_name

SERVICES = Resource("serving.knative.dev", "services", "Service")
REVISION_LABEL = "serving.knative.dev/revision"

_COMPONENTS = ("predictor", "transformer", "explainer")
_BEFORE_THE_LOG = "Container failed with: "


def _statuses(body: Body) -> Iterator[Body]:
    return (dig(body, "status", "components", component) for component in _COMPONENTS)


def serving_revisions(body: Body) -> Iterator[str]:
    """One that has lost its traffic keeps its pods for a while, and they may serve another model."""
    for status in _statuses(body):
        names = [
            text(share, "revisionName") for share in items(status, "traffic") if number(share, "percent")
        ]
        # Until a component has any traffic, all wait for its latest.
        yield from filter(None, names or [text(status, "latestCreatedRevision")])


def new_revisions(body: Body) -> tuple[str, ...]:
    pairs = ((text(s, "latestCreatedRevision"), text(s, "latestReadyRevision")) for s in _statuses(body))
    return tuple(printable_name(created, 63) for created, ready in pairs if ready and created != ready)


def failed_revisions(body: Body) -> Iterator[Condition]:
    """Knative takes their pods away, or has made none. If it is the first, only this condition says why."""
    found = conditions(body, "status")
    for name in (f"{component.title()}ConfigurationReady" for component in _COMPONENTS):
        if text(item := found.get(name), "reason") == "RevisionFailed":
            # Knative ends the log with a full stop of its own.
            log = str(dig(item, "message")).partition(_BEFORE_THE_LOG)[2].removesuffix(".")
            said, since = abridged(text(item, "message")), moment(item, "lastTransitionTime")
            yield Condition(
                name,
                "RevisionFailed",
                said,
                since,
                ConditionClass.ABANDONED,
                Layer.WORKLOAD,
                log=log_tail(log),
            )


def gateway(namespace: str, name: str, concurrency: int) -> Hop:
    queue = f", or its queue for containerConcurrency {concurrency}" * bool(concurrency)
    step = kubectl("describe {} -n {} {}-predictor", SERVICES.name, namespace, name)
    return Hop(f"Knative's gateway{queue}", Layer.GATEWAY, step)
