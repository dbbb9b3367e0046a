"""Gateway API objects."""

from tests.rig.objects.common import condition, kserve_labels, labelled, observed, resource

GROUP = "gateway.networking.k8s.io"
GATEWAY_NAMESPACE = "ingress"
POOL = {"group": "inference.networking.k8s.io", "kind": "InferencePool"}
MODEL_HEADER = "X-Gateway-Model-Name"
# The endpoints that KServe sends through the endpoint picker.
PICKED = ["/v1/completions", "/v1/chat/completions", "/v1/responses", "/v1/messages"]


def gateway(
    namespace: str = GATEWAY_NAMESPACE,
    name: str = "llm",
    *,
    host: str | None = "llm.example.com",
    scheme: str = "http",
    address: str = "gateway.example.com",
    programmed: bool = True,
    **metadata: object,
) -> dict:
    """With no arguments, the Gateway that every cluster has and that the other builders attach to."""
    listener = {
        "name": scheme,
        "protocol": scheme.upper(),
        "port": 443 if scheme == "https" else 80,
        "allowedRoutes": {"namespaces": {"from": "All"}},
    }
    if host:
        listener["hostname"] = host
    if scheme == "https":
        listener["tls"] = {"mode": "Terminate", "certificateRefs": [{"name": f"{name}-tls"}]}
    conditions = observed(
        condition("Accepted", True, "Accepted"),
        condition("Programmed", programmed, "Programmed" if programmed else "Pending"),
    )
    kinds = [{"group": GROUP, "kind": "HTTPRoute"}]
    status = {
        "addresses": [{"type": "IPAddress" if address[0].isdigit() else "Hostname", "value": address}],
        "conditions": conditions,
        "listeners": [
            {"name": scheme, "attachedRoutes": 1, "supportedKinds": kinds, "conditions": conditions}
        ],
    }
    spec = {"gatewayClassName": "example", "listeners": [listener]}
    return resource(f"{GROUP}/v1", "Gateway", namespace, name, metadata, spec=spec, status=status)


def base_url(parent: dict) -> str:
    listener = parent["spec"]["listeners"][0]
    host = listener.get("hostname") or parent["status"]["addresses"][0]["value"]
    return f"{listener['protocol'].lower()}://{host}"


def inside_url(parent: dict) -> str:
    meta, scheme = parent["metadata"], parent["spec"]["listeners"][0]["protocol"].lower()
    return f"{scheme}://{meta['name']}-istio.{meta['namespace']}.svc.cluster.local"


def reference_to(parent: dict) -> dict:
    meta = parent["metadata"]
    return {"group": GROUP, "kind": "Gateway", "namespace": meta["namespace"], "name": meta["name"]}


def http_route(
    owner: dict,
    *,
    via: dict | None = None,
    hostnames: tuple[str, ...] = (),
    rejected: str | None = None,
    unresolved: str | None = None,
    model_routing: bool = True,
    **metadata: object,
) -> dict:
    """The route that the owner's controller makes. `rejected` and `unresolved` are the Gateway's reasons."""
    namespace, name = owner["metadata"]["namespace"], owner["metadata"]["name"]
    if owner["kind"] == "LLMInferenceService":
        route_name, labels = f"{name}-kserve-route", kserve_labels(name, "router")
        rules = _kserve_rules(owner, model_routing)
    else:
        route_name, labels = _external_names(owner)
        rules = [route_rule(route_match(f"/{namespace}/{name}"), backend={"name": route_name, "port": 443})]
    parent = reference_to(via or gateway())
    spec = {"parentRefs": [parent], "rules": rules} | ({"hostnames": list(hostnames)} if hostnames else {})
    conditions = observed(
        condition("Accepted", not rejected, rejected or "Accepted"),
        condition("ResolvedRefs", not unresolved, unresolved or "ResolvedRefs"),
    )
    status = {
        "parents": [{"parentRef": parent, "controllerName": "example.com/gateway", "conditions": conditions}]
    }
    metadata = labelled(metadata, labels)
    return resource(f"{GROUP}/v1", "HTTPRoute", namespace, route_name, metadata, spec=spec, status=status)


def route_match(path: str, kind: str = "PathPrefix", headers: dict | None = None) -> dict:
    tests = [{"type": "Exact", "name": name, "value": value} for name, value in (headers or {}).items()]
    return {"path": {"type": kind, "value": path}} | ({"headers": tests} if tests else {})


def route_rule(*matches: dict, backend: dict, rewrite: str | None = None) -> dict:
    """`rewrite` replaces the prefix that matched."""
    rule = {
        "matches": list(matches),
        "backendRefs": [{"group": "", "kind": "Service", "weight": 1} | backend],
    }
    path = {"type": "ReplacePrefixMatch", "replacePrefixMatch": rewrite}
    return rule | ({"filters": [{"type": "URLRewrite", "urlRewrite": {"path": path}}]} if rewrite else {})


def model_names(service: dict) -> list[str]:
    """The base model's, and then its adapters'."""
    model = service["spec"].get("model", {})
    adapters = model.get("lora", {}).get("adapters", [])
    return [model.get("name", service["metadata"]["name"]), *(adapter["name"] for adapter in adapters)]


def _kserve_rules(service: dict, model_routing: bool) -> list[dict]:
    namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
    workload = {"name": f"{name}-kserve-workload-svc", "port": 8000}
    has_picker = "scheduler" in service["spec"].get("router", {})
    picked = POOL | {"name": f"{name}-inference-pool", "port": 8000} if has_picker else workload
    published = [f"publishers/{namespace}/models/{model}" for model in model_names(service)]
    own, publisher = f"/{namespace}/{name}", f"/{published[0]}"
    headers = [{MODEL_HEADER: model} for model in published] * model_routing
    exact = [route_match(end + slash, "Exact", h) for h in headers for end in PICKED for slash in ("", "/")]
    rules = [
        *(route_rule(route_match(own + end), backend=picked, rewrite=end) for end in PICKED),
        route_rule(*exact, backend=picked),
        *(route_rule(route_match(publisher + end), backend=picked, rewrite=end) for end in PICKED),
        *(route_rule(route_match(base), backend=workload, rewrite="/") for base in (publisher, own)),
        route_rule(*(route_match("/", headers=h) for h in headers), backend=workload),
    ]
    return [
        rule | {"timeouts": {"request": "0s", "backendRequest": "0s"}} for rule in rules if rule["matches"]
    ]


def _external_names(owner: dict) -> tuple[str, dict]:
    """The name and labels that each of Open Data Hub's controllers gives its route."""
    name, group = owner["metadata"]["name"], owner["apiVersion"].partition("/")[0]
    route_name, manager = (f"maas-{name}", "maas") if group == "maas.opendatahub.io" else (name, "ipp")
    return route_name, {
        "app.kubernetes.io/managed-by": f"{manager}-external-model-reconciler",
        f"{group}/external-model": name,
    }
