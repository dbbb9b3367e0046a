"""Every way in which clients reach an LLMInferenceService."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TypeVar

from llm_health.kinds.gateway_api import entrances, is_private, safe_to_resolve, why_no_route
from llm_health.model.facts import Facts
from llm_health.model.findings import Subject
from llm_health.model.objects import Headers, Route
from llm_health.model.probing import MODEL, Plan, Way, WayClass
from llm_health.model.resources import HTTP_ROUTES
from llm_health.model.target import Target, Task

T = TypeVar("T")

MODEL_HEADER = "X-Gateway-Model-Name"
# Hosts, paths and adapters multiply. A hundred adapters on KServe's own routes make some 400.
MAX_WAYS = 4096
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


class Address(NamedTuple):
    origin: str
    host: str
    path: str
    by_header: bool
    internal: bool
    gateway: Subject | None
    headers: Headers = ()
    task: Task | None = None

    @property
    def door(self) -> Door:
        return Door(self.path, self.by_header, self.headers, self.task)


class Routing(NamedTuple):
    addresses: tuple[Address, ...]
    # From the status: the base model first, and each name with and without its publisher.
    served: tuple[str, ...]
    model: str
    adapters: tuple[str, ...]
    route_names: tuple[str, ...]
    routed: bool
    has_picker: bool
    may_sleep: bool
    service: str


def plan(target: Target, facts: Facts) -> Plan:
    routing: Routing = target.routing
    namespace, name = target.subject.namespace, target.subject.name
    publisher = f"publishers/{namespace}/models/"
    served = list(dict.fromkeys(filter(None, (model.removeprefix(publisher) for model in routing.served))))
    adapters = list(dict.fromkeys([*served[1:], *routing.adapters]))
    service_host = f"{routing.service or _child_name(name, '-kserve-workload-svc')}.{namespace}.svc"

    named = (facts.routes.get(HTTP_ROUTES.subject(namespace, route)) for route in routing.route_names)
    routes = list(filter(None, named)) if routing.route_names else list(facts.routes.of(target.subject))
    # With no router, the status holds the workload Service, and gets its port wrong.
    addresses = [a for a in routing.addresses if not a.host.startswith(service_host)]
    routed = routing.routed or bool(addresses or routes)
    if routed:
        ways = _bounded(_ways(target, _merge(addresses, target, routes, facts), adapters, routes, facts))
    else:
        ways = [Way.to_workload(service_host)]
        ways += [ways[0]._replace(way_class=WayClass.ADAPTER, model=adapter) for adapter in adapters]
    engines = [workload for workload in facts.workloads.of(target.subject) if workload.runs_engine]
    return Plan(
        ways=tuple(dict.fromkeys(ways)),
        model=served[0] if served else routing.model,
        model_is_certain=bool(served),
        no_route=why_no_route(routes, namespace, facts) if routed else "",
        service_host=service_host,
        has_picker=routing.has_picker,
        no_ready_replica=bool(engines) and not any(workload.ready for workload in engines),
        may_sleep=routing.may_sleep,
        rolling=any(workload.rolling for workload in engines),
    )


def _bounded(found: Iterator[T]) -> list[T]:
    if len(kept := list(islice(found, MAX_WAYS + 1))) > MAX_WAYS:
        raise ValueError(f"its hosts, paths and adapters make over {MAX_WAYS} ways in")
    return kept


def _child_name(parent: str, suffix: str) -> str:
    """KServe fits a long name into 63 characters with a hash of it."""
    if len(parent + suffix) <= 63:
        return parent + suffix
    digest = hashlib.md5(parent.encode(), usedforsecurity=False).hexdigest()
    return parent[: 63 - len(digest) - len(suffix)] + digest + suffix


def _merge(addresses: list[Address], target: Target, routes: list[Route], facts: Facts) -> list[Address]:
    """The status says where a route is, and omits the headers and the endpoints that it asks for."""
    doors = [(route, door) for route in routes for door in _doors(target, route)]
    found = _bounded(
        address._replace(**door._asdict())
        for address in addresses
        for door in [d for _, d in doors if d.path == address.path] or [address.door]
    )
    if not addresses or target.routing.route_names:
        found += _bounded(
            Address(e.origin, e.host, internal=is_private(e.host), gateway=e.gateway, **door._asdict())
            for route, door in doors
            for e in entrances(route, facts)
        )
    # A plain listener beside a TLS one often only redirects, and no token may travel over it.
    secure = {(a.internal, a.path) for a in found if a.origin.startswith("https")}
    kept = [a for a in found if a.origin.startswith("https") or (a.internal, a.path) not in secure]
    return sorted(kept, key=lambda a: (a.internal, a.path.startswith("/publishers/"), a.origin, a.path))


def _doors(target: Target, route: Route) -> Iterator[Door]:
    name, publisher = target.subject.name, f"publishers/{target.subject.namespace}/models/"
    # A custom route may also lead to things that are not this model, or only redirect.
    backends = {_child_name(name, suffix) for suffix in _BACKENDS}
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
        names_model = [value.startswith(publisher) for _, value in match.headers] == [True]
        by_header = names_model and not path and route.owner is not None
        door = Door(path, by_header, () if by_header else match.headers)
        offered.setdefault(door, set()).add(_ENDPOINTS.get(endpoint))
    for door, tasks in offered.items():
        yield door._replace(task=tasks.pop() if len(tasks) == 1 else None)


def _ways(
    target: Target, addresses: list[Address], adapters: list[str], routes: list[Route], facts: Facts
) -> Iterator[Way]:
    namespace = target.subject.namespace
    publisher = f"publishers/{namespace}/models/"
    # Before v0.19 an address does not say which Gateway it is from.
    parents = [parent.gateway for route in routes for parent in route.parents]
    # The header's name is a setting of KServe's, and the route is where it shows.
    header = next(
        (key for r in routes for m in r.matches for key, value in m.headers if value.startswith(publisher)),
        MODEL_HEADER,
    )
    for address in addresses:
        gateway = address.gateway or _gateway_of(address.host, parents, facts)
        dial = safe_to_resolve(address.host, facts.gateways.get(gateway) if gateway else None, namespace)
        url = address.origin + address.path
        way = Way(WayClass.CUSTOM, url, dial, gateway, address.internal, address.headers, task=address.task)
        if address.by_header:
            way = way._replace(way_class=WayClass.HEADER, headers=((header, publisher + MODEL),))
            yield way._replace(way_class=WayClass.LISTING, task=Task.MODELS)
        elif address.path == f"/{target.subject.path}" or address.path.startswith(f"/{publisher}"):
            way = way._replace(way_class=WayClass.PATH)
        yield way
        # A publisher path belongs to the base model alone, and so may a custom route's headers.
        if not address.path.startswith(f"/{publisher}") and not address.headers:
            yield from (way._replace(way_class=WayClass.ADAPTER, model=adapter) for adapter in adapters)


def _gateway_of(host: str, parents: list[Subject], facts: Facts) -> Subject | None:
    candidates = [facts.gateways[p] for p in parents if p in facts.gateways] or facts.gateways.values()
    owners = (
        gateway.subject
        for gateway in candidates
        if host in gateway.addresses or any(listener.hostname == host for listener in gateway.listeners)
    )
    return next(owners, parents[0] if parents else None)
