"""An InferenceService under Knative 1.21, with the status and Deployments that the controllers write."""

from tests.rig.objects.classic import inference_service, predictor_deployment, status_condition


def knative_service(
    namespace: str,
    name: str,
    *,
    traffic: dict[int, int] | None = None,
    new: int | None = None,
    failed: str = "",
    concurrency: int | None = None,
    age: float = 0,
    **options: object,
) -> dict:
    """`traffic` is the share by revision number. Revision `new` is not ready, and may have `failed`."""
    traffic = {1: 100} if traffic is None else traffic
    state = "ready" if traffic else "loading"
    service = inference_service(namespace, name, mode="Knative", state=state, age=age, **options)
    service["spec"]["predictor"] |= {"containerConcurrency": concurrency} if concurrency else {}
    component = {"latestCreatedRevision": _revision(name, new or max(traffic))}
    if traffic:
        component["latestReadyRevision"] = _revision(name, max(traffic))
        component["traffic"] = [
            {"revisionName": _revision(name, n), "percent": p} for n, p in traffic.items()
        ]

    configuration = ("Unknown" if new else "True",)
    if failed:
        said = f'Revision "{_revision(name, new)}" failed with message: {failed}.'
        configuration = ("False", "RevisionFailed", said)
    none_ready = f'Configuration "{name}-predictor" does not have any ready Revision.'
    ready = configuration if traffic else (configuration[0], "RevisionMissing", none_ready)
    found = {"IngressReady": ("True" if traffic else "Unknown",), "Stopped": ("False",)}
    found |= {"PredictorConfigurationReady": configuration, "PredictorReady": ready, "Ready": ready}
    service["status"] |= {
        "components": {"predictor": component},
        "conditions": [status_condition(type_, value, said, age) for type_, (value, *said) in found.items()],
    }
    return service


def revision_deployment(service: dict, number: int = 1, **state: object) -> dict:
    deployment, revision = (
        predictor_deployment(service, **state),
        _revision(service["metadata"]["name"], number),
    )
    deployment["metadata"]["name"] = f"{revision}-deployment"
    deployment["metadata"]["labels"] |= {"app": revision, "serving.knative.dev/revision": revision}
    return deployment


def _revision(name: str, number: int) -> str:
    return f"{name}-predictor-{number:05}"
