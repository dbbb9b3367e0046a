"""The commands that a message ends with."""

from llm_health.kinds import KINDS
from llm_health.model.findings import Subject
from llm_health.model.steps import NO_STEP, Step, kubectl
from llm_health.model.target import Target
from llm_health.settings import Controller


def describe(subject: Subject) -> Step:
    kind = ".".join(filter(None, (subject.kind.lower(), subject.group)))
    if subject.namespace:
        return kubectl("describe {} -n {} {}", kind, subject.namespace, subject.name)
    return kubectl("describe {} {}", kind, subject.name)


def list_pods(target: Target) -> Step:
    rules, (_, _, namespace, name) = KINDS[target.resource].pods, target.subject
    return kubectl("get pods -n {} -l {}={}", namespace, rules.owner_label, name) if rules else NO_STEP


def role_logs(target: Target, role: str) -> Step:
    """Empty if its kind has no such pods."""
    rules, (_, _, namespace, name) = KINDS[target.resource].pods, target.subject
    if not rules or role not in rules.role_labels:
        return NO_STEP
    labels = f"{rules.owner_label}={name},{rules.role_labels[role]}"
    return kubectl("logs -n {} -c {} --tail 50 -l {}", namespace, rules.container, labels)


def pod_logs(target: Target, pod: str) -> Step:
    """Empty if the workload Service was asked, and no pod."""
    rules, namespace = KINDS[target.resource].pods, target.subject.namespace
    return (
        kubectl("logs -n {} {} -c {} --tail 50", namespace, pod, rules.container)
        if pod and rules
        else NO_STEP
    )


def gateway_pods(gateway: Subject) -> Step:
    return kubectl(
        "get pods -n {} -l gateway.networking.k8s.io/gateway-name={}", gateway.namespace, gateway.name
    )


def diagnose_log(deployment: Subject) -> Step:
    """We read no logs ourselves: they would leak into tenants' Events."""
    return kubectl("logs -n {} deployment/{} | llm-health logs -", deployment.namespace, deployment.name)


def find_deployment(controller: Controller) -> Step:
    advice = "Find its controller, and pipe that log into llm-health logs -"
    if controller.label:
        return kubectl("get deployments -A -l {}", controller.label, advice=advice)
    return kubectl("get deployments -A --field-selector metadata.name={}", controller.name, advice=advice)
