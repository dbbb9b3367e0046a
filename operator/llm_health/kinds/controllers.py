"""The upstream controllers, as a table that the `controllers` setting extends."""

from collections.abc import Collection, Iterable
from typing import Any

from llm_health.kinds.fields import Body, conditions, dig, items, moment, number, text
from llm_health.kinds.kind import Kind
from llm_health.model.findings import Subject
from llm_health.model.objects import ControllerDeployment
from llm_health.model.resources import (
    DEPLOYMENTS,
    EXTERNAL_MODELS,
    EXTERNAL_PROVIDERS,
    GATEWAYS,
    LEGACY_MODELS,
    LLM_CONFIGS,
    LLM_SERVICES,
)
from llm_health.settings import Controller, Settings

LLM_CONTROLLER = "llmisvc-controller-manager"
_UPSTREAM_NAMESPACES = ("kserve", "opendatahub", "redhat-ods-applications", "openshift-ingress")
_BUILT_IN: list[dict[str, Any]] = [
    {
        "name": LLM_CONTROLLER,
        "label": "control-plane=llmisvc-controller-manager",
        "lease": "llminferenceservice-kserve-controller-manager",
        "webhooks": ["llminferenceservice.serving.kserve.io", "llminferenceserviceconfig.serving.kserve.io"],
        "reconciles": [LLM_SERVICES.name],
        "needs": [LLM_SERVICES.name, LLM_CONFIGS.name],
        "finalizers": ["serving.kserve.io/*"],
        "replaces": ["kserve-controller-manager"],
    },
    {
        # Open Data Hub 3.0 to 3.3 has no controller of its own for LLMInferenceServices.
        "name": "kserve-controller-manager",
        "label": "control-plane=kserve-controller-manager",
        "lease": "kserve-controller-manager-leader-lock",
        "reconciles": [LLM_SERVICES.name],
        "finalizers": ["serving.kserve.io/*"],
    },
    {
        "name": "odh-model-controller",
        "label": "control-plane=odh-model-controller",
        "lease": "odh-model-controller.opendatahub.io",
        "webhooks": [
            "mutating.odh-model-controller.opendatahub.io",
            "validating.odh-model-controller.opendatahub.io",
        ],
        "finalizers": ["odh.*"],
    },
    {
        "name": "maas-controller",
        "label": "control-plane=maas-controller",
        "lease": "maas-controller.models-as-a-service.opendatahub.io",
        "webhooks": ["maas-validating-webhook-configuration"],
        "routes": [LEGACY_MODELS.name],
        "finalizers": ["maas.opendatahub.io/*"],
    },
    {
        "name": "ai-gateway-controller",
        "label": "control-plane=ai-gateway-controller",
        "lease": "ai-gateway-controller-leader.opendatahub.io",
        "reconciles": [EXTERNAL_MODELS.name, EXTERNAL_PROVIDERS.name],
        "finalizers": ["inference.opendatahub.io/external-model-cleanup"],
        "replaces": ["payload-processing"],
    },
    {
        # Only its pods have a label of their own, so its Deployment is found by name.
        "name": "payload-processing",
        "reconciles": [EXTERNAL_MODELS.name, EXTERNAL_PROVIDERS.name, LEGACY_MODELS.name],
        "needs": [EXTERNAL_MODELS.name, EXTERNAL_PROVIDERS.name],
        "finalizers": ["inference.opendatahub.io/*"],
        "carriesRequests": True,
    },
    {"name": "payload-pre-processing"},
]
# It reaches a provider only through a model, so one that no model uses gets no status.
SKIPS_UNUSED_PROVIDERS = "ai-gateway-controller"
# Models as a Service runs a copy of the payload processor for each tenant, named after it. It puts the first
# label on all of its Deployments, and tells the copies' pods apart by the second.
_TENANT, _INSTANCE = "maas.opendatahub.io/tenant-name", "maas.opendatahub.io/tenant-instance"


def controller_table(changes: Iterable[Controller] = (), kinds: Iterable[Kind] = ()) -> dict[str, Controller]:
    entries: dict[object, dict[str, Any]] = {entry["name"]: dict(entry) for entry in _BUILT_IN}
    for more in (entry for kind in kinds for entry in kind.controllers):
        entry = entries.setdefault(more["name"], {})
        entry |= {key: [*entry.get(key, ()), *v] if isinstance(v, list) else v for key, v in more.items()}
    table = {entry.name: entry for entry in map(Controller.model_validate, entries.values())}
    for change in changes:
        known = table.get(change.name) or Controller(name=change.name)
        table[change.name] = known.model_copy(update=change.model_dump(exclude_unset=True))
    return table


def known_homes(table: Iterable[Controller], settings: Settings) -> set[str]:
    """The namespaces that are the platform's by their names alone."""
    apart = (namespace for controller in table for namespace in controller.authorizes_from)
    return {*_UPSTREAM_NAMESPACES, *apart, *settings.platform_namespaces}


def selectors(table: Collection[Controller]) -> list[tuple[str, str]]:
    """Pairs of a label and a field selector. Neither kind can say "or" across keys or names."""
    values: dict[str, list[str]] = {}
    for key, _, value in (controller.label.partition("=") for controller in table if controller.label):
        values.setdefault(key, []).append(value)
    return [
        *((f"{key} in ({','.join(found)})", "") for key, found in values.items()),
        *(("", f"metadata.name={controller.name}") for controller in table if not controller.label),
        (_TENANT, ""),
    ]


def parse_controller(body: Body, table: Collection[Controller]) -> ControllerDeployment | None:
    """What it claims to be. Any tenant can name and label a Deployment."""
    labels = {f"{key}={value}" for key, value in (dig(body, "metadata", "labels") or {}).items()}
    name = text(body, "metadata", "name")
    original = next((e for e in table if (e.label in labels if e.label else e.name == name)), None)
    copied = (e for e in table if e.carries_requests and name.startswith(f"{e.name}-"))
    if not (controller := original or next(copied, None)):
        return None
    selector = dig(body, "spec", "selector", "matchLabels") or {}
    if instance := text(body, "spec", "template", "metadata", "labels", _INSTANCE):
        selector = selector | {_INSTANCE: instance}
    availability = conditions(body, "status").get("Available")
    desired = number(body, "spec", "replicas")
    return ControllerDeployment(
        subject=DEPLOYMENTS.subject(text(body, "metadata", "namespace"), text(body, "metadata", "name")),
        uid=text(body, "metadata", "uid"),
        controller=controller.name,
        revision=text(body, "metadata", "resourceVersion"),
        pod_selector=",".join(f"{key}={value}" for key, value in selector.items()) or controller.label,
        desired=1 if desired is None else desired,
        available=number(body, "status", "availableReplicas") or 0,
        unavailable_since=moment(availability, "lastTransitionTime")
        if text(availability, "status") == "False"
        else None,
        gateway=_gateway(body),
        is_copy=original is None,
    )


def _gateway(body: Body) -> Subject | None:
    containers = items(body, "spec", "template", "spec", "containers")
    env = {text(each, "name"): text(each, "value") for box in containers for each in items(box, "env")}
    namespace = env.get("GATEWAY_NAMESPACE") or text(body, "metadata", "namespace")
    return GATEWAYS.subject(namespace, env["GATEWAY_NAME"]) if env.get("GATEWAY_NAME") else None
