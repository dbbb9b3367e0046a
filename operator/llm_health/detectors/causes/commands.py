"""The commands that a message ends with."""

from collections.abc import Callable

from llm_health.kinds import KINDS
from llm_health.model.findings import Layer, Subject
from llm_health.model.resources import SERVICES
from llm_health.model.steps import NO_STEP, Step, kubectl
from llm_health.model.target import Target
from llm_health.settings import Controller

CHECK_AUTH = kubectl("get authpolicies -A", advice="Check Authorino and Limitador, and the route's policy")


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


def previous_log(target: Target, pod: str) -> Step:
    rules = KINDS[target.resource].pods
    return (
        kubectl("logs -n {} {} -c {} --previous", target.subject.namespace, pod, rules.container)
        if rules
        else NO_STEP
    )


def gateway_pods(gateway: Subject) -> Step:
    if gateway.kind == SERVICES.kind:
        return kubectl("get pods -n {}", gateway.namespace)
    return kubectl(
        "get pods -n {} -l gateway.networking.k8s.io/gateway-name={}", gateway.namespace, gateway.name
    )


def diagnose_log(deployment: Subject) -> Step:
    """We read no logs ourselves: they would leak into tenants' Events."""
    _, _, namespace, name = deployment
    return kubectl("logs -n {} deployment/{} | llm-health logs -", namespace, name, finds_log=True)


def find_deployment(controller: Controller) -> Step:
    advice = "Find its controller, and pipe that log into llm-health logs -"
    by, value = (
        ("-l ", controller.label)
        if controller.label
        else ("--field-selector metadata.name=", controller.name)
    )
    return kubectl(f"get deployments -A {by}{{}}", value, advice=advice, finds_log=True)


def next_step(layer: Layer, target: Target) -> Step:
    """Where to look, when the layer is all that we know."""
    _, _, namespace, name = target.subject
    return _BY_LAYER.get(layer, lambda _: NO_STEP)(target) or kubectl(
        "llm-health explain {}/{} -n {}", target.resource.name, name, namespace
    )


_BY_LAYER: dict[Layer, Callable[[Target], Step]] = {
    Layer.AUTH: lambda _: CHECK_AUTH,
    Layer.ENGINE: lambda target: role_logs(target, "engine"),
    Layer.ENDPOINT_PICKER: lambda target: role_logs(target, "scheduler"),
    Layer.WORKLOAD: list_pods,
    Layer.GATEWAY: lambda target: kubectl("describe httproutes -n {}", target.subject.namespace),
    Layer.PROVIDER: lambda _: Step("Check the provider's status, and the account and key behind its Secret"),
}
