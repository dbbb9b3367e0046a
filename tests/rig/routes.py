"""Where a request goes, by the Gateway API's rules and the objects that a test has applied."""

import random
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from yarl import URL


class Forward(NamedTuple):
    namespace: str
    # Empty if the rule has no backend that resolves.
    backend: str
    path: str


def listeners(gateways: Iterable[dict], scheme: str, authority: str) -> Iterator[tuple[dict, dict]]:
    """Each Gateway and listener that takes a request for this host and port."""
    url = URL(f"{scheme}://{authority}")
    for gateway in gateways:
        for listener in gateway["spec"]["listeners"]:
            fits = (listener["protocol"].lower(), listener["port"]) == (scheme, url.port)
            if fits and fnmatchcase(url.host, listener.get("hostname", "*")):
                yield gateway, listener


def forward(
    gateways: Iterable[dict], routes: Iterable[dict], scheme: str, method: str, path: str, headers: Mapping
) -> Forward | None:
    """None if nothing matches."""
    host = URL(f"//{headers['Host']}").host
    taking = list(listeners(gateways, scheme, headers["Host"]))
    found = [
        (route, rule, match)
        for route in routes
        for rule in route["spec"]["rules"]
        for match in rule.get("matches") or [{}]
        if _matches(match, method, path, headers)
        and any(fnmatchcase(host, name) for name in route["spec"].get("hostnames", ["*"]))
        and any(_is_attached(route, *each) for each in taking)
    ]
    if not found:
        return None
    # Among equals the oldest route wins, and that is the first.
    route, rule, match = max(found, key=lambda each: _precedence(each[2]))
    return Forward(route["metadata"]["namespace"], _backend(route, rule), _rewritten(rule, match, path))


def _path(match: dict) -> tuple[str, str]:
    return match.get("path", {}).get("type", "PathPrefix"), match.get("path", {}).get("value", "/")


def _matches(match: dict, method: str, path: str, headers: Mapping) -> bool:
    kind, value = _path(match)
    if kind == "PathPrefix":
        fits = f"{path}/".startswith(value.rstrip("/") + "/")
    else:
        fits = path == value if kind == "Exact" else re.fullmatch(value, path)
    return bool(fits) and (
        match.get("method", method) == method
        and all(headers.get(test["name"]) == test["value"] for test in match.get("headers", []))
    )


def _precedence(match: dict) -> tuple:
    kind, value = _path(match)
    return kind == "Exact", len(value), "method" in match, len(match.get("headers", []))


def _says_no(route: dict, condition: str) -> bool:
    entries = route.get("status", {}).get("parents", [])
    return any((c["type"], c["status"]) == (condition, "False") for e in entries for c in e["conditions"])


def _is_attached(route: dict, gateway: dict, listener: dict) -> bool:
    namespace, meta = route["metadata"]["namespace"], gateway["metadata"]
    open_to_all = listener.get("allowedRoutes", {}).get("namespaces", {}).get("from") == "All"
    return (
        (open_to_all or namespace == meta["namespace"])
        and not _says_no(route, "Accepted")
        and any(
            (ref.get("namespace", namespace), ref["name"]) == (meta["namespace"], meta["name"])
            and ref.get("sectionName", listener["name"]) == listener["name"]
            and ref.get("port", listener["port"]) == listener["port"]
            for ref in route["spec"]["parentRefs"]
        )
    )


def _backend(route: dict, rule: dict) -> str:
    """Where a route has a pool, that is the backend which ResolvedRefs=False is about."""
    refs = rule.get("backendRefs", [])
    if _says_no(route, "ResolvedRefs"):
        every = [ref for each in route["spec"]["rules"] for ref in each.get("backendRefs", [])]
        missing = [ref for ref in every if ref.get("kind") == "InferencePool"] or every
        refs = [ref for ref in refs if ref not in missing]
    weights = [ref.get("weight", 1) for ref in refs]
    return random.choices(refs, weights)[0]["name"] if any(weights) else ""


def _rewritten(rule: dict, match: dict, path: str) -> str:
    for each in rule.get("filters", []):
        if prefix := each.get("urlRewrite", {}).get("path", {}).get("replacePrefixMatch"):
            return prefix.rstrip("/") + path.removeprefix(_path(match)[1].rstrip("/")) or "/"
    return path
