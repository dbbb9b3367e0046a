"""A server that is healthy until a rule says otherwise. Tests with a cluster use the stricter Gateway."""

import asyncio
import json
import ssl
import threading
import time
from collections.abc import Coroutine, Sequence
from typing import Any, Self

import trustme
from aiohttp import web

from tests.rig import replies
from tests.rig.ports import free_port
from tests.rig.rules import Match, Request, Rule
from tests.rig.tls import server_context


class Server:
    """`with Server() as server:` serves the OpenAI API under any path prefix, from a thread of its own.

    With no `models` it serves whatever it is asked for. With a `certificate` it speaks TLS.
    """

    def __init__(
        self,
        *,
        models: Sequence[str] | None = None,
        certificate: trustme.LeafCert | None = None,
        record: bool = True,
    ):
        self.models = models
        self.certificate = certificate
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.requests: list[Request] = []
        # Above 0, /metrics shows that queue, and tokens that advance between reads: a saturated engine.
        self.queue = 0
        self._tokens = 0
        self._record = record
        self._rules: list[Rule] = []
        self._runner: web.ServerRunner | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_listening()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def url(self) -> str:
        return f"{'https' if self._tls() else 'http'}://{self.address}"

    def when(self, *, times: int | None = None, **match: Any) -> Rule:
        """Begin a rule, as in `when(suffix=GENERATION).hang()`. See Match. The newest that applies wins."""
        rule = Rule(Match(**match), times, self._loop)
        self._rules = [rule, *self._rules]
        return rule

    def mend(self) -> None:
        """Drop every rule, and let the requests that hang go on."""
        rules, self._rules = self._rules, []
        for rule in rules:
            rule.mend()

    def seen(self, **match: Any) -> list[Request]:
        return list(filter(Match(**match), self.requests))

    def listen(self) -> None:
        """Listen again on the same port, with the `certificate` that it has now."""
        self._call(self._listen())

    def stop_listening(self) -> None:
        """Refuse new connections, and close the open ones."""
        if self._runner:
            self._call(self._runner.cleanup())
            self._runner = None

    def _call(self, coroutine: Coroutine) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=30)

    async def _listen(self) -> None:
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls(), backlog=4096).start()

    def _tls(self) -> ssl.SSLContext | None:
        return server_context(self.certificate) if self.certificate else None

    def _directed(self, request: Request) -> Request:
        return request

    async def _handle(self, raw: web.BaseRequest) -> web.StreamResponse:
        peer_port = raw.protocol.peername[1]
        body = _parse(await raw.read())
        request = self._directed(
            Request(raw.method, raw.path, raw.headers, body, peer_port, time.monotonic(), query=raw.query)
        )
        if self._record:
            self.requests.append(request)
        if rule := next((rule for rule in self._rules if rule.applies_to(request)), None):
            rule.hits += 1
            if (handler := rule.handler) and (response := await handler(raw)) is not None:
                return response
        return self._answer(request)

    def _answer(self, request: Request) -> web.Response:
        if request.path.endswith("/v1/models"):
            return replies.model_list(self._listed(request))
        if request.path.endswith("/health"):
            return web.Response()
        if request.path.endswith("/metrics"):
            self._tokens += 100 * self.queue
            return replies.engine_metrics(self._tokens, self.queue)
        if request.method != "POST" or not request.path.endswith(replies.GENERATION):
            return web.json_response({"detail": "Not Found"}, status=404)
        if not request.model:
            return web.json_response({"error": {"message": "model is required", "code": 400}}, status=400)
        if self.models is not None and request.model not in self.models:
            return replies.unknown_model(request.model)
        self._tokens += 1
        return replies.generate(request.path, request.json)

    def _listed(self, request: Request) -> list[str]:
        if self.models is not None:
            return list(self.models)
        if routed := request.headers.get("X-Gateway-Model-Name"):
            return [routed.rpartition("/")[2], routed]
        # The builders name a model after its service, which is the end of the path's prefix.
        return [request.path.removesuffix("/v1/models").rpartition("/")[2] or "model"]


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        return None
