"""Where a probe may connect."""

import ipaddress
import socket
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

import aiohttp

from llm_health.settings import Probe, split_host_port

# Metadata services that are not on link-local addresses: Amazon's for IPv6, and Alibaba's.
_METADATA = {ipaddress.ip_address("fd00:ec2::254"), ipaddress.ip_address("100.100.100.200")}
# On an IPv6-only network, these lead to the IPv4 address in their last four bytes.
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
ADVICE = "If that is intended, name it in probe.connectTo"


class Blocked(OSError):
    """An OSError, so that a host's other addresses are still tried."""

    def __init__(self, why: str) -> None:
        super().__init__(0, why)
        self.why = why


class Destination(NamedTuple):
    host: str
    port: int
    # The admin named it in probe.connectTo.
    exempt: bool = False


def matches(host: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(host.lower(), pattern.lower()) for pattern in patterns)


def destination(host: str, port: int, dial: str, settings: Probe) -> Destination:
    """`host` is the URL's, and `dial` is the name that is safe to resolve instead, if any is."""
    if matches(host, settings.allowed_hosts):
        dial = host
    for rule in settings.connect_to:
        pattern = rule.source if ":" in rule.source else f"{rule.source}:*"
        if any(matches(f"{name}:{port}", [pattern]) for name in (host, dial) if name):
            return Destination(*split_host_port(rule.to), exempt=True)
    if not dial:
        raise Blocked(
            f"{host} may be the tenant's choice, and llm-health sees no Gateway address to use for it."
            " Add the host to probe.allowedHosts, or the Gateway's namespace to platformNamespaces"
        )
    return Destination(dial, port)


def refusal(address: str) -> str:
    """Why we never connect to this IP address; empty if we may."""
    ip = ipaddress.ip_address(address)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    if ip in _NAT64:
        ip = ipaddress.ip_address(ip.packed[-4:])
    kinds = {
        "a loopback": ip.is_loopback,
        "a link-local": ip.is_link_local,
        "an unspecified": ip.is_unspecified,
        "a multicast": ip.is_multicast,
        "a metadata service's": ip in _METADATA,
    }
    return next((f"{address} is {kind} address" for kind, applies in kinds.items() if applies), "")


def guarded_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Judges the address that is about to be connected to, so no DNS answer or spelling gets around it."""
    family, kind, protocol, _, (host, *_) = address
    if why := refusal(host):
        raise Blocked(f"{why}. {ADVICE}")
    return socket.socket(family, kind, protocol)
