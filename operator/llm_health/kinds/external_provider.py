"""Open Data Hub's ExternalProvider. It has no route: it serves as the models that use it do."""

from typing import Any

from llm_health.kinds.fields import Body, text
from llm_health.kinds.kind import Kind, ServesAs, readiness
from llm_health.model.findings import Layer
from llm_health.model.resources import EXTERNAL_PROVIDERS


def _describe(body: Body) -> dict[str, Any]:
    secret = text(body, "spec", "auth", "secretRef", "name")
    return {**readiness(body, {"Ready": Layer.CONTROLLER}), "secrets": (secret,) * bool(secret)}


KIND = Kind(EXTERNAL_PROVIDERS, _describe, serves_as=ServesAs.USERS)
