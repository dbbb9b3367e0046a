"""Which layer a failing probe sits in, from what the probes around it saw."""

from typing import NamedTuple

from llm_health.detectors.causes.commands import gateway_pods, list_pods, pod_logs, role_logs
from llm_health.detectors.causes.pods import cause_in_pods
from llm_health.detectors.context import Context
from llm_health.model.findings import Layer, Reason, Topic
from llm_health.model.probing import (
    Attempt,
    Diagnosis,
    EndpointClass,
    Hop,
    Plan,
    ReplicaCheck,
    ReplicaState,
)
from llm_health.model.steps import NO_STEP, Step, kubectl
from llm_health.model.target import Target, Task
from llm_health.state.replica_record import WORKING
from llm_health.text import some

# KServe sends only these through the endpoint picker.
_PICKED = (Task.CHAT, Task.COMPLETION)

_BEFORE_THE_POOL = (Layer.GATEWAY, Layer.AUTH)
_NAMED_BY_THE_REPLY = {
    Layer.ENDPOINT_PICKER: "That reply is the endpoint picker's own: it has no pod to choose, or sheds load",
    Layer.AUTH: "That reply is the auth filter's own, and says that it cannot do its work",
}
CHECK_AUTH = kubectl("get authpolicies -A", advice="Check Authorino and Limitador, and the route's policy")


class Location(NamedTuple):
    layer: Layer
    cause: str = ""
    next_step: Step = NO_STEP
    # For a page. See Finding.detail.
    brief: str = ""


_GATEWAY = Location(Layer.GATEWAY, "The gateway is at fault: the engine answers when asked directly")
_GATEWAY_OR_PICKER = Location(
    Layer.UNKNOWN, "The engine answers when asked directly, so it is the gateway or the endpoint picker"
)


def locate(failure: Attempt, diagnosis: Diagnosis, target: Target, plan: Plan, context: Context) -> Location:
    found, gateway = (
        _by_probes(failure, diagnosis, target, plan),
        failure.endpoint.gateway if failure.endpoint else None,
    )
    # The models that had a full diagnosis stand for those that did not.
    if found is _GATEWAY_OR_PICKER and gateway and context.open_finding(gateway, Topic.GATEWAY):
        found = _GATEWAY
    found = found._replace(brief=found.cause)
    if found.layer in (Layer.WORKLOAD, Layer.UNKNOWN):
        pods = cause_in_pods(target, context)
        if pods.layer and (found.layer is Layer.WORKLOAD or not diagnosis.replicas):
            return Location(pods.layer, pods.sentence, pods.next_step, pods.brief)
        if not pods.layer and pods.sentence:
            found = found._replace(cause=f"{found.cause}. {pods.sentence}")
    step = found.next_step or next_step(found.layer, target)
    if found.layer is Layer.GATEWAY and not gateway and not found.next_step:
        step = kubectl("describe {} -n {}", plan.route_kind, target.subject.namespace)
    if failure.reason is Reason.TLS_INVALID:
        step = Step("Renew or correct the certificate. If it has a new private CA, add that to probe.caFile")
    # A Gateway that gives no status at all has more wrong with it than one route.
    elif found.layer is Layer.GATEWAY and gateway and not (diagnosis.listing or failure).status:
        step = gateway_pods(gateway)
    return found._replace(next_step=step)


def next_step(layer: Layer, target: Target) -> Step:
    _, _, namespace, name = target.subject
    steps = {
        Layer.AUTH: CHECK_AUTH,
        Layer.ENGINE: role_logs(target, "engine"),
        Layer.ENDPOINT_PICKER: role_logs(target, "scheduler"),
        Layer.WORKLOAD: list_pods(target),
        Layer.GATEWAY: kubectl("describe httproutes -n {}", namespace),
        Layer.PROVIDER: Step("Check the provider's status, and the account and key behind its Secret"),
    }
    return steps.get(layer) or kubectl(
        "llm-health explain {}/{} -n {}", target.resource.name, name, namespace
    )


def _by_probes(failure: Attempt, diagnosis: Diagnosis, target: Target, plan: Plan) -> Location:
    failing = diagnosis.that_are(ReplicaState.FAILING, ReplicaState.ASLEEP)
    working = diagnosis.that_are(*WORKING)
    listed = diagnosis.listing is not None and diagnosis.listing.passed
    direct = failure.direct
    stopped_short = failure.never_connected and failure.layer is None and not direct
    # Then a pod that fails beside one that works is not the cause.
    turned_away = stopped_short or failure.layer is Layer.ENDPOINT_PICKER or diagnosis.listing_is_broken

    if failure.layer in _BEFORE_THE_POOL:
        return Location(failure.layer, _NAMED_BY_THE_REPLY.get(failure.layer, ""))
    if plan.no_ready_replica and not working and not stopped_short:
        return Location(Layer.WORKLOAD, "Its workload has no ready replica")
    if failing and not (turned_away and working):
        others = f", while {some(check.name for check in working)} answered" if working else ""
        names = some(check.name for check in failing)
        cause = f"The engine is at fault: asked directly, {names} {failing[0].detail}{others}"
        return Location(Layer.ENGINE, cause, pod_logs(target, failing[0].pod))
    if failure.layer:
        return Location(failure.layer, _NAMED_BY_THE_REPLY.get(failure.layer, ""))
    if failure.is_by(EndpointClass.SERVICE) or direct:
        return _without_gateway(working, plan.front)
    picked = plan.has_picker and failure.task in _PICKED and not stopped_short
    if working and picked and listed:
        return Location(
            Layer.ENDPOINT_PICKER,
            "The endpoint picker is at fault: the engine generates when asked directly,"
            " and /v1/models, which bypasses the picker, answers through the same route",
        )
    if working:
        return (
            _GATEWAY_OR_PICKER
            if picked and not (diagnosis.listing and diagnosis.listing.failed)
            else _GATEWAY
        )
    if stopped_short:
        return Location(Layer.GATEWAY, "No request gets as far as the Gateway's routes")
    return _without_engines(failure, diagnosis, listed, plan)


def _without_gateway(working: list[ReplicaCheck], front: Hop | None) -> Location:
    """The request that failed went to its address in the cluster."""
    if front and working:
        cause = f"The fault is in {front.name}: the engine answers when asked directly"
        return Location(front.layer, cause, front.next_step)
    if front:
        return Location(Layer.UNKNOWN, f"It is the engine or {front.name}")
    if pods := some(engine.name for engine in working if engine.pod):
        return Location(Layer.WORKLOAD, f"Its Service is at fault: {pods} answers when asked directly")
    return Location(Layer.ENGINE, "The engine is at fault: that request passed no gateway")


def _without_engines(failure: Attempt, diagnosis: Diagnosis, listed: bool, plan: Plan) -> Location:
    if not plan.in_cluster:
        return Location(Layer.UNKNOWN, "The fault may be the gateway's or the provider's")
    status = max((check.attempt.status for check in diagnosis.replicas), default=None)
    blind = (
        "the workload has not answered yet" if status is None else "the workload cannot be reached from here"
    )
    blind = f"the workload answered {status} when asked directly" if status else blind
    if listed and plan.has_picker and failure.task in _PICKED:
        return Location(
            Layer.UNKNOWN, f"/v1/models answers, so it is the engine or the endpoint picker, but {blind}"
        )
    if listed and failure.reason is Reason.ROUTE_TIMEOUT:
        return Location(
            Layer.ENGINE,
            "The engine is at fault: it lists its models through the same route, but generates nothing",
        )
    return Location(Layer.UNKNOWN, f"The layer is unknown, since {blind}")
