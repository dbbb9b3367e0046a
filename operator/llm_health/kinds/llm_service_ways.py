"""Every way in which clients reach an LLMInferenceService."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from llm_health.kinds.gateway_api import (
    count_comparisons,
    entrances,
    publisher,
    require_few_ways,
    why_no_route,
)
from llm_health.kinds.llm_configs import may_scale_to_zero
from llm_health.kinds.llm_service_addresses import Address, Reach, name_to_dial, usable
from llm_health.model.facts import Facts
from llm_health.model.objects import Headers, Route
from llm_health.model.probing import MODEL, Plan, Way, WayClass
from llm_health.model.resources import HTTP_ROUTES
from llm_health.model.target import Target, Task

MODEL_HEADER = "X-Gateway-Model-Name"
MAX_ADAPTERS = 2048
_ENDPOINTS = {
    "/v1/chat/completions": Task.CHAT,
    "/v1/completions": Task.COMPLETION,
    "/v1/embeddings": Task.EMBEDDING,
    "/v1/rerank": Task.RERANK,
}
# A route may expose these paths of the engine, and the API is not under them.
_UTILITIES = ("/health", "/ping", "/metrics", "/version", "/tokenize", "/detokenize", "/docs")
_BACKENDS = ("-kserve-workload-svc", "-inference-pool")


class Door(NamedTuple):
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

    named = (facts.routes.get(HTTP_ROUTES.subject(namespace, route)) for route in routing.route_names)
    routes = list(filter(None, named)) if routing.route_names else list(facts.routes.of(target.subject))
    # With no router, the status holds the workload Service, and gets its port wrong.
    addresses = [a for a in routing.addresses if not a.host.startswith(service_host)]
    routed = routing.routed or bool(addresses or routes)
    comparisons = count_comparisons(routes, len({address.origin for address in addresses}), facts)
    if routed:
        addresses = _merge(list(usable(addresses, routes, facts)), target, routes, facts)
        ways = list(_ways(target, addresses, adapters, routes, facts))
        shared = _shared_names(routes, facts)
        ways = [way for way in ways if shared.isdisjoint(_names(way, model))] or ways
    else:
        ways = [Way.to_workload(service_host)]
        ways += [ways[0]._replace(way_class=WayClass.ADAPTER, model=adapter) for adapter in adapters]
    workloads = facts.workloads.of(target.subject)
    engines = [workload for workload in workloads if workload.runs_engine]
    return Plan(
        ways=tuple(dict.fromkeys(ways)),
        model=model,
        model_is_certain=bool(served),
        no_route=why_no_route(routes, namespace, facts) if routed else "",
        service_host=service_host,
        has_picker=routing.has_picker,
        no_ready_replica=bool(engines) and not any(workload.ready for workload in engines),
        may_sleep=may_scale_to_zero(target, routing.idle_replicas, routing.autoscaled, facts),
        rolling=any(workload.rolling for workload in workloads if not workload.runs_picker),
        comparisons=comparisons,
    )


def child_name(parent: str, suffix: str) -> str:
    """KServe fits a long name into 63 characters with a hash of it."""
    if len(parent + suffix) <= 63:
        return parent + suffix
    digest = hashlib.md5(parent.encode(), usedforsecurity=False).hexdigest()
    return parent[: 63 - len(digest) - len(suffix)] + digest + suffix


def _merge(addresses: list[Address], target: Target, routes: list[Route], facts: Facts) -> list[Address]:
    """The status says where a route is, and omits the headers and the endpoints that it asks for."""
    doors = {route.subject: list(_doors(target, route)) for route in routes}
    by_path: dict[str, dict[Door, None]] = defaultdict(dict)
    for door in chain(*doors.values()):
        by_path[door.path][door] = None
    listed = [(a, by_path.get(a.path) or [Door(a.path, a.by_header)]) for a in addresses]
    groups: list[tuple[Address, Collection[Door]]] = list(listed)
    if not addresses or target.routing.route_names:
        groups += [
            (Address(e.origin, e.host, "", False, Reach.of(e.host), e.gateway), doors[route.subject])
            for route in routes
            for e in dict.fromkeys(entrances(route, facts))
        ]
    require_few_ways(sum(len(its_doors) for _, its_doors in groups))
    found = [address._replace(**door._asdict()) for address, its_doors in groups for door in its_doors]
    # A plain listener beside a TLS one often only redirects, and no token may travel over it.
    secure = {(a.reach, a.path) for a in found if a.origin.startswith("https")}
    kept = [a for a in found if a.origin.startswith("https") or (a.reach, a.path) not in secure]
    return sorted(kept, key=_plainest_first)


def _plainest_first(address: Address) -> tuple[object, ...]:
    """A message names the first way that fails, and the service's own path is the one that people know."""
    published = address.path.startswith("/publishers/")
    return address.reach, address.by_header, published, address.origin, address.path


def _doors(target: Target, route: Route) -> Iterator[Door]:
    name, prefix = target.subject.name, publisher(target.subject.namespace)
    # A custom route may also lead to things that are not this model, or only redirect.
    backends = {child_name(name, suffix) for suffix in _BACKENDS}
    ours = (
        [m for m in route.matches if backends.intersection(m.backends)]
        or [m for m in route.matches if any(backend.startswith(name) for backend in m.backends)]
        or [m for m in route.matches if m.backends]
    )
    offered: dict[Door, set[Task | None]] = {}
    for match in ours:
        endpoint = next((suffix for suffix in _ENDPOINTS if match.path.endswith(suffix)), "")
        if not endpoint and ("/v1/" in match.path or match.path.endswith(_UTILITIES)):
            continue
        path = match.path.removesuffix(endpoint or "/v1")
        names_model = [value.startswith(prefix) for _, value in match.headers] == [True]
        by_header = names_model and not path and route.owner is not None
        door = Door(path, by_header, () if by_header else match.headers)
        offered.setdefault(door, set()).add(_ENDPOINTS.get(endpoint))
    for door, tasks in offered.items():
        yield door._replace(task=tasks.pop() if len(tasks) == 1 else None)


def _ways(
    target: Target, addresses: list[Address], adapters: list[str], routes: list[Route], facts: Facts
) -> Iterator[Way]:
    namespace = target.subject.namespace
    prefix = publisher(namespace)
    # The header's name is a setting of KServe's, and the route is where it shows.
    header = next(
        (key for r in routes for m in r.matches for key, value in m.headers if value.startswith(prefix)),
        MODEL_HEADER,
    )
    by_model = ((header, prefix + MODEL),)
    # Adapters take turns, so with hundreds of them a second address would hardly ever be tried.
    adapter_addresses = MAX_ADAPTERS // max(1, len(adapters))
    for address in addresses:
        way = Way(
            WayClass.CUSTOM,
            address.origin + address.path,
            name_to_dial(address, namespace, facts),
            address.gateway,
            internal=address.reach in (Reach.PRIVATE_NETWORK, Reach.CLUSTER),
            headers=address.headers,
            task=address.task,
            optional=address.reach > addresses[0].reach,
        )
        if address.by_header:
            way = way._replace(way_class=WayClass.HEADER, headers=by_model)
            yield way._replace(way_class=WayClass.LISTING, task=Task.MODELS)
        elif address.path == f"/{target.subject.path}" or address.path.startswith(f"/{prefix}"):
            way = way._replace(way_class=WayClass.PATH)
        yield way
        # A publisher path belongs to the base model alone, and so may a custom route's headers.
        if adapter_addresses and not address.path.startswith(f"/{prefix}") and not address.headers:
            adapter_addresses -= 1
            yield from (way._replace(way_class=WayClass.ADAPTER, model=adapter) for adapter in adapters)


def _shared_names(routes: list[Route], facts: Facts) -> set[str]:
    """A request for one of these may be answered by another service, and so says nothing of this one."""
    own = {route.subject for route in routes}
    return {
        name
        for route in routes
        for name in route.published
        if any(other.subject not in own for other in facts.routes.publishing(name))
    }


def _names(way: Way, model: str) -> tuple[str, str]:
    """The published names by which the way may be routed: in its path, and in its model header."""
    return way.url.removeprefix(f"{way.origin}/"), way.published.replace(MODEL, way.model or model)
