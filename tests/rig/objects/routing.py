"""Gateway API objects."""

from tests.rig.objects.common import condition, kserve_labels, labelled, observed, resource

GROUP = "gateway.networking.k8s.io"
GATEWAY_NAMESPACE = "ingress"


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
    **metadata: object,
) -> dict:
    """The route that the owner's controller makes. `rejected` and `unresolved` are the Gateway's reasons."""
    namespace, name = owner["metadata"]["namespace"], owner["metadata"]["name"]
    route_name, labels, backend = _conventions(owner)
    parent = reference_to(via or gateway())
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": f"/{namespace}/{name}"}}],
        "backendRefs": [backend],
    }
    spec = {"parentRefs": [parent], "rules": [rule]} | ({"hostnames": list(hostnames)} if hostnames else {})
    conditions = observed(
        condition("Accepted", not rejected, rejected or "Accepted"),
        condition("ResolvedRefs", not unresolved, unresolved or "ResolvedRefs"),
    )
    status = {
        "parents": [{"parentRef": parent, "controllerName": "example.com/gateway", "conditions": conditions}]
    }
    metadata = labelled(metadata, labels)
    return resource(f"{GROUP}/v1", "HTTPRoute", namespace, route_name, metadata, spec=spec, status=status)


def _conventions(owner: dict) -> tuple[str, dict, dict]:
    """The name, labels and backend that each upstream controller gives its route."""
    name, group = owner["metadata"]["name"], owner["apiVersion"].partition("/")[0]
    if group == "serving.kserve.io":
        backend = {"name": f"{name}-kserve-workload-svc", "port": 8000}
        return f"{name}-kserve-route", kserve_labels(name, "router"), backend
    route_name, manager = (f"maas-{name}", "maas") if group == "maas.opendatahub.io" else (name, "ipp")
    labels = {
        "app.kubernetes.io/managed-by": f"{manager}-external-model-reconciler",
        f"{group}/external-model": name,
    }
    return route_name, labels, {"name": route_name, "port": 443}
