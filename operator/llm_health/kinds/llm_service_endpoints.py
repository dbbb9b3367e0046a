"""Every endpoint at which clients reach an LLMInferenceService."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from llm_health.kinds.gateway_api import (
    count_comparisons,
    dead_end,
    is_catch_all,
    listener_addresses,
    publisher,
    require_few_endpoints,
    why_no_route,
)
from llm_health.kinds.llm_configs import may_scale_to_zero
from llm_health.kinds.llm_service_addresses import Address, Reach, name_to_dial, usable
from llm_health.model.facts import Facts
from llm_health.model.objects import Headers, Route
from llm_health.model.probing import MODEL, Endpoint, EndpointClass, Plan
from llm_health.model.resources import HTTP_ROUTES
from llm_health.model.target import Target, Task

MODEL_HEADER = "X-Gateway-Model-Name"
MAX_ADAPTERS = 2048
ENGINE_PORT = 8000
_TASK_PATHS = {
    "/v1/chat/completions": Task.CHAT,
    "/v1/completions": Task.COMPLETION,
    "/v1/embeddings": Task.EMBEDDING,
    "/v1/rerank": Task.RERANK,
}
# A route may expose these paths of the engine, and the API is not under them.
_BACKENDS = ("-kserve-workload-svc", "-inference-pool")


class RequestShape(NamedTuple):
    """What a request must look like for a route to pass it to the model."""

    path: str
    by_header: bool
    headers: Headers = ()
    task: Task | None = None


class Routing(NamedTuple):
    addresses: tuple[Address, ...]
    # From the status: the base model first, and each name with and without its publisher.
    served: tuple[str, ...]
    model: str
    adapters: tuple[str, ...]
    route_names: tuple[str, ...]
    routed: bool
    has_picker: bool
    # KEDA's idleReplicaCount in its own spec, and whether any autoscaler runs it.
    idle_replicas: int | None
    autoscaled: bool
    service: str


def plan(target: Target, facts: Facts) -> Plan:
    routing: Routing = target.routing
    namespace, name = target.subject.namespace, target.subject.name
    short_names = (model.removeprefix(publisher(namespace)) for model in routing.served)
    served = list(dict.fromkeys(filter(None, short_names)))
    model = served[0] if served else routing.model
    adapters = list(dict.fromkeys([*served[1:], *routing.adapters]))
    service_host = f"{routing.service or child_name(name, '-kserve-workload-svc')}.{namespace}.svc"

    service = Endpoint.to_service(service_host, ENGINE_PORT)
    named = (facts.routes.get(HTTP_ROUTES.subject(namespace, route)) for route in routing.route_names)
    routes = list(filter(None, named)) if routing.route_names else list(facts.routes.of(target.subject))
    # With no router, the status holds the workload Service, and gets its port wrong.
    addresses = [a for a in routing.addresses if not a.host.startswith(service_host)]
    routed = routing.routed or bool(addresses or routes)
    comparisons = count_comparisons(routes, len({address.origin for address in addresses}), facts)
    if routed:
        addresses = _merge(list(usable(addresses, routes, facts)), target, routes, facts)
        endpoints = list(_endpoints(target, addresses, adapters, routes, facts))
        shared = _shared_names(routes, facts)
        endpoints = [
            endpoint for endpoint in endpoints if shared.isdisjoint(_names(endpoint, model))
        ] or endpoints
    else:
        by_adapter = (service._replace(endpoint_class=EndpointClass.ADAPTER, model=each) for each in adapters)
        endpoints = [service, *by_adapter]
    workloads = facts.workloads.of(target.subject)
    engines = [workload for workload in workloads if workload.runs_engine]
    return Plan(
        endpoints=tuple(dict.fromkeys(endpoints)),
        model=model,
        model_is_certain=bool(served),
        no_route=why_no_route(routes, namespace, facts) if routed else "",
        dead_end=bool(dead_end(routes)),
        in_cluster=True,
        service=service,
        has_picker=routing.has_picker,
        no_ready_replica=bool(engines) and not any(workload.ready for workload in engines),
        may_sleep=may_scale_to_zero(target, routing.idle_replicas, routing.autoscaled, facts),
        rolling=any(workload.rolling for workload in workloads if not workload.runs_picker),
        comparisons=comparisons,
        replicas=sum(each.desired for each in workloads if each.runs_engine or each.runs_prefill),
    )


def child_name(parent: str, suffix: str) -> str:
    """KServe fits a long name into 63 characters with a hash of it."""
    if len(parent + suffix) <= 63:
        return parent + suffix
    digest = hashlib.md5(parent.encode(), usedforsecurity=False).hexdigest()
    return parent[: 63 - len(digest) - len(suffix)] + digest + suffix


def _merge(addresses: list[Address], target: Target, routes: list[Route], facts: Facts) -> list[Address]:
    """The status says where a route is, and omits the headers and the tasks that it asks for."""
    shapes = {route.subject: list(_request_shapes(target, route)) for route in routes}
    by_path: dict[str, dict[RequestShape, None]] = defaultdict(dict)
    for shape in chain(*shapes.values()):
        by_path[shape.path][shape] = None
    listed = [(a, by_path.get(a.path) or [RequestShape(a.path, a.by_header)]) for a in addresses]
    groups: list[tuple[Address, Collection[RequestShape]]] = list(listed)
    if not addresses or target.routing.route_names:
        groups += [
            (Address(e.origin, e.host, "", False, Reach.of(e.host), e.gateway), shapes[route.subject])
            for route in routes
            for e in dict.fromkeys(listener_addresses(route, facts))
        ]
    require_few_endpoints(sum(len(its_shapes) for _, its_shapes in groups))
    found = [address._replace(**shape._asdict()) for address, its_shapes in groups for shape in its_shapes]
    # A plain listener beside a TLS one often only redirects, and no token may travel over it.
    secure = {(a.reach, a.path) for a in found if a.origin.startswith("https")}
    kept = [a for a in found if a.origin.startswith("https") or (a.reach, a.path) not in secure]
    return sorted(kept, key=_plainest_first)


def _plainest_first(address: Address) -> tuple[object, ...]:
    """A message names the first that fails, and the service's own path is the one that people know."""
    published = address.path.startswith("/publishers/")
    return address.reach, address.by_header, published, address.origin, address.path


def _request_shapes(target: Target, route: Route) -> Iterator[RequestShape]:
    name, prefix = target.subject.name, publisher(target.subject.namespace)
    # A custom route may also lead to things that are not this model, or only redirect.
    backends = {child_name(name, suffix) for suffix in _BACKENDS}
    ours = (
        [m for m in route.matches if backends.intersection(m.backends)]
        or [m for m in route.matches if any(backend.startswith(name) for backend in m.backends)]
        or [m for m in route.matches if m.backends]
    )
    offered: dict[RequestShape, set[Task | None]] = {}
    for match in ours:
        task_path = next((suffix for suffix in _TASK_PATHS if match.path.endswith(suffix)), "")
        if not (task_path or is_catch_all(match)):
            continue
        path = match.path.removesuffix(task_path or "/v1")
        names_model = [value.startswith(prefix) for _, value in match.headers] == [True]
        by_header = names_model and not path and route.owner is not None
        shape = RequestShape(path, by_header, () if by_header else match.headers)
        offered.setdefault(shape, set()).add(_TASK_PATHS.get(task_path))
    for shape, tasks in offered.items():
        yield shape._replace(task=tasks.pop() if len(tasks) == 1 else None)


def _endpoints(
    target: Target, addresses: list[Address], adapters: list[str], routes: list[Route], facts: Facts
) -> Iterator[Endpoint]:
    namespace = target.subject.namespace
    prefix = publisher(namespace)
    # The header's name is a setting of KServe's, and the route is where it shows.
    header = next(
        (key for r in routes for m in r.matches for key, value in m.headers if value.startswith(prefix)),
        MODEL_HEADER,
    )
    by_model = ((header, prefix + MODEL),)
    # Only where a policy covers all of its routes, since an address does not say which of them it takes.
    parents = [parent for route in routes for parent in route.parents]
    guarded = {p.gateway for p in parents} - {p.gateway for p in parents if not p.has_auth_policy}
    # Adapters take turns, so with hundreds of them a second address would hardly ever be tried.
    adapter_addresses = MAX_ADAPTERS // max(1, len(adapters))
    for address in addresses:
        endpoint = Endpoint(
            EndpointClass.CUSTOM,
            address.origin + address.path,
            name_to_dial(address, namespace, facts),
            address.gateway,
            internal=address.reach in (Reach.PRIVATE_NETWORK, Reach.CLUSTER),
            headers=address.headers,
            task=address.task,
            optional=address.reach > addresses[0].reach,
            needs_auth=bool(target.auth_enabled) or address.gateway in guarded,
        )
        if address.by_header:
            endpoint = endpoint._replace(endpoint_class=EndpointClass.HEADER, headers=by_model)
            yield endpoint._replace(endpoint_class=EndpointClass.LISTING, task=Task.MODELS)
        elif address.path == f"/{target.subject.path}" or address.path.startswith(f"/{prefix}"):
            endpoint = endpoint._replace(endpoint_class=EndpointClass.PATH)
        yield endpoint
        # A publisher path belongs to the base model alone, and so may a custom route's headers.
        if adapter_addresses and not address.path.startswith(f"/{prefix}") and not address.headers:
            adapter_addresses -= 1
            yield from (
                endpoint._replace(endpoint_class=EndpointClass.ADAPTER, model=adapter) for adapter in adapters
            )


def _shared_names(routes: list[Route], facts: Facts) -> set[str]:
    """A request for one of these may be answered by another service, and so says nothing of this one."""
    own = {route.subject for route in routes}
    return {
        name
        for route in routes
        for name in route.published
        if any(other.subject not in own for other in facts.routes.of(name))
    }


def _names(endpoint: Endpoint, model: str) -> tuple[str, str]:
    """The published names by which the endpoint may be routed: in its path, and in its model header."""
    return endpoint.url.removeprefix(f"{endpoint.origin}/"), endpoint.published.replace(
        MODEL, endpoint.model or model
    )
