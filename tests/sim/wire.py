"""The product's Transport, with the simulated data plane in the place of its sockets."""

import asyncio
import errno
from functools import cache

import aiohttp
import orjson

from llm_health.probes.transport import DIRECT_CONNECT_TIMEOUT, Transport
from tests.rig import replies, routes
from tests.rig.engine import Engine
from tests.rig.objects.routing import PICKED
from tests.rig.rules import Request
from tests.sim.cluster import KNATIVE_GATEWAY, NAMESPACE
from tests.sim.data_plane import Fate

_METRICS = """vllm:iteration_tokens_total_count{{engine="0"}} {}.0
vllm:num_requests_running{{engine="0"}} {}.0
vllm:num_requests_waiting{{engine="0"}} {}.0
"""


# The tokens that an engine writes, and how. The first are healthy.
TEXTS = {
    "prose": (replies.WORDS, ()),
    "reasoning": (replies.WORDS, (("field", "reasoning"),)),
    "a word": (("safe",), (("finish", "stop"),)),
    "digits": (tuple("3.14159265358979"), ()),
    "chinese": (tuple("从前有一个小女孩她住在山下的村子"), ()),
    "repeated": (("!",) * 16, ()),
    "repeated reasoning": (("!",) * 16, (("field", "reasoning"),)),
    "empty": (("",) * 16, ()),
    "cut short": (("Once", *("",) * 15), ()),
}


@cache
def _engine_reply(name, adapters, writes, method, path, model, limit):
    served = [form for each in (name, *adapters) for form in (each, f"publishers/{NAMESPACE}/models/{each}")]
    asked = {
        "model": model,
        "stream": True,
        "max_tokens": limit,
        "stream_options": {"include_usage": limit > 1},
    }
    reply = Engine(served, PICKED, *TEXTS[writes]).answer(Request(method, path, {}, asked, 0, 0), path)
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
        if fate.pod:
            fate.pod.answers[fate.status // 100 or 2] += 1
        if fate.status:
            reply.status, body = fate.status, fate.body.encode()
        elif model.kind == "external":
            assert request.method == "GET", "a billed request was sent unasked"
            reply.status, body = 401, b'{"error": {"message": "Missing bearer authentication in header"}}'
        else:
            asked = orjson.loads(request.body or "{}")
            how = (request.method, path, asked.get("model"), asked.get("max_tokens", 1))
            reply.status, body = _engine_reply(model.name, model.adapters, fate.junk or model.writes, *how)
        reply.body += body
        reply.arrivals.append((len(body), fate.seconds))

    def _metrics(self, pod):
        """The page of several API processes is merged from their files, and may fail or lack one."""
        plane, now, chance = self._world.plane, self._world.clock.now, self._world.chance
        plane.count_users(pod, now, chance)
        glitch = (
            pod.model.metrics == "glitching" and chance.random() < 0.1 and chance.choice(["fails", "lacks"])
        )
        if glitch == "fails":
            return Fate(0.01, 500, "Internal Server Error")
        counts = (pod.answers[2], pod.answers[5] * (not glitch), pod.answers[4])
        counters = replies.request_counters(*counts) * (pod.model.metrics != "missing")
        return Fate(0.01, 200, _METRICS.format(*plane.metrics(pod, now)) + counters)

    def _fate(self, request, to, path):
        world, address, generates = self._world, to.origin.host, request.method == "POST"
        plane, cluster, when = world.plane, world.cluster, (world.clock.now, world.chance)
        if request.direct and to.origin.scheme == "https":
            return None, path, Fate(0, refused=True)
        if pod := cluster.pods.get(address):
            fate = plane.at_pod(pod, *when, generates=generates)
            return pod.model, path, self._metrics(pod) if path == "/metrics" and not fate.refused else fate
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
