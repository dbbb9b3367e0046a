"""KServe's classic InferenceService, in Standard and in Knative mode."""

import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from llm_health.kinds import knative
from llm_health.kinds.annotations import asks_for_auth, asks_to_stop
from llm_health.kinds.errors import abridged
from llm_health.kinds.fields import Body, conditions, dig, items, moment, number, text, word
from llm_health.kinds.gateway_api import (
    count_comparisons,
    dead_end,
    listener_addresses,
    path_endpoints,
    why_no_route,
)
from llm_health.kinds.kind import Kind, PodRules, last_write, readiness
from llm_health.kinds.llm_service_addresses import is_http
from llm_health.kinds.runtimes import runtime_of
from llm_health.model.facts import Facts
from llm_health.model.findings import Layer
from llm_health.model.objects import POD_NAME_KEEPS, Route
from llm_health.model.probing import Endpoint, EndpointClass, Hop, Plan
from llm_health.model.resources import HTTP_ROUTES, Resource
from llm_health.model.steps import kubectl
from llm_health.model.target import Condition, ConditionClass, Target
from llm_health.text import printable, printable_name

INFERENCE_SERVICES = Resource("serving.kserve.io", "inferenceservices", "InferenceService", ("v1beta1",))

_OWNER, _CONTAINER, _PORT = "serving.kserve.io/inferenceservice", "kserve-container", 8080
_ON_THE_PATH = ("predictor", "transformer")
_WORKLOAD_CONDITIONS = {
    f"{component.title()}Ready": Layer.WORKLOAD for component in (*_ON_THE_PATH, "explainer")
}
_NAME_FLAG = re.compile(r"--(?:served[-_]model[-_]name|model_name)[= ]([^\s{}$]+)(?:\s|$)")
# Older forms of the spec name the model's format in a key.
_FORMAT_KEYS = ("sklearn", "xgboost", "lightgbm", "pmml", "paddle", "huggingface")
_NO_OPENSHIFT_ROUTE = "its OpenShift Route, which odh-model-controller makes, may be missing or not admitted"


class Routing(NamedTuple):
    # Inside the cluster, and outside it.
    address: str
    url: str
    # The URL is that of an OpenShift Route.
    exposed: bool
    awaits_route: bool
    # Its predictor's Service, unless that leads to Knative's proxy.
    service: str
    model: str
    model_is_certain: bool
    prefixes: tuple[str, ...]
    readiness: tuple[str, ...]
    predictive: bool
    transformed: bool
    scales_to_zero: bool
    concurrency: int


def _describe(body: Body) -> dict[str, Any] | None:
    annotations, status = dig(body, "metadata", "annotations"), body.get("status")
    mode = text(status, "deploymentMode") or text(annotations, "serving.kserve.io/deploymentMode")
    if mode == "ModelMesh":
        return None
    found = conditions(status)
    # Older releases record no mode for Knative, and a wrong guess must not wake it.
    implied = not mode and (
        "RoutesReady" in found or 0 in (number(body, "spec", c, "minReplicas") for c in _ON_THE_PATH)
    )
    serverless = mode in ("Knative", "Serverless") or implied
    state, routing = _state(body), _routing(body, serverless)
    untouched = not (state["ready"] or dig(status, "components") or text(found.get("Ready"), "reason"))
    # Knative puts a digest in the place of an image's tag.
    copied = ("storageUri",) if serverless else ("storageUri", "image")
    spared = {
        "any request would wake it, or keep it from scaling to zero": serverless and routing.scales_to_zero,
        "it speaks only gRPC": text(_predictor(body)[1], "protocolVersion").startswith("grpc"),
    }
    return {
        **state,
        # Its `observedGeneration` is that of its Deployment.
        "observed_generation": number(body, "metadata", "generation") if found or state["failing"] else None,
        "tracks_generation": False,
        "asks_to_run": tuple(filter(None, (word(_predictor(body)[1], key) for key in copied))),
        "stopped": asks_to_stop(body),
        "reported_stopped": text(found.get("Stopped"), "status") == "True",
        "never_built": not (routing.address or routing.url),
        # Knative takes the pods away from a revision that has failed, too.
        "may_idle": not serverless or bool(routing.scales_to_zero and state["ready"]),
        "spared": next((why for why, applies in spared.items() if applies), ""),
        "auth_enabled": asks_for_auth(body),
        "needs": ((knative.SERVICES,),) if serverless and not implied and untouched else (),
        "serving_revisions": tuple(knative.serving_revisions(body)) if serverless else (),
        "new_revisions": knative.new_revisions(body),
        "routing": routing,
    }


def _state(body: Body) -> dict[str, Any]:
    layers = _WORKLOAD_CONDITIONS | {"IngressReady": Layer.GATEWAY, "Ready": Layer.UNKNOWN}
    state = readiness(body, layers, never_errors=(*_WORKLOAD_CONDITIONS, "Ready"))
    # It makes no ingress until its workloads are ready.
    failing = [each for each in state["failing"] if each.layer is Layer.WORKLOAD] or state["failing"]
    if _is_exposed(body) and failing and failing[0][:2] == ("IngressReady", ""):
        # Open Data Hub's controller fails for that, and says so only in its log.
        found = conditions(body, "status")
        since = (
            max(moment(found.get(name), "lastTransitionTime") or 0 for name in _WORKLOAD_CONDITIONS) or None
        )
        failing = [failing[0]._replace(message=_NO_OPENSHIFT_ROUTE, since=since, fault=ConditionClass.ERROR)]
    return state | {
        "failing": (*knative.failed_revisions(body), *_failed_load(body, state["ready"]), *failing)
    }


def _is_exposed(body: Body) -> bool:
    return text(body, "metadata", "labels", "networking.kserve.io/visibility") == "exposed"


def _failed_load(body: Body, ready: bool | None) -> list[Condition]:
    """`lastFailureInfo` outlives the failure, so it counts only beside a transition that is stuck."""
    model = dig(body, "status", "modelStatus")
    transition, info = text(model, "transitionStatus"), dig(model, "lastFailureInfo")
    reason, message = printable(text(info, "reason") or transition, 64), abridged(text(info, "message"))
    if transition == "BlockedByFailedLoad" and not ready:
        return [Condition("modelStatus", reason, message, None, ConditionClass.BLOCKED, Layer.WORKLOAD)]
    if transition != "InvalidSpec":
        return []
    since = last_write(body) or (
        None if ready else moment(conditions(body, "status").get("Ready"), "lastTransitionTime")
    )
    fault = ConditionClass.REFERENCE if reason == "RuntimeNotRecognized" else ConditionClass.ERROR
    model_format, container = _predictor(body)
    asked = (
        f"the runtime {runtime}" if (runtime := text(container, "runtime")) else f"the format {model_format}"
    )
    message += f" (it asks for {printable_name(asked)})" * ("Runtime" in reason)
    return [Condition("modelStatus", reason, message, since, fault, Layer.CONTROLLER)]


def _predictor(body: Body) -> tuple[str, Any]:
    """Its model format, and its container. Older forms name the format in a key, such as `sklearn`."""
    predictor = dig(body, "spec", "predictor")
    if model := dig(predictor, "model"):
        return text(model, "modelFormat", "name"), model
    older = next((name for name in _FORMAT_KEYS if dig(predictor, name)), "")
    return older, dig(predictor, older) if older else next(iter(items(predictor, "containers")), None)


def _routing(body: Body, serverless: bool) -> Routing:
    name, status = text(body, "metadata", "name"), body.get("status")
    model_format, container = _predictor(body)
    runtimes = (text(status, "servingRuntimeName"), text(status, "clusterServingRuntimeName"))
    runtime = runtime_of(
        " ".join((model_format, *runtimes, text(container, "runtime"), text(container, "image")))
    )
    env = {text(each, "name"): text(each, "value") for each in items(container, "env")}
    moved = env.get(runtime.prefix_variable) if runtime.prefix_variable else None
    own = [f"/{moved}/v1".replace("//", "/")] if moved is not None and re.fullmatch(r"[-\w/]*", moved) else []
    # A transformer has an API of its own.
    transformed = dig(body, "spec", "transformer") is not None
    certain = runtime.is_named and not (runtime.generates or transformed)
    arguments = " ".join(map(text, (*items(container, "command"), *items(container, "args"))))
    address, url = (word(status, *path) for path in (("address", "url"), ("url",)))
    parts = (name, text(body, "spec", "predictor", "name"), "predictor")
    return Routing(
        address=address if is_http(address) else "",
        url=url if is_http(url) else "",
        exposed=_is_exposed(body),
        awaits_route="HTTPRoute" in text(conditions(status).get("IngressReady"), "message"),
        service="" if serverless else "-".join(filter(None, parts)),
        model=printable_name((name, *_NAME_FLAG.findall(arguments))[-1], 512),
        model_is_certain=certain,
        prefixes=tuple(dict.fromkeys((*own, *runtime.prefixes))),
        readiness=runtime.readiness(text(container, "protocolVersion"), certain),
        predictive=transformed or not runtime.generates,
        transformed=transformed,
        scales_to_zero=any(_scales_to_zero(body, component, serverless) for component in _ON_THE_PATH),
        concurrency=(number(body, "spec", "predictor", "containerConcurrency") or 0) * serverless,
    )


def _scales_to_zero(body: Body, component: str, serverless: bool) -> bool:
    """KServe overwrites Knative's own annotation `min-scale`, and an HPA raises 0 to 1."""
    spec, key = dig(body, "spec", component), "serving.kserve.io/autoscalerClass"
    autoscaler = text(spec, "annotations", key) or text(body, "metadata", "annotations", key)
    return number(spec, "minReplicas") == 0 and (serverless or autoscaler in ("keda", "external"))


def _plan(target: Target, facts: Facts) -> Plan | None:
    routing: Routing = target.routing
    namespace, workloads = target.subject.namespace, target.in_use(facts.workloads.of(target.subject))
    engines = [each for each in workloads if each.runs_engine]
    # In Standard mode its canaries have its labels, and Services of their own.
    serving = [each for each in engines if each.subject.name == routing.service or each.revision]
    engines = serving or engines
    on_the_path = [engines, *([each] for each in workloads if each.subject.name.endswith("-transformer"))]
    if routing.scales_to_zero and not all(any(each.desired for each in group) for group in on_the_path):
        return None
    route = facts.routes.get(HTTP_ROUTES.subject(namespace, target.subject.name))
    routes = [route] if route and route.owner == target.subject else []
    comparisons = count_comparisons(routes, 0, facts)
    inside, service = _inside(target)
    return Plan(
        endpoints=(*_outside(target, routes, inside, facts), inside),
        model=routing.model,
        model_is_certain=routing.model_is_certain,
        no_route=why_no_route(routes, namespace, facts) if routes or routing.awaits_route else "",
        dead_end=bool(dead_end(routes)),
        route_kind="routes.route.openshift.io" if routing.exposed and not routes else "httproutes",
        in_cluster=True,
        service=service,
        front=_front(target, inside),
        pod_prefixes=tuple(f"{each.subject.name}-"[:POD_NAME_KEEPS] for each in serving) or ("",),
        prefixes=routing.prefixes,
        readiness=routing.readiness,
        predictive=routing.predictive,
        no_ready_replica=any(group and not any(each.ready for each in group) for group in on_the_path),
        may_sleep=routing.scales_to_zero,
        # Knative's gateway follows its status, and has done so once it is Ready again.
        rolling=any(each.rolling or (each.revision and not target.ready) for each in workloads),
        concurrency=routing.concurrency,
        comparisons=comparisons,
        replicas=sum(workload.desired for workload in engines),
    )


def _inside(target: Target) -> tuple[Endpoint, Endpoint | None]:
    """Its address in the cluster, and its predictor's Service if that leads straight to the engine."""
    routing, (_, _, namespace, name) = target.routing, target.subject
    predictor = f"{routing.service or f'{name}-predictor'}.{namespace}.svc"
    address = urlsplit(routing.address)
    host, origin = address.hostname or "", f"https://{address.netloc.rpartition('@')[2]}"
    # Only its own Services are asked.
    if not re.fullmatch(
        rf"{re.escape(name)}(-[-a-z0-9]+)?\.{re.escape(namespace)}\.svc(\.cluster\.local)?", host
    ):
        host = predictor
        origin = f"https://{host}:{address.port or 443}"
    inside = Endpoint.to_service(host, address.port or (443 if address.scheme == "https" else 80))
    # Open Data Hub's auth sidecar, whose port replaces the plain one.
    if address.scheme == "https" and target.auth_enabled:
        return inside._replace(url=origin, direct=False, needs_auth=True), None
    own = inside if host.startswith(predictor) else Endpoint.to_service(predictor, 80)
    return (inside, own) if routing.service else (inside._replace(shared=True), None)


def _front(target: Target, inside: Endpoint) -> Hop | None:
    _, _, namespace, name = target.subject
    logs = "logs -n {} --all-containers --tail 50 -l {}={},component={}"
    if target.routing.transformed:
        return Hop("its transformer", Layer.WORKLOAD, kubectl(logs, namespace, _OWNER, name, "transformer"))
    if inside.needs_auth:
        return Hop("its auth sidecar", Layer.AUTH, kubectl(logs, namespace, _OWNER, name, "predictor"))
    return knative.gateway(namespace, name, target.routing.concurrency) if inside.shared else None


def _outside(target: Target, routes: list[Route], inside: Endpoint, facts: Facts) -> list[Endpoint]:
    """KServe writes a URL even where it has made no ingress, so only one with a route behind it counts."""
    url, guarded = urlsplit(target.routing.url), inside.needs_auth
    path, host = url.path.rstrip("/"), url.hostname or ""
    found = [each for route in routes for each in listener_addresses(route, facts) if each.host == host]
    if target.routing.exposed and host and not found and ".svc." not in f"{host}.":
        # The host of an OpenShift Route may be the tenant's choice.
        origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        return [Endpoint(EndpointClass.PATH, origin + path, "", needs_auth=guarded)]
    by_path = path_endpoints(found, path, target.subject.namespace, facts)
    return [endpoint._replace(needs_auth=guarded) for endpoint in by_path]


def _role(labels: Any) -> str:
    if text(labels, "component") != "predictor":
        return "other"
    return "worker" if text(labels, "app").endswith("-predictor-worker") else "engine"


def _port(pod: Body) -> int:
    """On the node's own network, a port of the tenant's choice could be anybody's."""
    main = (each for each in items(pod, "spec", "containers") if text(each, "name") == _CONTAINER)
    ports = (number(port, "containerPort") for container in main for port in items(container, "ports"))
    return _PORT if dig(pod, "spec", "hostNetwork") else next(ports, None) or _PORT


def _route_owner(body: Body) -> str:
    owners = items(body, "metadata", "ownerReferences")
    return next((text(each, "name") for each in owners if text(each, "kind") == INFERENCE_SERVICES.kind), "")


KIND = Kind(
    INFERENCE_SERVICES,
    _describe,
    alias="isvc",
    plan=_plan,
    pods=PodRules(
        _OWNER,
        _OWNER,
        _role,
        {"engine": "component=predictor"},
        _CONTAINER,
        _port,
        revision_label=knative.REVISION_LABEL,
    ),
    route_owner=_route_owner,
    advisory_warnings=("VirtualServiceCRDNotFound",),
    final_warnings=("ServerlessModeRejected",),
    crds=(knative.SERVICES,),
    controllers=(
        {
            "name": "kserve-controller-manager",
            "reconciles": [INFERENCE_SERVICES.name],
            "webhooks": ["inferenceservice.serving.kserve.io"],
            "finalizers": ["inferenceservice.finalizers"],
        },
    ),
)
