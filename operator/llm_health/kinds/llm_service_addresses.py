"""The addresses in an LLMInferenceService's status, and which of them a client could use."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple
from urllib.parse import urlsplit

from llm_health.kinds.fields import Body, dig, text, word
from llm_health.kinds.gateway_api import admits, is_private, safe_to_resolve
from llm_health.model.facts import Facts
from llm_health.model.findings import Subject
from llm_health.model.objects import Headers, Route
from llm_health.model.resources import GATEWAYS
from llm_health.model.target import Task


class Reach(IntEnum):
    """Who can use an address. The first that a service has is the one meant for its clients."""

    PUBLIC = 0
    PRIVATE_NETWORK = 1
    CLUSTER = 2
    # An OpenShift Route that the tenant wrote, and whose host we do not resolve.
    TENANTS_CHOICE = 3

    @classmethod
    def of(cls, host: str, name: str = "") -> "Reach":
        """Old releases leave their addresses unnamed."""
        if name.startswith("gateway-internal") or ".svc." in f"{host}.":
            return cls.CLUSTER
        return cls.PRIVATE_NETWORK if "internal" in name or is_private(host) else cls.PUBLIC


class Address(NamedTuple):
    origin: str
    host: str
    path: str
    by_header: bool
    reach: Reach
    gateway: Subject | None
    headers: Headers = ()
    task: Task | None = None
    # An OpenShift Route stands before the Gateway, with a hostname and a certificate of its own.
    behind_router: bool = False


def is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def parse_address(item: Body, namespace: str) -> Address:
    parts, name = urlsplit(text(item, "url")), text(item, "name")
    source = dig(item, "origin")
    behind_router = text(source, "kind") == "Route"
    tenants = behind_router and text(source, "namespace") in ("", namespace)
    return Address(
        origin=word(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"),
        host=word(parts.hostname),
        path=word(parts.path.rstrip("/")),
        by_header=name.endswith("-model-routing"),
        reach=Reach.TENANTS_CHOICE if tenants else Reach.of(parts.hostname or "", name),
        gateway=GATEWAYS.subject(word(source, "namespace"), word(source, "name"))
        if text(source, "kind") == "Gateway"
        else None,
        behind_router=behind_router,
    )


def usable(addresses: list[Address], routes: list[Route], facts: Facts) -> Iterator[Address]:
    """Each with its Gateway. KServe lists a Gateway's Service even if no listener takes that name."""
    parents = [parent.gateway for route in routes for parent in route.parents]
    admitted: dict[tuple[Subject, str], bool] = {}
    for address in addresses:
        # Before v0.19 an address does not say which Gateway it is from.
        subject = address.gateway or _gateway_of(address.host, parents, facts)
        if subject in facts.gateways and not address.behind_router:
            key = (subject, address.origin)
            if key not in admitted:
                admitted[key] = admits(facts.gateways[subject], routes, address.origin)
            if not admitted[key]:
                continue
        yield address._replace(gateway=subject)


def name_to_dial(address: Address, namespace: str, facts: Facts) -> str:
    if address.behind_router:
        return "" if address.reach is Reach.TENANTS_CHOICE else address.host
    gateway = facts.gateways.get(address.gateway) if address.gateway else None
    return safe_to_resolve(address.host, gateway, namespace)


def _gateway_of(host: str, parents: list[Subject], facts: Facts) -> Subject | None:
    candidates = [facts.gateways[p] for p in parents if p in facts.gateways] or facts.gateways.values()
    owners = (
        gateway.subject
        for gateway in candidates
        if host in gateway.addresses or any(listener.hostname == host for listener in gateway.listeners)
    )
    return next(owners, parents[0] if parents else None)
