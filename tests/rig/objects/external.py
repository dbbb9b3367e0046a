"""Open Data Hub's external models. `failing` is the reason and message of a False Ready condition."""

from collections.abc import Sequence

from tests.rig.objects.common import condition, observed, resource

API_VERSION = "inference.opendatahub.io/v1alpha1"
PATHS = {
    "openai-chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "openai-responses": "/v1/responses",
}


def external_provider(
    namespace: str,
    name: str,
    *,
    provider: str = "openai",
    endpoint: str = "api.example.com",
    auth: str = "simple",  # Unlike "apikey", the older CRD takes it too.
    failing: tuple[str, str] | None = None,
    age: float = 0,
    **metadata: object,
) -> dict:
    spec = {
        "provider": provider,
        "endpoint": endpoint,
        "auth": {"type": auth, "secretRef": {"name": f"{name}-key"}},
    }
    return resource(
        API_VERSION, "ExternalProvider", namespace, name, metadata, spec=spec, status=_status(failing, age)
    )


def external_model(
    namespace: str,
    name: str,
    *,
    providers: Sequence[str] = (),
    target_model: str | None = None,
    api_format: str = "openai-chat",
    failing: tuple[str, str] | None = None,
    age: float = 0,
    **metadata: object,
) -> dict:
    """Its provider and target model default to its own name."""
    ref = {
        "targetModel": target_model or name,
        "apiFormat": api_format,
        "path": PATHS[api_format],
        "weight": 1,
    }
    spec = {"externalProviderRefs": [ref | {"ref": {"name": provider}} for provider in providers or [name]]}
    status = _status(failing, age) | {"httpRouteName": name}
    return resource(API_VERSION, "ExternalModel", namespace, name, metadata, spec=spec, status=status)


def legacy_model(
    namespace: str,
    name: str,
    *,
    provider: str = "openai",
    endpoint: str = "api.example.com",
    target_model: str | None = None,
    **metadata: object,
) -> dict:
    """It has no status: upstream never writes one."""
    spec = {
        "provider": provider,
        "endpoint": endpoint,
        "targetModel": target_model or name,
        "credentialRef": {"name": f"{name}-key"},
    }
    return resource("maas.opendatahub.io/v1alpha1", "ExternalModel", namespace, name, metadata, spec=spec)


def migrated(legacy: dict, *, auth: str = "apikey") -> list[dict]:
    """The provider and model that the migration makes. They name `legacy` as owner if it has a UID."""
    meta, spec = legacy["metadata"], legacy["spec"]
    namespace, name = meta["namespace"], meta["name"]
    labels = {
        "app.kubernetes.io/managed-by": "ipp-legacy-migration",
        "inference.opendatahub.io/migrated-from": name,
    }
    metadata = {"labels": labels}
    if "uid" in meta:
        owner = {"apiVersion": legacy["apiVersion"], "kind": legacy["kind"], "name": name, "uid": meta["uid"]}
        metadata["ownerReferences"] = [owner | {"controller": True}]
    api_format = "messages" if spec["provider"] == "anthropic" else "openai-chat"
    return [
        external_provider(
            namespace, name, provider=spec["provider"], endpoint=spec["endpoint"], auth=auth, **metadata
        ),
        external_model(namespace, name, target_model=spec["targetModel"], api_format=api_format, **metadata),
    ]


def _status(failing: tuple[str, str] | None, age: float) -> dict:
    reason, message = failing or ("Reconciled", "All resources created successfully")
    phase = {"Reconciled": "Ready", "Reconciling": "Pending"}.get(reason, "Failed")
    return {"phase": phase, "conditions": observed(condition("Ready", not failing, reason, message, age))}
