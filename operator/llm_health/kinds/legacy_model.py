"""The legacy ExternalModel of Models as a Service, and what its migration should write."""

from typing import Any

from llm_health.kinds.external_model import Routing, plan
from llm_health.kinds.fields import Body, dig, text, word
from llm_health.kinds.kind import Kind, label_reader
from llm_health.model.resources import EXTERNAL_MODELS, EXTERNAL_PROVIDERS, HTTP_ROUTES, LEGACY_MODELS
from llm_health.model.target import Reference, Successor, Task

_AZURE_PATH = "/openai/v1/chat/completions"
_PATHS = {
    "anthropic": "/v1/messages",
    "azure": _AZURE_PATH,
    "azure-openai": _AZURE_PATH,
    "vertex-openai": "/v1/projects/{project}/locations/{location}/endpoints/{endpoint}/chat/completions",
}
# Where in the legacy object each migrated field comes from. The controller makes up the rest.
_PROVIDER_SOURCES = {
    "spec.provider": "spec.provider",
    "spec.endpoint": "spec.endpoint",
    "spec.auth.secretRef.name": "spec.credentialRef.name",
}
_MODEL_SOURCES = {
    "spec.externalProviderRefs.0.ref.name": "metadata.name",
    "spec.externalProviderRefs.0.targetModel": "spec.targetModel",
}


def _describe(body: Body) -> dict[str, Any]:
    name, anthropic = text(body, "metadata", "name"), text(body, "spec", "provider") == "anthropic"
    return {
        "expects_status": False,
        "successors": _successors(body, anthropic) if _is_migrated(body) else (),
        "routing": Routing(
            model=text(body, "spec", "targetModel") or name,
            task=Task.MESSAGES if anthropic else Task.CHAT,
        ),
        "route": HTTP_ROUTES.subject(word(body, "metadata", "namespace"), f"maas-{name}"),
    }


def _is_migrated(body: Body) -> bool:
    """By design the migration skips a provider without TLS, and annotations that it cannot read."""
    annotations = dig(body, "metadata", "annotations") or {}
    port = annotations.get("maas.opendatahub.io/port") or "443"
    tls = annotations.get("maas.opendatahub.io/tls") or "true"
    return tls.lower() in ("true", "t", "1") and port.isdecimal() and len(port) < 6 and 0 < int(port) < 65536


def _successors(body: Body, anthropic: bool) -> tuple[Successor, ...]:
    namespace, name = word(body, "metadata", "namespace"), text(body, "metadata", "name")
    spec = body.get("spec")
    provider = {
        "provider": text(spec, "provider"),
        "endpoint": text(spec, "endpoint"),
        "auth": {"type": "apikey", "secretRef": {"name": text(spec, "credentialRef", "name")}},
    }
    reference = {
        "ref": {"name": name},
        "targetModel": text(spec, "targetModel"),
        "apiFormat": "messages" if anthropic else "openai-chat",
        "path": _PATHS.get(text(spec, "provider"), "/v1/chat/completions"),
    }
    return (
        Successor(Reference(EXTERNAL_PROVIDERS, namespace, name), provider, _PROVIDER_SOURCES),
        Successor(
            Reference(EXTERNAL_MODELS, namespace, name), {"externalProviderRefs": [reference]}, _MODEL_SOURCES
        ),
    )


KIND = Kind(
    LEGACY_MODELS,
    _describe,
    alias="legacymodel",
    plan=plan,
    route_owner=label_reader("maas.opendatahub.io/external-model"),
)
