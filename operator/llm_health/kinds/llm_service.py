"""KServe's LLMInferenceService."""

from typing import Any

from llm_health.kinds.annotations import asks_for_auth, asks_to_stop
from llm_health.kinds.fields import Body, conditions, dig, items, number, text, word
from llm_health.kinds.kind import NAMES_AN_ERROR, Kind, PodRules, readiness
from llm_health.kinds.llm_configs import KEDA_PATHS, idle_replicas
from llm_health.kinds.llm_service_addresses import is_http, parse_address
from llm_health.kinds.llm_service_endpoints import ENGINE_PORT, MAX_ADAPTERS, Routing, child_name, plan
from llm_health.model.findings import Layer
from llm_health.model.resources import (
    ALPHA_POOLS,
    AUTH_POLICIES,
    DEPLOYMENTS,
    GATEWAYS,
    HTTP_ROUTES,
    LEADER_WORKER_SETS,
    LLM_CONFIGS,
    LLM_SERVICES,
    POOLS,
    SCALED_OBJECTS,
    Resource,
)
from llm_health.model.target import Reference

# In the order in which a reconcile sets them, and the summaries last. The advisory ones are left out.
_CONDITIONS = {
    "PresetsCombined": Layer.CONTROLLER,
    "MainWorkloadReady": Layer.WORKLOAD,
    "WorkerWorkloadReady": Layer.WORKLOAD,
    "PrefillWorkloadReady": Layer.WORKLOAD,
    "PrefillWorkerWorkloadReady": Layer.WORKLOAD,
    "ScalingReady": Layer.WORKLOAD,
    "PrefillScalingReady": Layer.WORKLOAD,
    "GatewaysReady": Layer.GATEWAY,
    "HTTPRoutesReady": Layer.GATEWAY,
    "InferencePoolReady": Layer.ENDPOINT_PICKER,
    "SchedulerWorkloadReady": Layer.ENDPOINT_PICKER,
    "TokenizerReady": Layer.ENDPOINT_PICKER,
    "WorkloadsReady": Layer.WORKLOAD,
    "RouterReady": Layer.GATEWAY,
    "Ready": Layer.UNKNOWN,
}
# These carry the autoscaler's own reasons, and it fails to get a metric for as long as the model loads.
_AUTOSCALERS = ("ScalingReady", "PrefillScalingReady")
_PART_OF, _OWNER = "app.kubernetes.io/part-of", "app.kubernetes.io/name"


def _describe(body: Body) -> dict[str, Any]:
    spec, namespace = body.get("spec"), word(body, "metadata", "namespace")
    route_names = _own_routes(body)
    references = [
        *(Reference(LLM_CONFIGS, "", text(ref, "name")) for ref in items(spec, "baseRefs")),
        *(Reference(HTTP_ROUTES, namespace, name) for name in route_names),
        *(
            Reference(GATEWAYS, text(ref, "namespace") or namespace, text(ref, "name"))
            for ref in items(spec, "router", "gateway", "refs")
        ),
    ]
    return {
        **readiness(body, _CONDITIONS, never_errors=_AUTOSCALERS),
        "stopped": asks_to_stop(body),
        "reported_stopped": text(conditions(body, "status").get("Ready"), "reason") == "Stopped",
        "never_built": _never_built(body),
        "wants_no_replicas": number(spec, "replicas") == 0,
        "auth_enabled": asks_for_auth(body),
        "references": tuple(reference for reference in references if reference.name),
        "needs": _needs(body),
        "routing": _routing(body, tuple(route_names)),
    }


def _never_built(body: Body) -> bool:
    if any(dig(body, "status", key) for key in ("url", "addresses", "workloads")):
        return False
    # An old release may write none of those for a service with no router, so a pass must have failed too.
    found = conditions(body, "status").values()
    return not found or any(NAMES_AN_ERROR.search(text(each, "reason")) for each in found)


def _own_routes(body: Body) -> list[str]:
    """The HTTPRoutes that the user wrote. Those that `baseRefs` name show only in the status."""
    named = [text(ref, "name") for ref in items(body, "spec", "router", "route", "http", "refs")]
    if named or not items(body, "spec", "baseRefs"):
        return named
    gateways = items(body, "status", "router", "gateways")
    listed = {text(route, "name") for gateway in gateways for route in items(gateway, "httpRoutes")}
    return sorted(listed - {child_name(text(body, "metadata", "name"), "-kserve-route")})


def _needs(body: Body) -> tuple[tuple[Resource, ...], ...]:
    def has(*path: str) -> bool:
        return any(dig(body, "spec", *side, *path) is not None for side in ((), ("prefill",)))

    # Releases that store v1alpha1 predate the v1 InferencePool.
    pools = (POOLS, ALPHA_POOLS) if text(body, "apiVersion").endswith("v1alpha1") else (POOLS,)
    auth_unmet = (
        text(conditions(body, "status").get("HTTPRoutesReady"), "reason") == "GatewayPreconditionNotMet"
    )
    table: list[tuple[bool, tuple[Resource, ...]]] = [
        (has("router", "route"), (HTTP_ROUTES,)),
        (has("router", "route"), (GATEWAYS,)),
        (has("router", "scheduler"), pools),
        (has("worker"), (LEADER_WORKER_SETS,)),
        (any(has(*path) for path in KEDA_PATHS), (SCALED_OBJECTS,)),
        (auth_unmet, (AUTH_POLICIES,)),
    ]
    return tuple(resources for needed, resources in table if needed)


def _routing(body: Body, route_names: tuple[str, ...]) -> Routing:
    spec, status = body.get("spec"), body.get("status")
    listed = items(status, "addresses") or [{"url": text(status, "url")}]
    found = conditions(status)
    namespace = text(body, "metadata", "namespace")
    addresses = (parse_address(item, namespace) for item in listed if is_http(text(item, "url")))
    # v0.16 says HTTPRoutesReady=True of a service with no route, so only a complaint shows that it has one.
    complains = text(found.get("HTTPRoutesReady"), "status") == "False"
    # The status lists the base model and each adapter under two names.
    served = (model for item in listed for model in items(item, "models", limit=2 * (MAX_ADAPTERS + 1)))
    adapters = items(spec, "model", "lora", "adapters", limit=MAX_ADAPTERS)
    return Routing(
        addresses=tuple(dict.fromkeys(addresses)),
        served=tuple(dict.fromkeys(word(model, "name") for model in served)),
        model=text(spec, "model", "name") or text(body, "metadata", "name"),
        adapters=tuple(filter(None, (text(adapter, "name") for adapter in adapters))),
        route_names=route_names,
        # A router can come from baseRefs, which the stored spec never shows, but the status does.
        routed=dig(spec, "router", "route") is not None
        or any(text(item, "name").startswith(("gateway", "internal")) for item in listed)
        or (bool(items(spec, "baseRefs")) and complains),
        has_picker=dig(spec, "router", "scheduler") is not None
        or text(found.get("SchedulerWorkloadReady"), "status") == "True",
        idle_replicas=idle_replicas(spec),
        autoscaled="ScalingReady" in found,
        service=text(status, "workloads", "service", "name"),
    )


def _role(labels: Any) -> str:
    component = text(labels, "app.kubernetes.io/component")
    roles = {
        "scheduler": component.endswith("-router-scheduler"),
        "tokenizer": component.endswith("tokenizer"),
        "prefill": component.endswith("-prefill") or text(labels, "llm-d.ai/role") == "prefill",
        "worker": text(labels, "leaderworkerset.sigs.k8s.io/worker-index") not in ("", "0"),
        "engine": "-workload" in component or text(labels, "kserve.io/component") == "workload",
    }
    return next((role for role, applies in roles.items() if applies), "other")


def _route_owner(body: Body) -> str:
    labels = dig(body, "metadata", "labels")
    return text(labels, _OWNER) if text(labels, _PART_OF) == "llminferenceservice" else ""


KIND = Kind(
    LLM_SERVICES,
    _describe,
    alias="llmisvc",
    plan=plan,
    pods=PodRules(
        selector=f"{_PART_OF}=llminferenceservice",
        owner_label=_OWNER,
        role=_role,
        role_labels={
            "engine": "kserve.io/component=workload",
            "scheduler": "app.kubernetes.io/component=llminferenceservice-router-scheduler",
        },
        container="main",
        port=lambda pod: ENGINE_PORT,
        workloads=(DEPLOYMENTS, LEADER_WORKER_SETS),
    ),
    route_owner=_route_owner,
)
