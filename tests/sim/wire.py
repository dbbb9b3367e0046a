"""The product's Transport, with the simulated data plane in the place of its sockets."""

import asyncio
import errno
import json
from functools import cache

import aiohttp

from llm_health.probes.transport import DIRECT_CONNECT_TIMEOUT, Transport
from tests.rig import routes
from tests.rig.engine import Engine
from tests.rig.rules import Request
from tests.sim.cluster import KNATIVE_GATEWAY, NAMESPACE
from tests.sim.data_plane import Fate

_METRICS = """vllm:iteration_tokens_total_count{{engine="0"}} {}.0
vllm:num_requests_running{{engine="0"}} {}.0
vllm:num_requests_waiting{{engine="0"}} {}.0
"""


@cache
def _engine_reply(name, adapters, method, path, model, stream):
    served = [form for each in (name, *adapters) for form in (each, f"publishers/{NAMESPACE}/models/{each}")]
    reply = Engine(served).answer(Request(method, path, {}, {"model": model, "stream": stream}, 0, 0), path)
    return reply.status, reply.body


class Wire(Transport):
    def __init__(self, settings, stalls, world):
        super().__init__(settings, stalls)
        self._world, self._forward = world, cache(self._find_route)

    def _find_route(self, host, method, path, headers):
        cluster = self._world.cluster
        return routes.forward(
            cluster.gateways, cluster.routes, "https", method, path, {"Host": host, **dict(headers)}
        )

    async def _read(self, request, to, path, reply):
        world = self._world
        if to.origin.host.startswith(("192.", "203.")) and not world.story.pods_reachable:
            await asyncio.sleep(min(DIRECT_CONNECT_TIMEOUT, request.timeout / 2))
            raise aiohttp.ConnectionTimeoutError
        model, path, fate = self._fate(request, to, path)
        if fate.refused:
            raise aiohttp.ClientConnectorError(None, OSError(errno.ECONNREFUSED, "refused"))
        reply.connected = True
        await asyncio.sleep(min(fate.seconds, 3 * request.timeout))
        if fate.status:
            reply.status, body = fate.status, fate.body.encode()
        elif model.kind == "external":
            assert request.method == "GET", "a billed request was sent unasked"
            reply.status, body = 401, b'{"error": {"message": "Missing bearer authentication in header"}}'
        else:
            asked = json.loads(request.body or "{}")
            how = (request.method, path, asked.get("model"), asked.get("stream"))
            reply.status, body = _engine_reply(model.name, model.adapters, *how)
        reply.body += body
        reply.arrivals.append((len(body), fate.seconds))

    def _fate(self, request, to, path):
        world, address, generates = self._world, to.origin.host, request.method == "POST"
        plane, cluster, when = world.plane, world.cluster, (world.clock.now, world.chance)
        if request.direct and to.origin.scheme == "https":
            return None, path, Fate(0, refused=True)
        if pod := cluster.pods.get(address):
            page = path == "/metrics" and Fate(0.01, 200, _METRICS.format(*plane.metrics(pod, when[0])))
            return pod.model, path, page or plane.at_pod(pod, *when, generates=generates)
        if model := cluster.services.get(address):
            return model, path, plane.by_service(model, *when, generates=generates)
        if address == KNATIVE_GATEWAY:
            name = to.host.partition(".")[0].removesuffix("-predictor")
        else:
            assert request.body, "a request with no body may crash a payload processor"
            if not (forward := self._forward(to.host, request.method, path, request.headers)):
                return None, path, Fate(0.001, 404)
            name, path = forward.backend.partition("-")[0], forward.path
        model = world.models[name]
        world.requests[name] += generates
        return model, path, plane.by_route(model, *when, generates=generates, has_token=bool(request.token))
