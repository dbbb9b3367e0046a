"""Stands between one operator and the real API server, for faults that it will not show on cue."""

import asyncio
import json
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import aiohttp
from aiohttp import web

from tests.rig.cluster import Cluster
from tests.rig.rules import Rule
from tests.rig.server import Server

_PASSED_ON = ("Accept", "Authorization", "Content-Type", "User-Agent")


class Proxy(Server):
    """Give its `kubeconfig` to the operator. `stop_listening` cuts it off, until `listen`."""

    def __init__(self, cluster: Cluster, directory: Path):
        super().__init__()
        config = json.loads(cluster.kubeconfig_for().read_text())
        real = config["clusters"][0]["cluster"]
        self._upstream = real["server"]
        self._trust = ssl.create_default_context(cafile=real["certificate-authority"])
        config["clusters"][0]["cluster"] = {"server": self.url}
        self.kubeconfig = directory / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))
        # The path of each open watch.
        self._watches: dict[asyncio.Task, str] = {}
        self._silent: set[asyncio.Task] = set()
        self.when().handle(self._forward)

    def __enter__(self) -> Self:
        connector = aiohttp.TCPConnector(ssl=self._trust, limit=0, loop=self._loop)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        self.stop_listening()
        self._call(self._session.close())
        super().__exit__()

    def mend(self) -> None:
        for rule in self._rules[:-1]:
            rule.mend()

    def refuse(self, status: int, retry_after: int | None = None, **match: Any) -> Rule:
        """Answer the requests that match as the API server would. See `Server.when`."""
        headers = {"Retry-After": str(retry_after)} if retry_after else None
        return self.when(**match).reply(status, _status(status), headers)

    def break_stream(self, status: int, times: int | None = 1, **match: Any) -> Rule:
        """Answer a watch with 200 and then an error, as the API server does for an expired version."""
        return self.when(times=times, where=lambda request: "watch" in request.query, **match).reply(
            200, json.dumps({"type": "ERROR", "object": _status(status)})
        )

    def watching(self, plural: str) -> bool:
        return any(path.endswith(plural) for path in list(self._watches.values()))

    def silence_watches(self) -> None:
        """Those that are open now pass nothing more, and never close. New ones work."""
        self._silent.update(list(self._watches))

    async def _forward(self, request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        response = web.StreamResponse(status=502)
        with suppress(aiohttp.ClientError, ConnectionError):
            url, body = self._upstream + request.path_qs, await request.read() or None
            async with self._session.request(request.method, url, data=body, headers=headers) as reply:
                response = web.StreamResponse(
                    status=reply.status, headers={"Content-Type": reply.content_type}
                )
                await response.prepare(request)
                if "watch" in request.query:
                    self._watches[task] = request.path
                    task.add_done_callback(self._watches.pop)
                async for chunk in reply.content.iter_any():
                    if task not in self._silent:
                        await response.write(chunk)
        if task in self._silent:
            await asyncio.Event().wait()
        return response


def _status(code: int) -> dict:
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "Not now."}
