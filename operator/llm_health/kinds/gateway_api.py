"""Gateways and HTTPRoutes, and the addresses that they add up to."""

import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from llm_health.kinds.annotations import read_silence
from llm_health.kinds.fields import Body, TooLarge, conditions, dig, items, number, text, word, words
from llm_health.kinds.kind import Kind
from llm_health.model.facts import Facts
from llm_health.model.findings import Subject
from llm_health.model.objects import Gateway, Listener, Match, Parent, Route
from llm_health.model.probing import Endpoint, EndpointClass
from llm_health.model.resources import GATEWAYS, HTTP_ROUTES
from llm_health.text import printable, printable_name

_AUTH_POLICY = "kuadrant.io/AuthPolicyAffected"
_DEFAULT_PORTS = {"http": 80, "https": 443}
_PRIVATE_SUFFIXES = (".local", ".internal", ".svc")
_UTILITIES = ("/health", "/ping", "/metrics", "/version", "/tokenize", "/detokenize", "/docs")
_ANSWERING_FILTERS = ("RequestRedirect", "ExtensionRef")
# Of one model. A hundred adapters on KServe's own routes make some 400.
MAX_ENDPOINTS = 4096
MAX_COMPARISONS = 16384


def parse_gateway(body: Body) -> Gateway:
    listeners = [
        Listener(text(item, "name"), scheme, number(item, "port") or 0, text(item, "hostname"))
        for item in items(body, "spec", "listeners")
        if (scheme := text(item, "protocol").lower()) in _DEFAULT_PORTS
    ]
    return Gateway(
        subject=GATEWAYS.subject(text(body, "metadata", "namespace"), text(body, "metadata", "name")),
        uid=text(body, "metadata", "uid"),
        listeners=tuple(listeners),
        addresses=tuple(filter(None, (text(item, "value") for item in items(body, "status", "addresses")))),
        silence=read_silence(body),
        broken=text(conditions(body, "status").get("Programmed"), "status") == "False",
    )


def parse_route(body: Body, kinds: Iterable[Kind]) -> Route:
    namespace = word(body, "metadata", "namespace")
    owners = (kind.resource.subject(namespace, name) for kind in kinds if (name := kind.route_owner(body)))
    refs = [ref for ref in items(body, "spec", "parentRefs") if text(ref, "kind") in ("", "Gateway")]
    matches = tuple(dict.fromkeys(_matches(body)))
    return Route(
        subject=HTTP_ROUTES.subject(namespace, text(body, "metadata", "name")),
        owner=next(owners, None),
        hostnames=words(body, "spec", "hostnames"),
        parents=tuple(_parent(body, _parent_key(ref, namespace), namespace) for ref in refs),
        matches=matches,
        published=_published(matches, namespace),
    )


def publisher(namespace: str) -> str:
    """What KServe puts before a model's name to make it unique in the cluster."""
    return f"publishers/{namespace}/models/"


def _published(matches: Iterable[Match], namespace: str) -> tuple[str, ...]:
    names = (
        name
        for match in matches
        for name in (match.path[1:].partition("/v1/")[0], *(value for _, value in match.headers))
    )
    return tuple({name for name in names if name.startswith(publisher(namespace))})


def _parent_key(ref: Body, namespace: str) -> tuple[Subject, str, int | None]:
    gateway = GATEWAYS.subject(word(ref, "namespace") or namespace, word(ref, "name"))
    return gateway, word(ref, "sectionName"), number(ref, "port")


def _parent(body: Body, key: tuple[Subject, str, int | None], namespace: str) -> Parent:
    entries = [
        conditions(entry)
        for entry in items(body, "status", "parents")
        if isinstance(entry, dict) and _parent_key(entry.get("parentRef", {}), namespace) == key
    ]
    refusal, accepted = f"{key[0]} has not accepted it, and may not exist", False
    auth = any(text(entry.get(_AUTH_POLICY), "status") == "True" for entry in entries)
    # Policy controllers add entries of their own, which lack Accepted.
    for entry in (entry for entry in entries if "Accepted" in entry):
        false = [name for name in ("Accepted", "ResolvedRefs") if text(entry.get(name), "status") == "False"]
        if not false:
            return Parent(*key, "", True, auth)
        accepted |= "Accepted" not in false
        said = printable(
            f"{text(entry[false[0]], 'reason')}: {text(entry[false[0]], 'message')}".rstrip(": ")
        )
        refusal = f"{key[0]} says {false[0]}=False, {said}"
    rules = items(body, "spec", "rules")
    backends = {text(ref, "name") for rule in rules for ref in items(rule, "backendRefs")}
    return Parent(*key, refusal, accepted and len(backends) > 1, auth)


def _is_dead_end(rule: Body) -> bool:
    return all(number(ref, "weight") == 0 for ref in items(rule, "backendRefs")) and not any(
        text(each, "type") in _ANSWERING_FILTERS for each in items(rule, "filters")
    )


def _matches(body: Body) -> Iterator[Match]:
    # KServe's route has some twenty matches, which repeat their backends, headers and paths.
    once = cache(lambda value: value)
    rules = items(body, "spec", "rules")
    for rule in rules:
        backends = once(tuple(text(ref, "name") for ref in items(rule, "backendRefs")))
        dead = _is_dead_end(rule)
        for match in items(rule, "matches") or [{}]:
            tests, path = [dig(match, "path"), *items(match, "headers")], text(match, "path", "value")
            # We could not make up a request that is sure to meet these.
            if items(match, "queryParams") or any(text(t, "type") == "RegularExpression" for t in tests):
                continue
            one_page = text(match, "path", "type") == "Exact" and "/v1/" not in path
            if one_page or text(match, "method") not in ("", "POST"):
                continue
            headers = tuple((word(item, "name"), text(item, "value")) for item in items(match, "headers"))
            yield Match(
                word(path.rstrip("/")) if headers else path.rstrip("/"), once(headers), backends, dead
            )
    if rules and all(map(_is_dead_end, rules)) and "RegularExpression" in str(rules):
        yield Match("", (), (), dead_end=True)


def is_catch_all(match: Match) -> bool:
    """It leads to all of a model server's paths, as opposed to one of them."""
    return "/v1/" not in match.path and not match.path.endswith(_UTILITIES)


def dead_end(routes: Iterable[Route]) -> str:
    """Says where completions meet a rule with no backend. Other paths may be closed that way on purpose."""
    accepted = (route for route in routes if any(parent.passes for parent in route.parents))
    ways = [(r, m) for r in accepted for m in r.matches if m.path.endswith("/completions") or is_catch_all(m)]
    open_ways = {(match.path, match.headers) for _, match in ways if match.backends and not match.dead_end}
    for route, match in ways:
        stops_chat = match.path.endswith("/chat/completions") and not match.headers
        if match.dead_end and (not open_ways or (stops_chat and (match.path, ()) not in open_ways)):
            rule = f"The rule for {printable_name(match.path or '/')} in its {route.subject}"
            return f"{rule} has no backend, so the Gateway answers 500. Add backendRefs to it"
    return ""


class ListenerAddress(NamedTuple):
    """A scheme, host and port on which a Gateway takes a route's requests."""

    origin: str
    host: str
    gateway: Subject


def count_comparisons(routes: Iterable[Route], origins: int, facts: Facts) -> int:
    """Each match is looked at, and each name is held against each listener. Refuses before that work."""
    total = 0
    for route in routes:
        gateways = filter(None, (facts.gateways.get(parent.gateway) for parent in route.parents))
        listeners = sum(len(gateway.listeners) for gateway in gateways)
        total += len(route.matches) + listeners * (max(1, len(route.hostnames)) + origins)
    if total > MAX_COMPARISONS:
        raise TooLarge(
            f"its routes' matches, hostnames and listeners make {total} combinations,"
            f" over the limit of {MAX_COMPARISONS}"
        )
    return total


def require_few_endpoints(count: int) -> None:
    if count > MAX_ENDPOINTS:
        raise TooLarge(f"its hosts, paths and adapters make over {MAX_ENDPOINTS} endpoints")


def listener_addresses(route: Route, facts: Facts) -> Iterator[ListenerAddress]:
    for parent in route.parents:
        gateway = facts.gateways.get(parent.gateway)
        if not (parent.passes and gateway):
            continue
        for listener in _listeners(parent, gateway):
            for host in _hosts(route, listener, gateway):
                port = "" if listener.port == _DEFAULT_PORTS[listener.scheme] else f":{listener.port}"
                authority = f"[{host}]" if ":" in host else host
                yield ListenerAddress(f"{listener.scheme}://{authority}{port}", host, gateway.subject)


def path_endpoints(
    addresses: Sequence[ListenerAddress], path: str, namespace: str, facts: Facts
) -> Iterator[Endpoint]:
    """Only those with TLS, if any has it."""
    secure = [address for address in addresses if address.origin.startswith("https")]
    for origin, host, gateway in dict.fromkeys(secure or addresses):
        dial = safe_to_resolve(host, facts.gateways[gateway], namespace)
        yield Endpoint(EndpointClass.PATH, origin + path, dial, gateway, internal=is_private(host))


def admits(gateway: Gateway, routes: Iterable[Route], origin: str) -> bool:
    """Whether a request to that scheme, host and port could reach one of the routes."""
    url = urlsplit(origin)
    host, port = url.hostname or "", url.port or _DEFAULT_PORTS[url.scheme]
    attached = [
        (_listeners(parent, gateway), route.hostnames)
        for route in routes
        for parent in route.parents
        if parent.gateway == gateway.subject
    ]
    return any(
        (listener.scheme, listener.port) == (url.scheme, port) and fnmatchcase(host, listener.hostname or "*")
        for listeners, hostnames in attached or [(gateway.listeners, ())]
        if any(fnmatchcase(host, name) for name in hostnames or ("*",))
        for listener in listeners
    )


def _listeners(parent: Parent, gateway: Gateway) -> tuple[Listener, ...]:
    return tuple(
        listener
        for listener in gateway.listeners
        if parent.section in ("", listener.name) and parent.port in (None, listener.port)
    )


def _hosts(route: Route, listener: Listener, gateway: Gateway) -> Iterable[str]:
    pattern = listener.hostname or "*"
    shared = [
        name if fnmatchcase(name, pattern) else pattern
        for name in route.hostnames or (pattern,)
        if fnmatchcase(name, pattern) or fnmatchcase(pattern, name)
    ]
    # KServe fills a wildcard with the same word.
    return gateway.addresses if shared == ["*"] else [name.replace("*", "inference") for name in shared]


def why_no_route(routes: Sequence[Route], namespace: str, facts: Facts) -> str:
    """Empty if a Gateway accepts one of them, or if we cannot see well enough to say."""
    if facts.missing(HTTP_ROUTES):
        return f"It has no HTTPRoute, since the CRD {HTTP_ROUTES.name} is not installed"
    if (why := dead_end(routes)) or not facts.sees(HTTP_ROUTES, namespace):
        return why
    why = "It has no HTTPRoute"
    for route in routes:
        if any(not parent.refusal for parent in route.parents):
            return ""
        refusal = route.parents[0].refusal if route.parents else "it names no Gateway"
        why = f"No Gateway accepts its {route.subject}: {refusal}"
    return why


def safe_to_resolve(host: str, gateway: Gateway | None, namespace: str) -> str:
    """The name to connect to for a route's host, which a tenant may have pointed anywhere."""
    if not gateway:
        return ""
    chosen_by_admin = gateway.subject.namespace != namespace and any(
        listener.hostname == host for listener in gateway.listeners
    )
    return host if chosen_by_admin or host in gateway.addresses else next(iter(gateway.addresses), "")


def is_private(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host.endswith(_PRIVATE_SUFFIXES)
