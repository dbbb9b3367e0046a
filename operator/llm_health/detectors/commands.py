"""The commands that a message ends with."""

from llm_health.kinds import KINDS
from llm_health.model.findings import Subject
from llm_health.model.target import Target
from llm_health.settings import Controller


def describe(subject: Subject) -> str:
    kind = ".".join(filter(None, (subject.kind.lower(), subject.group)))
    namespace = f" -n {subject.namespace}" if subject.namespace else ""
    return f"Run: kubectl describe {kind}{namespace} {subject.name}"


def list_pods(target: Target) -> str:
    rules, (_, _, namespace, name) = KINDS[target.resource].pods, target.subject
    return f"Run: kubectl get pods -n {namespace} -l {rules.owner_label}={name}" if rules else ""


def role_logs(target: Target, role: str) -> str:
    """Empty if its kind has no such pods."""
    rules, (_, _, namespace, name) = KINDS[target.resource].pods, target.subject
    if not rules or role not in rules.role_labels:
        return ""
    labels = f"{rules.owner_label}={name},{rules.role_labels[role]}"
    return f"Run: kubectl logs -n {namespace} -c {rules.container} --tail 50 -l {labels}"


def pod_logs(target: Target, pod: str) -> str:
    """Empty if the workload Service was asked, and no pod."""
    rules, namespace = KINDS[target.resource].pods, target.subject.namespace
    return f"Run: kubectl logs -n {namespace} {pod} -c {rules.container} --tail 50" if pod and rules else ""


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
