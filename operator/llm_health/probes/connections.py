"""Connections on which a server can cost us only so much, whatever it sends and whenever."""

import asyncio
import ssl
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from llm_health.model.probing import Certificate

# For one request, counted before any parsing: headers, chunk sizes and interim replies are included.
MAX_BYTES = 4 << 20
MAX_LINES = 1 << 16
MAX_READS = 2048
MAX_INTERIM_REPLIES = 8
# The parser builds every reply in what it is given before we can count them.
_SLICE = 1 << 14


# Called by the task that makes a request, once it has a connection.
on_connected: ContextVar[Callable[[], None]] = ContextVar("on_connected", default=lambda: None)


class Flood(aiohttp.ClientError):
    """The server sent more than any reply needs."""


class _Protocol(ResponseHandler):
    """aiohttp limits a reply's body, but parses and queues any number of replies, even while idle."""

    opened = 0.0
    certificate: Certificate | None = None
    _bytes = _lines = _reads = _replies_left = 0

    def __init__(self, loop: asyncio.AbstractEventLoop, scale: int) -> None:
        super().__init__(loop)
        self._scale = scale

    def set_response_params(self, **params: Any) -> None:
        self._bytes = self._lines = self._reads = 0
        self._replies_left = MAX_INTERIM_REPLIES + 1
        super().set_response_params(**params)

    def data_received(self, data: bytes) -> None:
        # aiohttp passes no data to go on with what it has paused.
        if not data:
            return super().data_received(data)
        self._reads += 1
        for start in range(0, len(data), _SLICE):
            piece = data[start : start + _SLICE]
            self._bytes += len(piece)
            self._lines += piece.count(b"\n")
            if max(self._bytes / MAX_BYTES, self._lines / MAX_LINES, self._reads / MAX_READS) > self._scale:
                self._hang_up()
            if self.transport is None or self.transport.is_closing():
                break
            super().data_received(piece)
        return None

    def feed_data(self, data: Any, size: int = 0) -> None:
        """Called with the head of each reply."""
        if not self._replies_left:
            return self._hang_up()
        self._replies_left = self._replies_left - 1 if data[0].code < 200 else 0
        return super().feed_data(data, size)

    def _hang_up(self) -> None:
        self.set_exception(Flood())
        if self.transport:
            self.transport.abort()


class Connector(aiohttp.TCPConnector):
    def __init__(self, scale: int = 1, **options: Any) -> None:
        """`scale` multiplies the limits."""
        super().__init__(limit=0, **options)
        self._factory: Callable[[], ResponseHandler] = partial(  # type: ignore[assignment]
            _Protocol, self._loop, scale
        )


class Response(aiohttp.ClientResponse):
    """Gives pooled connections a bounded life, so that a broken handshake or a new certificate is seen."""

    life = 0.0
    certificate: Certificate | None = None

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        on_connected.get()()
        protocol, transport, now = connection.protocol, connection.transport, time.monotonic()
        if isinstance(protocol, _Protocol) and transport is not None:
            if not protocol.opened:
                protocol.opened, protocol.certificate = now, _dates(transport.get_extra_info("peercert"))
            self.certificate = protocol.certificate
            if now - protocol.opened > self.life:
                protocol.force_close()
        return await super().start(connection)

    def close(self) -> None:
        """Only an unfinished reply still has a connection. TLS would wait 30 s for a hung peer's goodbye."""
        if self.connection and self.connection.transport:
            self.connection.transport.abort()
        super().close()


class CertificateReader(aiohttp.Fingerprint):
    """Takes the dates of a certificate that we cannot verify, and hangs up before any request is sent."""

    certificate: Certificate | None = None

    def __init__(self) -> None:
        super().__init__(bytes(32))

    def check(self, transport: asyncio.Transport) -> None:
        # Few installs ever need it, and it costs memory.
        from cryptography import x509

        der = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        transport.abort()
        parsed = x509.load_der_x509_certificate(der)
        self.certificate = Certificate(
            parsed.not_valid_before_utc.timestamp(), parsed.not_valid_after_utc.timestamp()
        )
        raise aiohttp.ClientConnectionError


def _dates(peer: Mapping[str, Any] | None) -> Certificate | None:
    if not peer:
        return None
    return Certificate(
        ssl.cert_time_to_seconds(peer["notBefore"]), ssl.cert_time_to_seconds(peer["notAfter"])
    )
