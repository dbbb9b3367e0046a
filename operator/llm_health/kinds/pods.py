"""What a pod's status says about whether waiting will help."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from llm_health.kinds.fields import Body, conditions, dig, items, moment, number, text, word
from llm_health.kinds.kind import Kind
from llm_health.model.objects import Container, Pod, Run
from llm_health.text import count, printable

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
# The kubelet keeps no more.
_LONGEST_MESSAGE = 4096
# A failed pod lingers for weeks, and says nothing of a pod that came this much later.
_FORERUNNER_AGE = 3600
_LWS = "leaderworkerset.sigs.k8s.io"


class Problem(NamedTuple):
    # Worded to follow the pod's name.
    state: str
    quote: str = ""
    crash_loops: bool = False


def parse_pod(body: Body, kind: Kind | None = None, awaiting_node: Collection[str] = ()) -> Pod:
    """`awaiting_node` holds the pods for which an autoscaler has said that it is adding a node."""
    status, name = body.get("status"), text(body, "metadata", "name")
    containers, labels = _containers(body), dig(body, "metadata", "labels")
    ready = text(conditions(status).get("Ready"), "status") == "True"
    node_is_coming = name in awaiting_node or bool(text(status, "nominatedNodeName"))
    problems = [None if node_is_coming else unschedulable(body), *map(_problem, containers)]
    problem = None if ready else next(filter(None, problems), None)
    culprit, rules = _culprit(body), kind.pods if kind else None
    crash = _crash(culprit)
    crashed = moment(crash, "finishedAt")
    starts = [moment(container, "state", "running", "startedAt") for container in containers]
    return Pod(
        name=name,
        owner=kind.owner(body) if kind else None,
        role=rules.role(labels) if rules else "other",
        port=rules.port(body) if rules else 0,
        address=text(status, "podIP"),
        created=moment(body, "metadata", "creationTimestamp") or 0,
        ready=ready,
        state=problem.state if problem else "is ready" if ready else _patient_state(body, node_is_coming),
        quote=problem.quote if problem else "",
        hopeless=bool(problem),
        restarts=max((number(container, "restartCount") or 0 for container in containers), default=0),
        last_crash=crashed,
        last_run=crashed - (moment(crash, "startedAt") or crashed) if crashed else 0,
        exit_code=number(crash, "exitCode") or 0,
        out_of_memory=text(crash, "reason") == "OOMKilled",
        revision=text(labels, "pod-template-hash") or text(labels, f"{_LWS}/template-revision-hash"),
        started=max(filter(None, starts), default=moment(status, "startTime")),
        crashed=Container(
            text(body, "metadata", "namespace"),
            name,
            text(culprit, "name"),
            restarted=crash is not dig(culprit, "state", "terminated"),
        )
        if crash
        else None,
        crash_loops=bool(problem and problem.crash_loops and problem == _problem(culprit)),
        node=word(body, "spec", "nodeName"),
        bad_device=_bad_device(containers),
        ended=_ended_run(body, rules.container) if rules else None,
        group="-".join(filter(None, (text(labels, f"{_LWS}/{key}") for key in ("name", "group-index")))),
    )


def _bad_device(containers: list[Body]) -> str:
    resources = (each for container in containers for each in items(container, "allocatedResourcesStatus"))
    devices = (device for each in resources for device in items(each, "resources"))
    return next(
        (printable(text(d, "resourceID"), 80) or "?" for d in devices if text(d, "health") == "Unhealthy"), ""
    )


def _ended_run(body: Body, name: str) -> Run | None:
    container = next((each for each in _containers(body) if text(each, "name") == name), None)
    end = dig(container, "state", "terminated") or dig(container, "lastState", "terminated")
    # A container that was lost in a reboot of its node has this reason.
    if not (finished := moment(end, "finishedAt")) or (reason := text(end, "reason")) == "Unknown":
        return None
    started, ready = moment(end, "startedAt") or finished, conditions(body, "status").get("Ready")
    changed = moment(ready, "lastTransitionTime") or 0
    what = "ran out of memory" if reason == "OOMKilled" else "exited"
    how = f"{what} ({printable(reason, 40) or 'no reason'}, exit code {number(end, 'exitCode') or 0})"
    if text(ready, "status") != "True":
        return Run(started, finished, how, changed > started + 1, False)
    # A run that took twice as long as the present one needed to load had time to serve.
    enough = 2 * max(0, changed - (moment(container, "state", "running", "startedAt") or changed))
    earlier_runs = (number(container, "restartCount") or 0) - 1
    before = started - (moment(body, "metadata", "creationTimestamp") or started)
    return Run(
        started,
        finished,
        how,
        finished - started > enough,
        earlier_runs > 0 and before > earlier_runs * enough,
    )


def termination_message(body: Body) -> str:
    """Of the container that `parse_pod` finds crashed."""
    return log_tail(dig(_crash(_culprit(body)), "message"))


def log_tail(message: object) -> str:
    return message[-_LONGEST_MESSAGE:] if isinstance(message, str) else ""


def _containers(body: Body) -> list[Body]:
    return [*items(body, "status", "initContainerStatuses"), *items(body, "status", "containerStatuses")]


def _culprit(body: Body) -> Body:
    """The first container with a problem, or else the one that crashed last."""
    crashed = [container for container in _containers(body) if _crash(container)]
    latest = max(crashed, key=lambda each: moment(_crash(each), "finishedAt") or 0, default={})
    return next(filter(_problem, crashed), latest)


class FailedPod(NamedTuple):
    ended: float
    reason: str
    message: str


def failed_pod(body: Body) -> FailedPod | None:
    """The kubelet evicted it, or would not admit it."""
    status = body.get("status")
    if text(status, "phase") != "Failed" or not text(status, "reason"):
        return None
    times = [moment(each, "lastTransitionTime") for each in items(status, "conditions")]
    ended = max(filter(None, [*times, moment(body, "metadata", "creationTimestamp")]), default=0)
    return FailedPod(ended, printable(text(status, "reason"), 60), printable(text(status, "message"), 300))


def with_forerunners(pod: Pod, failed: Iterable[FailedPod]) -> Pod:
    """A new pod that loads looks well, and will end as those before it did."""
    recent = [each for each in failed if each.ended >= pod.created - _FORERUNNER_AGE]
    if pod.ready or pod.hopeless or not recent:
        return pod
    last = max(recent)
    state = f"{pod.state}, and {count(len(recent), 'pod')} before it failed ({last.reason})"
    return pod._replace(state=state, quote=last.message)


def is_live(body: Body) -> bool:
    return text(body, "status", "phase") not in ("Failed", "Succeeded") and not text(
        body, "metadata", "deletionTimestamp"
    )


def unschedulable(body: Body) -> Problem | None:
    scheduled = conditions(body, "status").get("PodScheduled")
    if text(scheduled, "reason") != "Unschedulable":
        return None
    return Problem("cannot be scheduled", printable(text(scheduled, "message")))


def _patient_state(body: Body, node_is_coming: bool) -> str:
    if items(body, "spec", "schedulingGates"):
        return "waits in a queue"
    if node_is_coming and not text(body, "spec", "nodeName"):
        return "waits for a node that is being provisioned"
    # The control plane takes Ready from the pods of a node that is lost, and leaves the rest of their status.
    if (containers := items(body, "status", "containerStatuses")) and all(
        dig(c, "ready") for c in containers
    ):
        return "is not ready"
    return "is loading" if text(body, "spec", "nodeName") or text(body, "status", "podIP") else "is pending"


def _crash(container: Body) -> Body | None:
    """vLLM can exit with 0 when its core dies, so any end that a restart follows is one."""
    end = dig(container, "state", "terminated")
    last: Body | None = dig(container, "lastState", "terminated")
    return end if number(end, "exitCode") else last or None


def _problem(container: Body) -> Problem | None:
    has, waiting = f"has container {text(container, 'name')}, which", dig(container, "state", "waiting")
    if verb := _HOPELESS_WAITS.get(reason := text(waiting, "reason")):
        return Problem(f"{has} {verb} ({reason})", printable(text(waiting, "message")))
    crash = _crash(container)
    if dig(container, "ready") is True or number(container, "state", "terminated", "exitCode") == 0:
        return None
    if text(crash, "reason") == "OOMKilled":
        return Problem(f"{has} ran out of memory (OOMKilled)")
    repeats = crash and (number(container, "restartCount") or 0) >= _CRASHES_THAT_MAKE_A_LOOP
    if reason != "CrashLoopBackOff" and not repeats:
        return None
    what = "cannot download the model" if container.get("name") == "storage-initializer" else "keeps crashing"
    code = f", exit code {number(crash, 'exitCode')}" if crash else ""
    return Problem(f"{has} {what} (CrashLoopBackOff{code})", crash_loops=True)
