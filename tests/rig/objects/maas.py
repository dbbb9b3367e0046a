"""The objects of Models as a Service, with the phases and words that its controller writes."""

from tests.rig.objects.common import condition, observed, resource
from tests.rig.objects.routing import GATEWAY_NAMESPACE

API_VERSION = "maas.opendatahub.io/v1alpha1"
ON_ANOTHER_GATEWAY = (
    "Failed to reconcile HTTPRoute: HTTPRoute llm/chat-kserve-route does not reference gateway"
    " (expected: ingress/llm, found: kserve/other)"
)
# state: the phase, Ready's reason and message, and whether it is governed and its backend ready
STATES = {
    "ready": ("Ready", "Reconciled", "Governed and runtime-healthy", True, True),
    "unhealthy": ("Unhealthy", "BackendNotReady", "Governed but backend is not ready", True, False),
    "ungoverned": ("Pending", "BackendNotReady", "Awaiting governance pairing", False, True),
    "unrouted": ("Pending", "BackendNotReady", "Waiting for HTTPRoute to be created", None, None),
    "unrouted, once ungoverned": (
        "Pending",
        "BackendNotReady",
        "Waiting for HTTPRoute to be created",
        False,
        True,
    ),
    "elsewhere": ("Failed", "ReconcileFailed", ON_ANOTHER_GATEWAY, None, None),
}


def model_ref(
    namespace: str,
    name: str,
    state: str = "ready",
    *,
    backend: str = "",
    kind: str = "LLMInferenceService",
    age: float = 0,
    **metadata: object,
) -> dict:
    phase, reason, message, governed, runs = STATES[state]
    conditions = [condition("Ready", phase == "Ready", reason, message, age)]
    status = {"phase": phase}
    if governed is not None:
        conditions += [
            condition("GovernanceAttached", governed, "GovernancePaired" if governed else "NoPairingFound"),
            condition("RuntimeReady", runs, "RuntimeHealthy" if runs else "RuntimeHealthFailure"),
        ]
        status |= {"httpRouteGatewayName": "llm", "httpRouteGatewayNamespace": GATEWAY_NAMESPACE}
    spec = {"modelRef": {"kind": kind, "name": backend or name}}
    status["conditions"] = observed(*conditions)
    return resource(API_VERSION, "MaaSModelRef", namespace, name, metadata, spec=spec, status=status)


def _governor(kind: str, home: str, name: str, spec: dict, phase: str | None, message: str) -> dict:
    body = resource(API_VERSION, kind, home, name, {}, spec=spec)
    ready = condition("Ready", phase == "Active", "Reconciled" if phase == "Active" else "Unknown", message)
    return body | ({"status": {"phase": phase, "conditions": observed(ready)}} if phase else {})


def _named(ref: dict) -> dict:
    return {key: ref["metadata"][key] for key in ("name", "namespace")}


def subscription(
    home: str,
    ref: dict,
    phase: str | None = "Active",
    *,
    name: str = "free",
    unlimited: str = "",
    why: str = "NotAccepted",
) -> dict:
    """With no phase, no controller has seen it. `unlimited` is a model whose rate limit is not ready."""
    limits = {"tokenRateLimits": [{"limit": 100, "window": "1m"}]}
    spec = {"owner": {"users": ["a"]}, "modelRefs": [_named(ref) | limits]}
    body = _governor("MaaSSubscription", home, name, spec, phase, "")
    if unlimited:
        entry = {"name": f"maas-trlp-{unlimited}", "namespace": home, "model": unlimited}
        body["status"]["tokenRateLimitStatuses"] = [entry | {"ready": False, "reason": why}]
    return body


def auth_policy(home: str, ref: dict, phase: str | None = "Active") -> dict:
    waits = "Waiting for gateway AuthPolicy ingress/maas-gateway-auth to be accepted and enforced"
    spec = {"subjects": {"users": ["a"]}, "modelRefs": [_named(ref)]}
    return _governor("MaaSAuthPolicy", home, "all", spec, phase, waits * (phase == "Pending"))


def gateway_policy(enforced: str = "Enforced") -> dict:
    """Kuadrant's, as its source writes it. `enforced` is that condition's reason."""
    conditions = [
        condition("Accepted", True, "Accepted"),
        condition("Enforced", enforced == "Enforced", enforced),
    ]
    spec = {"targetRef": {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "llm"}}
    body = {"spec": spec, "status": {"conditions": conditions}}
    return resource("kuadrant.io/v1", "AuthPolicy", GATEWAY_NAMESPACE, "maas-gateway-auth", {}, **body)
