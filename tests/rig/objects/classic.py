"""KServe's InferenceService, with the status, Deployment and route that its controller writes."""

from tests.rig.objects.common import ago, condition, observed, resource
from tests.rig.objects.routing import gateway, reference_to
from tests.rig.objects.workloads import plain_deployment

API_VERSION = "serving.kserve.io/v1beta1"
UNAVAILABLE = ("MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
NO_INGRESS = ("Predictor Deployment NotReady", "Predictor HTTPRoute not created")


def classic_gateway() -> dict:
    """It takes every host, as KServe's own does."""
    return gateway(name="classic", host=None)


def status_condition(type_: str, status: str, said: tuple[str, ...], age: float) -> dict:
    words = dict(zip(("reason", "message"), said, strict=False))
    return {"type": type_, "status": status, "lastTransitionTime": ago(age), **words}


def inference_service(
    namespace: str,
    name: str,
    model_format: str = "huggingface",
    *,
    state: str = "ready",
    mode: str = "Standard",
    auth: bool = False,
    model: dict | None = None,
    min_replicas: int | None = None,
    failure: tuple[str, str, str] | None = None,
    age: float = 0,
    **metadata: object,
) -> dict:
    """`state` is ready, loading, fell, stalled, unrouted, stopped or untouched.

    `failure` is its model's transitionStatus, and the reason and message of its lastFailureInfo. `auth` is
    Open Data Hub's sidecar.
    """
    stalled = ("ProgressDeadlineExceeded", "ReplicaSet has timed out progressing.")
    ingress, predictor, ready = {
        "ready": (("True",), ("True", "NewReplicaSetAvailable"), ("True",)),
        "loading": (("False", *NO_INGRESS), ("False", *UNAVAILABLE), ("False", *NO_INGRESS)),
        "fell": (("True",), ("False", *UNAVAILABLE), ("False", *UNAVAILABLE)),
        "stalled": (("True",), ("False", *stalled), ("False", *stalled)),
        "unrouted": (("Unknown",), ("True", "NewReplicaSetAvailable"), ("Unknown",)),
        "stopped": [("False", "Stopped")] * 3,
        "untouched": [("Unknown",)] * 3,
    }[state]
    found = {"IngressReady": ingress, "PredictorReady": predictor, "Ready": ready}
    found |= {} if state == "untouched" else {"Stopped": (str(state == "stopped"),)}
    status = {
        "conditions": [status_condition(type_, value, said, age) for type_, (value, *said) in found.items()],
        "deploymentMode": mode,
        # It is its Deployment's.
        "observedGeneration": 1,
        "modelStatus": {"transitionStatus": "UpToDate" if state == "ready" else "InProgress"},
    }
    if state in ("ready", "fell", "stalled"):
        host = f"{name}{'-predictor' * (mode == 'Standard')}.{namespace}.svc.cluster.local"
        status["address"] = {"url": f"https://{host}:8443" if auth else f"http://{host}"}
        status["url"] = f"http://{name}-{namespace}.example.com"
    if failure:
        info = {"reason": failure[1], "message": failure[2]}
        status["modelStatus"] = {"transitionStatus": failure[0], "lastFailureInfo": info}
    flags = {"serving.kserve.io/stop": state == "stopped", "security.opendatahub.io/enable-auth": auth}
    own = {"serving.kserve.io/deploymentMode": mode} | {key: "true" for key, on in flags.items() if on}
    metadata["annotations"] = own | metadata.get("annotations", {})
    wanted = {"modelFormat": {"name": model_format}, "name": "", "storageUri": f"hf://example/{name}"}
    spec = {"model": wanted | (model or {})} | ({} if min_replicas is None else {"minReplicas": min_replicas})
    return resource(
        API_VERSION, "InferenceService", namespace, name, metadata, spec={"predictor": spec}, status=status
    )


def predictor_deployment(
    service: dict, *, replicas: int = 1, ready: int | None = None, stalled: bool = False, age: float = 0
) -> dict:
    namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
    labels = {"app": f"isvc.{name}-predictor", "component": "predictor"}
    labels["serving.kserve.io/inferenceservice"] = name
    body = plain_deployment(namespace, f"{name}-predictor", labels, {}, replicas, ready, stalled, age)
    [container] = body["spec"]["template"]["spec"]["containers"]
    container["name"] = "kserve-container"
    del container["ports"]
    return body


def classic_route(service: dict, *, accepted: bool = True) -> dict:
    """It has no label. Only its owner reference ties it to the service."""
    namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
    owner = {"apiVersion": API_VERSION, "kind": "InferenceService", "name": name, "uid": "0"}
    rule = {
        "backendRefs": [{"name": f"{name}-predictor", "port": 80}],
        "matches": [{"path": {"type": "RegularExpression", "value": "^/.*$"}}],
    }
    parent = reference_to(classic_gateway())
    said = observed(condition("Accepted", accepted, "Accepted" if accepted else "NotAllowedByListeners"))
    return resource(
        "gateway.networking.k8s.io/v1",
        "HTTPRoute",
        namespace,
        name,
        {"ownerReferences": [owner]},
        spec={"hostnames": [f"{name}-{namespace}.example.com"], "parentRefs": [parent], "rules": [rule]},
        status={"parents": [{"parentRef": parent, "controllerName": "example.com/a", "conditions": said}]},
    )
