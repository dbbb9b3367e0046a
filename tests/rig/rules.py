"""Faults for the stand-in server: which requests, and what happens to them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Self

from aiohttp import web

from tests.rig import replies

# One that returns None lets the request go on to the healthy answer.
Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse | None]]


@dataclass(frozen=True)
class Request:
    """A request as the server saw it."""

    method: str
    path: str
    headers: Mapping[str, str]
    json: Any
    peer_port: int  # The same port twice means that the connection was kept.
    time: float  # time.monotonic()
    # Where a Gateway sends it and, if that is by a route, the namespace/name of the model that owns it.
    forward: Any = None
    route: str = ""
    query: Mapping[str, str] = field(default_factory=dict)

    @property
    def host(self) -> str:
        return self.headers.get("Host", "")

    @property
    def model(self) -> str | None:
        return self.json.get("model") if isinstance(self.json, dict) else None


@dataclass
class Match:
    """A request must meet every field that is set."""

    prefix: str | tuple[str, ...] = ""
    suffix: str | tuple[str, ...] = ""
    method: str | None = None
    host: str | None = None  # With or without the port.
    model: str | None = None  # With or without its publisher.
    route: str | None = None  # With or without the namespace. It may hold a `*`.
    headers: Mapping[str, str | None] = field(default_factory=dict)  # None: that header is absent.
    where: Callable[[Request], bool] | None = None

    def __call__(self, request: Request) -> bool:
        return (
            request.path.startswith(self.prefix)
            and request.path.endswith(self.suffix)
            and self.method in (None, request.method)
            and self.host in (None, request.host, request.host.rpartition(":")[0])
            and self.model in (None, request.model, str(request.model).rpartition("/models/")[2])
            and (self.route is None or fnmatchcase(f"/{request.route}", f"*/{self.route}"))
            and all(request.headers.get(name) == value for name, value in self.headers.items())
            and (self.where is None or self.where(request))
        )


class Rule:
    """Made by `Server.when`. It takes effect once one of the methods below has said what to do."""

    def __init__(self, match: Match, times: int | None, loop: asyncio.AbstractEventLoop):
        self.handler: Handler | None = None
        self.hits = 0
        self._match = match
        self._times = times
        self._loop = loop
        self._mended = asyncio.Event()

    def applies_to(self, request: Request) -> bool:
        return self.handler is not None and self.hits != self._times and self._match(request)

    def handle(self, handler: Handler) -> Self:
        self.handler = handler
        return self

    def reply(self, status: int = 200, body: dict | str | bytes = "", headers: dict | None = None) -> Self:
        async def handler(_: web.BaseRequest) -> web.Response:
            if isinstance(body, dict):
                return web.json_response(body, status=status, headers=headers)
            return web.Response(body=body, status=status, headers=headers)

        return self.handle(handler)

    def stream(self, *events: dict | str) -> Self:
        """A 200 with just these server-sent events."""

        async def handler(_: web.BaseRequest) -> web.Response:
            return replies.event_stream(list(events))

        return self.handle(handler)

    def delay(self, seconds: float) -> Self:
        return self.handle(lambda _: asyncio.sleep(seconds))

    def hang(self) -> Self:
        """Send nothing until mended, and then answer, as a thawed engine does."""

        async def handler(_: web.BaseRequest) -> None:
            await self._mended.wait()

        return self.handle(handler)

    def hang_after_headers(self) -> Self:
        async def handler(request: web.BaseRequest) -> web.StreamResponse:
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await response.prepare(request)
            await self._mended.wait()
            return response

        return self.handle(handler)

    def mend(self) -> None:
        self.handler = None
        self._loop.call_soon_threadsafe(self._mended.set)
