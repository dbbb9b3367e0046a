"""What a controller keeps beside its Deployment. None of it gives the API server anything to dial."""

from tests.rig.objects.common import ago, resource


def lease(
    namespace: str,
    name: str = "llminferenceservice-kserve-controller-manager",
    *,
    holder: str = "manager-1",
    duration: int = 3600,  # Nobody is here to renew it.
    age: float = 0,
) -> dict:
    """Last renewed `age` seconds ago. A leader that steps down leaves no holder and a duration of 1."""
    renewed = ago(age).replace("Z", ".000000Z")
    spec = {"holderIdentity": holder, "leaseDurationSeconds": duration, "renewTime": renewed}
    return resource("coordination.k8s.io/v1", "Lease", namespace, name, {}, spec=spec)


def webhook_service(namespace: str, name: str = "webhook") -> dict:
    """Headless, since the API server calls a webhook only at its Service's cluster IP."""
    return resource(
        "v1", "Service", namespace, name, {}, spec={"clusterIP": "None", "ports": [{"port": 443}]}
    )


def endpoint_slice(service: dict, *, ready: bool = True) -> dict:
    """One endpoint, at an address kept for documentation."""
    namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
    return resource(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        namespace,
        f"{name}-1",
        {"labels": {"kubernetes.io/service-name": name}},
        addressType="IPv4",
        endpoints=[{"addresses": ["192.0.2.1"], "conditions": {"ready": ready}}],
    )


def webhook_configuration(
    service: dict,
    name: str = "llminferenceservice.serving.kserve.io",
    *,
    kind: str = "Validating",
    failure_policy: str = "Fail",
) -> dict:
    """It has no rules, so it matches no request."""
    webhook = {
        "name": "guard.example.com",
        "clientConfig": _client_config(service),
        "failurePolicy": failure_policy,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{kind}WebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [webhook],
    }


def conversion(service: dict | None) -> dict:
    """The patch that has a CRD converted by that Service, or by none."""
    webhook = service and {"clientConfig": _client_config(service), "conversionReviewVersions": ["v1"]}
    return {"spec": {"conversion": {"strategy": "Webhook" if service else "None", "webhook": webhook}}}


def _client_config(service: dict) -> dict:
    return {"service": {key: service["metadata"][key] for key in ("namespace", "name")}}
