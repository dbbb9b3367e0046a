"""Deployments and pods, with the status that no kubelet is here to write."""

from tests.rig.objects.common import ago, condition, kserve_labels, labelled, resource

IMAGE = "registry.example.com/stand-in:1"
SUFFIXES = {
    "workload": "kserve",
    "workload-prefill": "kserve-prefill",
    "router-scheduler": "kserve-router-scheduler",
}


def workload_deployment(
    namespace: str,
    service: str,
    *,
    component: str = "workload",
    replicas: int = 1,
    ready: int | None = None,
    stalled: bool = False,
    refused: str | None = None,
    fell: bool = False,
    age: float = 0,
    **metadata: object,
) -> dict:
    """A child of the LLMInferenceService `service`.

    `stalled` is a rollout past its progress deadline, and `refused` is why no pod can be created.
    One that `fell` had completed its rollout before it lost its pods.
    """
    labels = _labels(service, component)
    name = f"{service}-{SUFFIXES[component]}"
    deployment = plain_deployment(namespace, name, labels, metadata, replicas, ready, stalled, age)
    if fell:
        deployment["status"]["conditions"][1]["reason"] = "NewReplicaSetAvailable"
    if refused:
        deployment["status"]["conditions"].append(
            condition("ReplicaFailure", True, "FailedCreate", refused, age)
        )
    return deployment


def with_ready(deployment: dict, ready: int) -> dict:
    deployment["status"] |= {"readyReplicas": ready, "availableReplicas": ready}
    return deployment


def service_of(deployment: dict, name: str, **spec: object) -> dict:
    """The Service before its pods. With `externalName`, it leads there instead."""
    own = {"selector": deployment["spec"]["selector"]["matchLabels"], "ports": [{"port": 8000}]}
    spec = spec | {"type": "ExternalName"} if "externalName" in spec else own | spec
    return resource("v1", "Service", deployment["metadata"]["namespace"], name, {}, spec=spec)


def controller_deployment(
    namespace: str,
    name: str = "llmisvc-controller-manager",
    *,
    replicas: int = 1,
    ready: int | None = None,
    age: float = 0,
    **metadata: object,
) -> dict:
    """An upstream controller, labelled as upstream labels the one of that name."""
    pods_alone = name.startswith("payload-")
    labels = {"app" if pods_alone else "control-plane": name}
    deployment = plain_deployment(namespace, name, labels, metadata, replicas, ready, False, age)
    if pods_alone:
        del deployment["metadata"]["labels"]["app"]
    return deployment


def payload_processor(gateway: dict, tenant: str = "", **options) -> dict:
    """As Models as a Service deploys it. The default one's selector also fits the tenants' pods."""
    name = "-".join(filter(None, ("payload-processing", tenant)))
    labels = {"maas.opendatahub.io/tenant-name": tenant or "default-tenant"}
    deployment = controller_deployment(gateway["metadata"]["namespace"], name, labels=labels, **options)
    own = {"app": "payload-processing", "maas.opendatahub.io/tenant-instance": name}
    spec = deployment["spec"]
    spec["selector"]["matchLabels"] = own if tenant else {"app": "payload-processing"}
    spec["template"]["metadata"]["labels"] = own
    spec["template"]["spec"]["containers"][0]["env"] = [
        {"name": f"GATEWAY_{key.upper()}", "value": gateway["metadata"][key]} for key in ("namespace", "name")
    ]
    return deployment


def pod(
    deployment: dict,
    index: int = 1,
    *,
    ready: bool = True,
    unschedulable: str | None = None,
    waiting: str | None = None,
    last_exit: str | None = None,
    last_run: float = 5,
    message: str = "",
    restarts: int = 0,
    age: float = 0,
    **metadata: object,
) -> dict:
    """A pod of that Deployment at 192.0.2.`index`, an address kept for documentation.

    `unschedulable` is the scheduler's message. `waiting` and `last_exit` are a container's reasons, such
    as CrashLoopBackOff and OOMKilled. With `ready=False` alone, it runs and is still loading.
    """
    ready = ready and not waiting
    container = {
        "name": deployment["spec"]["template"]["spec"]["containers"][0]["name"],
        "image": IMAGE,
        "imageID": "",
        "ready": ready,
        "restartCount": restarts,
        "state": {"waiting": {"reason": waiting, "message": message}}
        if waiting
        else {"running": {"startedAt": ago(age)}},
    }
    if last_exit:
        code = 137 if last_exit == "OOMKilled" else 1
        run = {"startedAt": ago(last_run), "finishedAt": ago()}
        container["lastState"] = {"terminated": run | {"reason": last_exit, "exitCode": code}}
    status = {
        "phase": "Pending" if waiting and not restarts else "Running",
        "podIP": f"192.0.2.{index}",
        "startTime": ago(age),
        "conditions": [
            condition("PodScheduled", True, "", age=age),
            condition("Ready", ready, "" if ready else "ContainersNotReady", age=age),
        ],
        "containerStatuses": [container],
    }
    if unschedulable:
        unscheduled = condition("PodScheduled", False, "Unschedulable", unschedulable, age)
        status = {"phase": "Pending", "conditions": [unscheduled]}
    owner, template = deployment["metadata"], deployment["spec"]["template"]
    metadata = labelled(metadata, template["metadata"]["labels"])
    name = f"{owner['name']}-{index}"
    return resource("v1", "Pod", owner["namespace"], name, metadata, spec=template["spec"], status=status)


def restart(pod: dict, reason: str = "OOMKilled", ended: float = 0) -> dict:
    """Its container ended so many seconds ago, and the kubelet has started it again. It is loading."""
    [container] = pod["status"]["containerStatuses"]
    code = {"OOMKilled": 137, "Completed": 0, "Unknown": 255}.get(reason, 1)
    run = {"startedAt": container["state"]["running"]["startedAt"], "finishedAt": ago(ended)}
    container["lastState"] = {"terminated": run | {"reason": reason, "exitCode": code}}
    container |= {
        "restartCount": container["restartCount"] + 1,
        "state": {"running": {"startedAt": ago(ended)}},
    }
    return set_ready(pod, False, ended)


def set_ready(pod: dict, ready: bool = True, age: float = 0) -> dict:
    status = pod["status"]
    if status["containerStatuses"][0]["ready"] != ready:
        status["containerStatuses"][0]["ready"] = ready
        status["conditions"][1] = condition("Ready", ready, "" if ready else "ContainersNotReady", age=age)
    return pod


def on_node(pod: dict, name: str) -> dict:
    pod["spec"] = pod["spec"] | {"nodeName": name}
    return pod


def node(name: str, *conditions: dict, cordoned: bool = False) -> dict:
    """A condition replaces the healthy one of its type."""
    healthy = (
        condition("Ready", True, "KubeletReady"),
        condition("GpuMemWatch", False, "GpuMemWatchIsHealthy"),
    )
    status = {"conditions": list({each["type"]: each for each in (*healthy, *conditions)}.values())}
    spec = {"unschedulable": cordoned, "taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec, "status": status}


def _labels(service: str, component: str) -> dict:
    labels = kserve_labels(service, component)
    if component != "router-scheduler":
        role = "prefill" if component == "workload-prefill" else "both"
        labels |= {"kserve.io/component": "workload", "llm-d.ai/role": role}
    return labels


def plain_deployment(
    namespace: str,
    name: str,
    labels: dict,
    metadata: dict,
    replicas: int,
    ready: int | None,
    stalled: bool,
    age: float,
) -> dict:
    ready = replicas if ready is None else ready
    available = ready >= replicas
    availability = "MinimumReplicasAvailable" if available else "MinimumReplicasUnavailable"
    progress = "NewReplicaSetAvailable" if available else "ReplicaSetUpdated"
    container = {"name": "main", "image": IMAGE, "ports": [{"containerPort": 8000}]}
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
    }
    status = {
        "observedGeneration": 1,
        "replicas": replicas + stalled,  # A stalled rollout has one new pod beside the old ones.
        "updatedReplicas": 1 if stalled else replicas,
        "readyReplicas": ready,
        "availableReplicas": ready,
        "conditions": [
            condition("Available", available, availability, age=age),
            condition(
                "Progressing", not stalled, "ProgressDeadlineExceeded" if stalled else progress, age=age
            ),
        ],
    }
    return resource(
        "apps/v1", "Deployment", namespace, name, labelled(metadata, labels), spec=spec, status=status
    )
