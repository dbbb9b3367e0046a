"""Which hop of a request's path is at fault: the one that is left when the others are cleared."""

from llm_health.detectors.causes.commands import gateway_pods, next_step, pod_logs
from llm_health.detectors.causes.pods import cause_in_pods
from llm_health.detectors.context import Context
from llm_health.detectors.serving.processor import LIST_FILTERS, PROCESSOR, blame_processor, processor_before
from llm_health.model.findings import Explanation, Layer, Reason, Topic
from llm_health.model.probing import Attempt, Diagnosis, EndpointClass, Hop, Plan, pods_of
from llm_health.model.signatures import Sign
from llm_health.model.steps import Step, kubectl
from llm_health.model.target import Target, Task
from llm_health.text import sentences, some

GATEWAY, PICKER = Hop("the gateway", Layer.GATEWAY), Hop("the endpoint picker", Layer.ENDPOINT_PICKER)
ENGINE, _PROVIDER = Hop("the engine", Layer.ENGINE), Hop("the provider", Layer.PROVIDER)
_BEFORE_THE_ENGINE = (Sign.PICKER_FULL, Sign.PICKER_OR_PROCESSOR, Sign.BAD_FORM)
_SERVICE = Hop("its Service", Layer.WORKLOAD)
# KServe sends only these through the endpoint picker.
_PICKED = (Task.CHAT, Task.COMPLETION)
_SIGNED = {
    Layer.ENDPOINT_PICKER: "That reply is the endpoint picker's own: it has no pod to choose, or sheds load",
    Layer.AUTH: "That reply is the auth filter's own, and says that it cannot do its work",
}
_RENEW = Step("Renew or correct the certificate. If it has a new private CA, add that to probe.caFile")


def eliminate(path: list[Hop], engine_works: bool, list_works: bool | None) -> list[Hop]:
    """A request straight to the engine passes only the last hop, and /v1/models meets only the first."""
    if engine_works:
        path = path[:1] if list_works is False else path[:-1] or path
    return path[1:] or path if list_works else path


def blame(suspects: list[Hop], evidence: str) -> Explanation:
    *others, last = (hop.name for hop in suspects)
    if others:
        return Explanation(cause=f"It is {', '.join(others)} or {last}: {evidence}")
    cause = f"{last[0].upper()}{last[1:]} is at fault: {evidence}"
    return Explanation(suspects[0].layer, cause=cause, step=suspects[0].step)


def locate(
    failure: Attempt, diagnosis: Diagnosis, target: Target, plan: Plan, context: Context
) -> Explanation:
    gateway = failure.endpoint and failure.endpoint.gateway
    # The models that had a full diagnosis stand for those that did not.
    gateway_is_down = bool(gateway and context.open_finding(gateway, Topic.GATEWAY))
    why = blame_processor(failure, target, context) or _by_probes(
        failure, diagnosis, target, plan, gateway_is_down, processor_before(failure, context)
    )
    why = why._replace(brief=why.cause)
    if why.layer in (Layer.WORKLOAD, Layer.UNKNOWN):
        pods = cause_in_pods(target, context)
        if not pods.has_layer:
            why = why._replace(cause=sentences(why.cause, pods.cause))
        elif why.has_layer or not diagnosis.replicas:
            return pods
    if failure.reason is Reason.TLS_INVALID:
        return why._replace(step=_RENEW)
    step = next_step(why.layer, target)
    if why.layer is Layer.GATEWAY and not gateway:
        step = kubectl("describe {} -n {}", plan.route_kind, target.subject.namespace)
    # A Gateway that gives no status at all has more wrong with it than one route.
    elif why.layer is Layer.GATEWAY and gateway and not (diagnosis.listing or failure).status:
        step = gateway_pods(gateway)
    return why._replace(step=why.step or step)


def _path(failure: Attempt, diagnosis: Diagnosis, plan: Plan) -> list[Hop]:
    """The hops that the request may have got to."""
    if failure.shared and failure.never_connected and plan.front:
        return [plan.front if plan.front.layer is Layer.GATEWAY else GATEWAY]
    if failure.direct or failure.is_by(EndpointClass.SERVICE):
        # Only a pod that works tells a Service from its engines.
        service = [_SERVICE] * any(check.pod for check in diagnosis.working)
        return [plan.front, ENGINE] if plan.front else [*service, ENGINE]
    if failure.never_connected or failure.stops_at_auth:
        return [GATEWAY]
    picker = [PICKER] * (plan.has_picker and failure.task in _PICKED)
    return [GATEWAY, *picker, ENGINE if plan.in_cluster else _PROVIDER]


def _by_probes(
    failure: Attempt,
    diagnosis: Diagnosis,
    target: Target,
    plan: Plan,
    gateway_is_down: bool,
    processor: Hop | None,
) -> Explanation:
    path, broken, working = _path(failure, diagnosis, plan), diagnosis.broken, diagnosis.working
    # Then a pod that fails beside one that works is not the cause.
    refused = ENGINE not in path or (failure.never_connected and not failure.direct)
    turned_away = refused or failure.sign in _BEFORE_THE_ENGINE or diagnosis.listing_is_broken
    if failure.layer not in (Layer.GATEWAY, Layer.AUTH):
        if plan.no_ready_replica and not working and ENGINE in path:
            return Explanation(Layer.WORKLOAD, cause="Its workload has no ready replica")
        if broken and not (turned_away and working):
            others = f", while {some(check.name for check in working)} answered" * bool(working)
            said = f"asked directly, {some(check.name for check in broken)} {broken[0].detail}{others}"
            engine = ENGINE._replace(step=pod_logs(target, broken[0].pod))
            return blame([engine], said)._replace(pods=pods_of(broken))
    if failure.sign in (Sign.PICKER_OR_PROCESSOR, Sign.BAD_FORM, Sign.PROCESSOR_FAILS, Sign.WANTS_CHAT):
        picker = [PICKER] * (plan.has_picker and not failure.layer)
        unseen = [] if picker else [PROCESSOR]
        return blame([*picker, *([processor] if processor else unseen)], "no other layer writes such a reply")
    if failure.layer:
        return Explanation(failure.layer, cause=_SIGNED.get(failure.layer, ""))
    if plan.billed and failure.status == 404:
        # The processor gives the request its provider's path.
        cause = "The provider has no such path, or the payload processor is missing from the Gateway"
        return Explanation(cause=cause, step=LIST_FILTERS)
    listing = diagnosis.listing
    list_works = listing.passed if listing and listing.conclusive else False if gateway_is_down else None
    # With no engine to ask, one list that passes beside errors may be luck. Beside a hang it is not.
    hangs = failure.reason is Reason.ROUTE_TIMEOUT
    suspects = eliminate(path, bool(working), list_works if working or hangs else None)
    return blame(suspects, _evidence(failure, path, suspects, diagnosis))


def _evidence(failure: Attempt, path: list[Hop], suspects: list[Hop], diagnosis: Diagnosis) -> str:
    status = max((check.attempt.status for check in diagnosis.replicas), default=None)
    unasked = {None: "the workload has not answered yet", 0: "the workload cannot be reached from here"}
    engine = unasked.get(status, f"the workload answered {status} when asked directly")
    listed = path[0] not in suspects
    bypass = ", which bypasses the picker," * (PICKER in path)
    said = {
        "that request passed no gateway": path == [ENGINE],
        "it refuses a request without a key itself, and passes none on": failure.stops_at_auth,
        "no request gets as far as its routes": path[-1].layer is Layer.GATEWAY,
        "the engine answers when asked directly": diagnosis.working,
        f"/v1/models{bypass} answers through the same route": listed,
        "only a request through the gateway reaches the provider": _PROVIDER in path,
        engine: ENGINE in suspects,
    }
    return ", and ".join([words for words, holds in said.items() if holds][: 2 if listed else 1])
