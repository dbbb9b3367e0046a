"""KServe's objects."""

from collections.abc import Sequence

from tests.rig.objects.common import ago, resource
from tests.rig.objects.routing import (
    GROUP,
    POOL,
    base_url,
    gateway,
    http_route,
    inside_url,
    reference_to,
    route_match,
    route_rule,
)
from tests.rig.objects.workloads import workload_deployment

API_VERSION = "serving.kserve.io/v1alpha2"

# Each summary takes the reason and message of its first False member, in this order.
SUMMARIES = {
    "WorkloadsReady": ["MainWorkloadReady", "WorkerWorkloadReady", "PrefillWorkloadReady", "ScalingReady"],
    "RouterReady": ["GatewaysReady", "HTTPRoutesReady", "InferencePoolReady", "SchedulerWorkloadReady"],
    "Ready": ["PresetsCombined", "WorkloadsReady", "RouterReady"],
}
UNAVAILABLE = ("MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
STOPPED = ("Stopped", "Service is stopped")
# A stop marks the parts that the service never had, too.
STOPPABLE = [
    *("MainWorkloadReady", "WorkerWorkloadReady", "PrefillWorkloadReady", "PrefillWorkerWorkloadReady"),
    *SUMMARIES["RouterReady"],
    "TokenizerReady",
]


def llm_service(
    namespace: str,
    name: str,
    *,
    model: str | None = None,
    adapters: Sequence[str] = (),
    replicas: int = 1,
    scheduler: bool = False,
    model_routing: bool = True,
    routed: bool = True,
    via: dict | None = None,
    ready: bool = True,
    failing: dict[str, tuple[str, str]] | None = None,
    stopped: bool = False,
    age: float = 0,
    **metadata: object,
) -> dict:
    """An LLMInferenceService at <URL of the Gateway `via`>/<namespace>/<name>.

    `model_routing=False` is a cluster whose admin has turned the model header off. `failing` maps a
    condition to its reason and message, and rolls up into Ready; `ready=False` is short for a workload that
    is still coming up. The conditions last changed `age` seconds ago.
    """
    model = model or name
    spec = {"model": {"uri": f"hf://example/{model}", "name": model}, "replicas": replicas}
    if adapters:
        spec["model"]["lora"] = {
            "adapters": [{"uri": f"hf://example/{each}", "name": each} for each in adapters]
        }
    members = ["PresetsCombined", "MainWorkloadReady"]
    if routed:
        refs = {"refs": [{key: via["metadata"][key] for key in ("namespace", "name")}]} if via else {}
        spec["router"] = {"gateway": refs, "route": {}} | ({"scheduler": {}} if scheduler else {})
        members += [
            *(["GatewaysReady"] if via else []),
            "HTTPRoutesReady",
            *(["InferencePoolReady", "SchedulerWorkloadReady"] if scheduler else []),
        ]
        status = _routing(namespace, name, [model, *adapters], via or gateway(), model_routing)
        if scheduler:
            status["router"]["scheduler"] = {
                "inferencePool": POOL | {"name": f"{name}-inference-pool"},
                "service": {"group": "", "kind": "Service", "name": f"{name}-epp-service"},
            }
    else:
        status = {"addresses": [{"url": f"http://{name}-kserve-workload-svc.{namespace}.svc.cluster.local"}]}

    failing = dict(failing or {})
    if not ready:
        failing.setdefault("MainWorkloadReady", UNAVAILABLE)
    status["workloads"] = _workloads(name, 0 if "MainWorkloadReady" in failing else replicas, scheduler)
    presets = ["scheduler"] * scheduler + ["router-route"] * routed + ["template"]
    applied = [{"name": f"kserve-config-llm-{p}", "namespace": "kserve", "source": "Preset"} for p in presets]
    if stopped:
        metadata["annotations"] = {"serving.kserve.io/stop": "true"} | metadata.get("annotations", {})
        failing = dict.fromkeys(STOPPABLE, STOPPED)
        status = {"url": status["url"]} if routed else {}  # Upstream clears all but the URL, now stale.
    status |= {
        "observedGeneration": 1,
        "appliedConfigs": applied,
        "conditions": _conditions(members, failing, age),
    }
    return resource(API_VERSION, "LLMInferenceService", namespace, name, metadata, spec=spec, status=status)


def llm_stack(namespace: str, name: str, **options) -> list[dict]:
    """An `llm_service` and then the Deployment and HTTPRoute that its controller makes for it."""
    service = llm_service(namespace, name, **options)
    if options.get("stopped"):
        return [service]
    ready = service["status"]["workloads"]["primary"]["readyReplicas"]
    deployment = workload_deployment(namespace, name, replicas=service["spec"]["replicas"], ready=ready)
    routing = {key: options[key] for key in ("via", "model_routing") if key in options}
    routes = [http_route(service, **routing)] if "router" in service["spec"] else []
    return [service, deployment, *routes]


def never_built(service: dict) -> dict:
    """As the controller leaves a service whose every pass has failed before it wrote a route."""
    for key in ("url", "addresses", "router", "workloads"):
        service["status"].pop(key, None)
    return service


def one_way(stack: list[dict]) -> list[dict]:
    """Leaves a service its own path alone, so that a round is one request and a test can count them."""
    status = stack[0]["status"]
    status["addresses"] = [address for address in status["addresses"] if address["url"] == status["url"]]
    return stack


def llm_config(namespace: str, name: str, spec: dict | None = None, **metadata: object) -> dict:
    return resource(API_VERSION, "LLMInferenceServiceConfig", namespace, name, metadata, spec=spec or {})


def _routing(namespace: str, name: str, models: list[str], parent: dict, model_routing: bool) -> dict:
    """KServe lists each path twice: at the Gateway's own address, and at its Service's, usable or not."""
    origin = reference_to(parent)
    published = [{"name": f"publishers/{namespace}/models/{model}"} for model in models]
    both_forms = [
        form for full, model in zip(published, models, strict=True) for form in (full, {"name": model})
    ]
    paths = [(f"/{published[0]['name']}", "", both_forms), (f"/{namespace}/{name}", "", both_forms)]
    paths += [("/", "-model-routing", published)] * model_routing
    addresses = [
        {"name": f"gateway-{side}{suffix}", "url": base + path, "origin": origin, "models": names}
        for side, base in (("external", base_url(parent)), ("internal", inside_url(parent)))
        for path, suffix, names in paths
    ]
    addresses.sort(key=lambda address: address["url"])
    url = f"{base_url(parent)}/{namespace}/{name}"
    route = {"group": GROUP, "kind": "HTTPRoute", "namespace": namespace, "name": f"{name}-kserve-route"}
    return {"url": url, "addresses": addresses, "router": {"gateways": [origin | {"httpRoutes": [route]}]}}


def _workloads(name: str, ready: int, scheduler: bool) -> dict:
    deployment = {"apiGroup": "apps", "kind": "Deployment"}
    workloads = {
        "primary": deployment | {"name": f"{name}-kserve", "readyReplicas": ready},
        "service": {"kind": "Service", "name": f"{name}-kserve-workload-svc"},
    }
    if scheduler:
        workloads["scheduler"] = deployment | {"name": f"{name}-kserve-router-scheduler", "readyReplicas": 1}
    return workloads


def _conditions(members: list[str], failing: dict[str, tuple[str, str]], age: float) -> list[dict]:
    faults = dict.fromkeys(members) | failing
    for summary, parts in SUMMARIES.items():
        faults.setdefault(summary, next((faults[part] for part in parts if faults.get(part)), None))
    conditions = []
    for type_, fault in sorted(faults.items()):
        entry = {"type": type_, "status": str(not fault), "lastTransitionTime": ago(age)}
        if fault:
            entry["reason"], entry["message"] = fault
        if type_ not in ("Ready", *SUMMARIES["Ready"]):
            entry["severity"] = "Info"
        conditions.append(entry)
    return conditions


def sprawl(namespace, name, routes, matches, hostnames, listeners):
    """A Gateway, routes that the tenant wrote, and a service that names them."""
    own = gateway(namespace, "own", host=None)
    first = own["spec"]["listeners"][0]
    own["spec"]["listeners"] = [first | {"name": f"l{n}", "port": 80 + n} for n in range(listeners)]
    service, written = llm_service(namespace, name, via=own), []
    backend = {"name": f"{name}-kserve-workload-svc", "port": 8000}
    for number in range(routes):
        hosts = tuple(f"h{number}-{n}.example.com" for n in range(hostnames))
        route = http_route(service, via=own, hostnames=hosts)
        route["metadata"] = {"namespace": namespace, "name": f"{name}-{number}"}
        paths = [route_match(f"/r{number}/m{n}") for n in range(matches)]
        route["spec"]["rules"] = [
            route_rule(*paths[n : n + 64], backend=backend) for n in range(0, matches, 64)
        ]
        written.append(route)
    service["spec"]["router"]["route"] = {
        "http": {"refs": [{"name": r["metadata"]["name"]} for r in written]}
    }
    return [own, *written, service]
