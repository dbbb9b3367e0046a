"""One HTTP exchange, within fixed limits of time and size. It never raises: an error is a kind of reply."""

import asyncio
import errno
import os
import re
import resource
import ssl
import time
from collections.abc import Mapping
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache, partial
from typing import NamedTuple

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from llm_health import USER_AGENT
from llm_health.model.objects import Headers
from llm_health.model.probing import Certificate
from llm_health.probes.connections import CertificateReader, Connector, Flood, Response, on_connected
from llm_health.probes.guard import ADVICE, Blocked, destination, guarded_socket
from llm_health.probes.stalls import Deadline, StallDetector, Stalled
from llm_health.settings import BadSettings, Probe

MAX_REPLY_BYTES = 1 << 20
MAX_REPLY_PIECES = 1024
# vLLM writes some 45 kB of metrics for each rank.
MAX_PAGE_BYTES = 8 << 20
_LONGEST_LINE = 2048
# A NetworkPolicy drops packets silently, and a workload that we cannot reach must not delay a finding.
DIRECT_CONNECT_TIMEOUT = 2
# An error's status is the news. Its body gets this long.
_ERROR_BODY_TIMEOUT = 2
_NO_TIMEOUT = aiohttp.ClientTimeout()
_KNOWN_ADDRESSES = 1024
_ORIGIN = re.compile(r"((?:[^/]*//)?[^/]*)(.*)", re.DOTALL)
_OUR_OWN_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS, errno.ENOMEM)
# OpenSSL's codes for a chain that leads to no CA of ours.
_UNKNOWN_ISSUER = (2, 18, 19, 20, 21)
# A route's headers are the tenant's choice. These could steer a token to another host, or split one
# request into two on a connection that all tenants share.
_OUR_HEADERS = frozenset(
    ("host", "content-length", "transfer-encoding", "connection", "upgrade", "expect", "user-agent")
)


class Request(NamedTuple):
    url: str
    dial: str
    timeout: float
    body: bytes | None = None
    headers: Headers = ()
    token: str | None = None
    # To a workload: TLS is not verified, and so no token is ever sent.
    direct: bool = False
    fresh: bool = False
    # Only the lines that match are kept, so the page may be larger than a reply.
    keep: re.Pattern[bytes] | None = None
    method: str = "GET"


class Address(NamedTuple):
    """As with curl's --connect-to, the Host header and the TLS name stay those of the request's URL."""

    # The scheme, host and port to connect to.
    origin: URL
    host: str
    tls_name: str | None
    exempt: bool


class End(Enum):
    COMPLETE = auto()
    TIMEOUT = auto()
    TOO_LARGE = auto()
    CUT = auto()
    NO_CONNECTION = auto()
    BY_PROXY = auto()
    BAD_CERTIFICATE = auto()
    UNKNOWN_ISSUER = auto()
    BLOCKED = auto()
    OUR_FAULT = auto()


@dataclass(slots=True)
class Reply:
    end: End = End.COMPLETE
    error: str = ""
    status: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    # For each piece of the body: the length so far, and the seconds since the request began.
    arrivals: list[tuple[int, float]] = field(default_factory=list)
    certificate: Certificate | None = None
    connected: bool = False


class Transport:
    def __init__(self, settings: Probe, stalls: StallDetector) -> None:
        self._settings, self.stalls = settings, stalls
        self._tls = ssl.create_default_context()
        # As in Go and curl, an intermediate CA may be the one that is trusted.
        self._tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        self._extra_cas: bytes | None = None
        try:
            self._load_new_cas()
        except OSError as error:
            raise BadSettings(f"bad settings: probe.caFile: {settings.ca_file}: {error.strerror}") from None
        self._sessions: dict[tuple[bool, bool, bool], aiohttp.ClientSession] = {}
        # To work out an address is up to a tenth of a probe's cost, and most models share a few.
        self._known_address = lru_cache(_KNOWN_ADDRESSES)(self._address)
        # Read once an interval, however many models are behind one Gateway.
        self._unverified: dict[tuple[URL, str | None], Certificate] = {}
        self._unverified_since = 0.0
        # The rest are for idle connections, the watches and our own server.
        self._sockets = asyncio.Semaphore(resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4)

    def _load_new_cas(self) -> None:
        if (path := self._settings.ca_file) and (content := path.read_bytes()) != self._extra_cas:
            self._tls.load_verify_locations(path)
            self._extra_cas = content

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))

    async def send(self, request: Request) -> Reply:
        async with self._sockets:
            reply, lost = Reply(), self.stalls.lost
            await self._exchange(request, reply)
        stalled = self.stalls.lost - lost
        # A server gives up on a handshake that we leave unfinished.
        if reply.end is End.NO_CONNECTION and stalled > request.timeout / 4:
            reply.end, reply.error = _classify(Stalled())
        elif stalled:
            reply.arrivals = [(length, max(0.0, seconds - stalled)) for length, seconds in reply.arrivals]
        return reply

    async def _exchange(self, request: Request, reply: Reply) -> None:
        watching = on_connected.set(partial(setattr, reply, "connected", True))
        try:
            origin, path = _ORIGIN.fullmatch(request.url).groups()  # type: ignore[union-attr]
            # A workload's address is of no use to any other request.
            to = (self._address if request.direct else self._known_address)(origin, request.dial)
            async with Deadline(self.stalls, request.timeout):
                await self._read(request, to, path, reply)
        except Blocked as error:
            reply.end, reply.error = End.BLOCKED, error.why
        except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError) as error:
            reply.end, reply.error = _classify(error)
        finally:
            on_connected.reset(watching)
        if reply.end is End.UNKNOWN_ISSUER:
            # The CA may have been rotated, and then the retry verifies.
            with suppress(OSError):
                self._load_new_cas()
            reply.certificate = await self._unverified_certificate(to)
            if reply.certificate and reply.certificate.not_after < time.time():
                reply.end, reply.error = End.BAD_CERTIFICATE, "certificate has expired"

    async def _unverified_certificate(self, to: Address) -> Certificate | None:
        """OpenSSL stops at an issuer that it does not know, but no client takes an expired certificate."""
        if time.monotonic() - self._unverified_since > self._settings.interval:
            self._unverified, self._unverified_since = {}, time.monotonic()
        if (key := (to.origin, to.tls_name)) not in self._unverified:
            reader = CertificateReader()
            with suppress(aiohttp.ClientError, OSError, ValueError):
                await self._session(to.exempt, fresh=True).get(
                    to.origin,
                    ssl=reader,
                    server_hostname=to.tls_name,
                    timeout=aiohttp.ClientTimeout(total=DIRECT_CONNECT_TIMEOUT),
                )
            if reader.certificate:
                self._unverified[key] = reader.certificate
        return self._unverified.get(key)

    async def _read(self, request: Request, to: Address, path: str, reply: Reply) -> None:
        headers = {key.title(): value for key, value in request.headers if key.lower() not in _OUR_HEADERS}
        headers["Host"] = to.host
        if request.body:
            headers["Content-Type"] = "application/json"
        if request.token and not request.direct:
            headers["Authorization"] = f"Bearer {request.token}"
        began = time.monotonic()
        connect_timeout = min(DIRECT_CONNECT_TIMEOUT, request.timeout / 2)
        response = await self._session(to.exempt, request.fresh, bool(request.keep)).request(
            request.method,
            URL(f"{to.origin}{path}"),
            data=request.body,
            headers=headers,
            allow_redirects=False,
            ssl=False if request.direct else self._tls,
            server_hostname=to.tls_name,
            timeout=aiohttp.ClientTimeout(connect=connect_timeout) if request.direct else _NO_TIMEOUT,
        )
        with closing(response):
            assert isinstance(response, Response)
            reply.status, reply.headers, reply.certificate = (
                response.status,
                response.headers,
                response.certificate,
            )
            async with asyncio.timeout(_ERROR_BODY_TIMEOUT) if response.status >= 300 else nullcontext():
                await (
                    _read_lines(response, reply, request.keep)
                    if request.keep
                    else _read_body(response, reply, began)
                )

    def _address(self, written: str, dial: str) -> Address:
        url = URL(written)
        if url.scheme not in ("http", "https"):
            raise Blocked("its address is neither http nor https")
        to = destination(url.raw_host or "", url.port or 0, dial, self._settings)
        name = url.raw_host if url.scheme == "https" else None
        dialled = url.with_host(to.host).with_port(to.port).origin()
        return Address(dialled, url.host_port_subcomponent or "", name, to.exempt)

    def _session(self, exempt: bool, fresh: bool, large: bool = False) -> aiohttp.ClientSession:
        if (key := (exempt, fresh, large)) not in self._sessions:
            life = 2 * self._settings.interval
            factory = None if exempt else guarded_socket
            self._sessions[key] = aiohttp.ClientSession(
                connector=Connector(3 if large else 1, force_close=True, socket_factory=factory)
                if fresh
                else Connector(keepalive_timeout=0.6 * life, socket_factory=factory),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": USER_AGENT, "Accept-Encoding": "identity"},
                response_class=type("Response", (Response,), {"life": life}),
            )
            # Or a GET that is cut off is sent again, and so clears a gateway that drops requests.
            self._sessions[key]._retry_connection = False
        return self._sessions[key]


async def _read_body(response: aiohttp.ClientResponse, reply: Reply, began: float) -> None:
    while not response.content.at_eof() and (piece := await response.content.read(1 << 16)):
        reply.body += piece
        reply.arrivals.append((len(reply.body), time.monotonic() - began))
        if len(reply.body) > MAX_REPLY_BYTES or len(reply.arrivals) > MAX_REPLY_PIECES:
            del reply.body[MAX_REPLY_BYTES:]
            reply.end = End.TOO_LARGE
            return


async def _read_lines(response: aiohttp.ClientResponse, reply: Reply, keep: re.Pattern[bytes]) -> None:
    rest, size = b"\n", 0
    while piece := await response.content.read(1 << 16):
        size, text = size + len(piece), rest + piece
        end = text.rfind(b"\n")
        reply.body += b"".join(found[0] for found in keep.finditer(text, 0, end + 1))
        rest = text[max(end, 0) :][:_LONGEST_LINE]
        if size > MAX_PAGE_BYTES or len(reply.body) > MAX_REPLY_BYTES:
            reply.end = End.TOO_LARGE
            return
    reply.body += rest


def _classify(error: Exception) -> tuple[End, str]:
    """Libraries' own texts name the address that was dialled, which is not the tenant's business."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = error.certificate_error
        unknown = getattr(cause, "verify_code", None) in _UNKNOWN_ISSUER
        return End.UNKNOWN_ISSUER if unknown else End.BAD_CERTIFICATE, getattr(cause, "verify_message", "")
    if isinstance(error, aiohttp.ClientConnectorError):
        return _classify_connect(error)
    table: list[tuple[type[Exception], End, str]] = [
        (aiohttp.ConnectionTimeoutError, End.NO_CONNECTION, "connecting timed out"),
        (Stalled, End.OUR_FAULT, "llm-health itself was stalled"),
        (TimeoutError, End.TIMEOUT, ""),
        (Flood, End.CUT, "the server kept sending something else"),
        (aiohttp.ClientResponseError, End.CUT, "the answer is not HTTP"),
        (ValueError, End.BLOCKED, "its address or one of its headers is not valid"),
        (Exception, End.CUT, "the connection was closed"),
    ]
    return next((end, why) for kind, end, why in table if isinstance(error, kind))


def _classify_connect(error: aiohttp.ClientConnectorError) -> tuple[End, str]:
    cause = error.os_error
    # The errors of a name's several addresses are merged into one, and only their texts survive.
    if ADVICE in str(cause):
        return End.BLOCKED, cause.why if isinstance(cause, Blocked) else "all of its addresses are refused"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return End.NO_CONNECTION, "its name does not resolve"
    if isinstance(error, aiohttp.ClientSSLError):
        return End.NO_CONNECTION, "the TLS handshake failed"
    why = os.strerror(cause.errno).lower() if cause.errno else "the connection was closed"
    return End.OUR_FAULT if cause.errno in _OUR_OWN_ERRNOS else End.NO_CONNECTION, why
