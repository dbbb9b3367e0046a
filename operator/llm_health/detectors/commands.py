"""The commands that a message ends with."""

from llm_health.model.findings import Subject
from llm_health.settings import Controller


def describe(subject: Subject) -> str:
    kind = ".".join(filter(None, (subject.kind.lower(), subject.group)))
    namespace = f" -n {subject.namespace}" if subject.namespace else ""
    return f"Run: kubectl describe {kind}{namespace} {subject.name}"


def gateway_pods(gateway: Subject) -> str:
    label = f"gateway.networking.k8s.io/gateway-name={gateway.name}"
    return f"Run: kubectl get pods -n {gateway.namespace} -l {label}"


def diagnose_log(deployment: Subject) -> str:
    """We read no logs ourselves: they would leak into tenants' Events."""
    return f"Run: kubectl logs -n {deployment.namespace} deployment/{deployment.name} | llm-health logs -"


def find_deployment(controller: Controller) -> str:
    which = (
        f"-l {controller.label}" if controller.label else f"--field-selector metadata.name={controller.name}"
    )
    return f"Run: kubectl get deployments -A {which}"
