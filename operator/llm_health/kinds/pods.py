"""What a pod's status says about whether waiting will help."""

from collections.abc import Container
from contextlib import suppress

import orjson

from llm_health.kinds.fields import Body, conditions, dig, items, moment, number, text
from llm_health.model.objects import Pod
from llm_health.text import printable

_HOPELESS_WAITS = {
    "ErrImagePull": "cannot pull its image",
    "ImagePullBackOff": "cannot pull its image",
    "InvalidImageName": "cannot pull its image",
    "ErrImageNeverPull": "cannot pull its image",
    "CreateContainerConfigError": "cannot be configured",
    "CreateContainerError": "cannot be created",
    "RunContainerError": "cannot be run",
}
# What cluster-autoscaler and Karpenter post on a pod for which they add a node.
NODE_IS_COMING = ("TriggeredScaleUp", "Nominated")
# One crash may be chance. The kubelet restarts it, and the second load often works.
_CRASHES_THAT_MAKE_A_LOOP = 2


def parse_pod(body: Body, awaiting_node: Container[str] = ()) -> Pod:
    """`awaiting_node` holds the pods for which an autoscaler has said that it is adding a node."""
    status, name = body.get("status"), text(body, "metadata", "name")
    containers = [*items(status, "initContainerStatuses"), *items(status, "containerStatuses")]
    ready = text(conditions(status).get("Ready"), "status") == "True"
    node_is_coming = name in awaiting_node or bool(text(status, "nominatedNodeName"))
    problems = ["" if node_is_coming else unschedulable(body), *map(_problem, containers)]
    problem = "" if ready else next(filter(None, problems), "")
    crash = max(map(_crash, containers), key=lambda end: moment(end, "finishedAt") or 0, default=None)
    crashed = moment(crash, "finishedAt")
    starts = [moment(container, "state", "running", "startedAt") for container in containers]
    return Pod(
        name=name,
        service=text(body, "metadata", "labels", "app.kubernetes.io/name"),
        role=_role(body),
        address=text(status, "podIP"),
        created=moment(body, "metadata", "creationTimestamp") or 0,
        ready=ready,
        state=problem or ("is ready" if ready else _patient_state(body, node_is_coming)),
        hopeless=bool(problem),
        restarts=max((number(container, "restartCount") or 0 for container in containers), default=0),
        last_crash=crashed,
        last_run=crashed - (moment(crash, "startedAt") or crashed) if crashed else 0,
        revision=text(body, "metadata", "labels", "pod-template-hash")
        or text(body, "metadata", "labels", "leaderworkerset.sigs.k8s.io/template-revision-hash"),
        started=max(filter(None, starts), default=moment(status, "startTime")),
    )


def is_live(body: Body) -> bool:
    """Evicted and terminating pods linger, and say nothing about the present."""
    return text(body, "status", "phase") not in ("Failed", "Succeeded") and not text(
        body, "metadata", "deletionTimestamp"
    )


def _role(body: Body) -> str:
    labels = dig(body, "metadata", "labels")
    component = text(labels, "app.kubernetes.io/component")
    roles = {
        "scheduler": component.endswith(("-router-scheduler", "tokenizer")),
        "prefill": component.endswith("-prefill") or text(labels, "llm-d.ai/role") == "prefill",
        "worker": text(labels, "leaderworkerset.sigs.k8s.io/worker-index") not in ("", "0"),
        "engine": "-workload" in component or text(labels, "kserve.io/component") == "workload",
    }
    return next((role for role, applies in roles.items() if applies), "other")


def unschedulable(body: Body) -> str:
    scheduled = conditions(body, "status").get("PodScheduled")
    if text(scheduled, "reason") != "Unschedulable":
        return ""
    return f"cannot be scheduled: {printable(text(scheduled, 'message'))}"


def _patient_state(body: Body, node_is_coming: bool) -> str:
    if items(body, "spec", "schedulingGates"):
        return "waits in a queue"
    if node_is_coming and not text(body, "spec", "nodeName"):
        return "waits for a node that is being provisioned"
    return "is loading" if text(body, "spec", "nodeName") or text(body, "status", "podIP") else "is pending"


def _crash(container: Body) -> Body | None:
    ends = (dig(container, state, "terminated") for state in ("state", "lastState"))
    return next((end for end in ends if number(end, "exitCode")), None)


def _problem(container: Body) -> str:
    name, waiting = text(container, "name"), dig(container, "state", "waiting")
    if verb := _HOPELESS_WAITS.get(text(waiting, "reason")):
        return f"has container {name}, which {verb} ({text(waiting, 'reason')}): " + printable(
            text(waiting, "message")
        )
    crash = _crash(container)
    if dig(container, "ready") is True or number(container, "state", "terminated", "exitCode") == 0:
        return ""
    if text(crash, "reason") == "OOMKilled":
        return f"has container {name}, which ran out of memory (OOMKilled)"
    looping = text(waiting, "reason") == "CrashLoopBackOff"
    if not looping and not (crash and (number(container, "restartCount") or 0) >= _CRASHES_THAT_MAKE_A_LOOP):
        return ""
    what = "cannot download the model" if name == "storage-initializer" else "keeps crashing"
    last_words = _last_words(dig(crash, "message") or "")
    code = f", exit code {number(crash, 'exitCode')}" if crash else ""
    return f"has container {name}, which {what} (CrashLoopBackOff{code})" + (
        f": {last_words}" if last_words else ""
    )


def _last_words(message: str) -> str:
    """The end of a termination message is where the exception is. A JSON line has it in `error`."""
    line = message.strip().rpartition("\n")[2]
    with suppress(orjson.JSONDecodeError):
        line = text(orjson.loads(line), "error") or line
    return printable(line, 240)
