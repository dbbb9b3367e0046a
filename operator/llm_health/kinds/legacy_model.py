"""The legacy ExternalModel of Models as a Service, and what its migration should write."""

import re
from collections.abc import Mapping
from typing import Any

from llm_health.kinds.external_model import Routing, plan, routes_of
from llm_health.kinds.fields import Body, dig, text, word
from llm_health.kinds.kind import Kind, label_reader
from llm_health.model.facts import Facts
from llm_health.model.findings import Explanation, Layer, Reason
from llm_health.model.resources import EXTERNAL_MODELS, EXTERNAL_PROVIDERS, HTTP_ROUTES, LEGACY_MODELS
from llm_health.model.steps import Step
from llm_health.model.target import Obstacle, Reference, Successor, Target, Task
from llm_health.text import printable

_PORT, _TLS = "maas.opendatahub.io/port", "maas.opendatahub.io/tls"
# As Go reads them.
_TRUE, _FALSE = ("1", "t", "T", "true", "True", "TRUE"), ("0", "f", "F", "false", "False", "FALSE")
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
    annotations = dig(body, "metadata", "annotations") or {}
    objection = _objection(annotations)
    # By design the migration skips a provider without TLS, and annotations that it cannot read.
    is_migrated = not objection and annotations.get(_TLS, "true") in _TRUE
    model = text(body, "spec", "targetModel") or name
    return {
        "expects_status": False,
        "never_built": bool(objection),
        "successors": _successors(body, anthropic) if is_migrated else (),
        "provider_host": text(body, "spec", "endpoint"),
        "secrets": (text(body, "spec", "credentialRef", "name"),),
        "routing": Routing(model, Task.MESSAGES if anthropic else Task.CHAT, objection),
        "route": HTTP_ROUTES.subject(word(body, "metadata", "namespace"), f"maas-{name}"),
    }


def _objection(annotations: Mapping[str, str]) -> str:
    port, tls = annotations.get(_PORT, "443"), annotations.get(_TLS, "true")
    if not (re.fullmatch(r"\+?0*[0-9]{1,5}", port[:32]) and 0 < int(port[:32]) < 65536):
        return f'{_PORT} is "{printable(port, 40)}", and must be a number from 1 to 65535'
    return "" if tls in _TRUE + _FALSE else f'{_TLS} is "{printable(tls, 40)}", and must be "true" or "false"'


def _obstacle(target: Target, backend: Target | None, facts: Facts) -> Obstacle | None:
    """It has no status, and its controller posts no Events. So only its route shows a reconcile."""
    if objection := target.routing.objection:
        step = Step("Correct or remove that annotation")
        why = Explanation(Layer.CONTROLLER, "Its controller refuses it", f"The annotation {objection}", step)
        return Obstacle(Reason.RECONCILE_FAILING, why)
    if routes_of(target, facts) or not facts.sees(HTTP_ROUTES, target.subject.namespace):
        return None
    cause = "Its reconcile fails, or the route was deleted. The controller writes it again when it restarts"
    why = Explanation(Layer.CONTROLLER, "It lacks the HTTPRoute that its controller writes", cause)
    return Obstacle(Reason.RECONCILE_FAILING, why)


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
    obstacle=_obstacle,
    route_owner=label_reader("maas.opendatahub.io/external-model"),
)
