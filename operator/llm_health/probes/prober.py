"""One target's probes: a round through its endpoints, and the direct probes that tell the layers apart."""

import asyncio
import random
import re
import time
from collections.abc import Mapping, Sequence

from llm_health.model.findings import Layer, Reason
from llm_health.model.objects import Pod
from llm_health.model.probing import (
    Attempt,
    Diagnosis,
    Endpoint,
    EndpointClass,
    EngineCheck,
    Outcome,
    Plan,
    Round,
)
from llm_health.model.target import Target, Task
from llm_health.probes.addresses import Addresses
from llm_health.probes.client import ModelClient, Tools
from llm_health.probes.rota import Rota
from llm_health.probes.transport import End, Request

MAX_PODS_ASKED = 8
_METRICS_TIMEOUT = 2
_SAMPLE = re.compile(
    rb"^vllm:(generation_tokens_total|num_requests_waiting)(?:\{.*\})? (\d{1,18}(?:\.\d+)?(?:e\+?\d\d?)?)\b",
    re.M,
)
_NO_ADDRESS = (
    "has no address that llm-health can see. Let it read HTTPRoutes and Gateways,"
    " and add the Gateway's namespace to platformNamespaces"
)


class Prober:
    __slots__ = ("_addresses", "_caller", "_rota", "_tools")

    def __init__(self, tools: Tools, target: Target, plan: Plan, billed: bool = False) -> None:
        self._tools, self._caller, self._rota = tools, ModelClient(tools, target, plan, billed), Rota()
        self._addresses = Addresses()

    async def round(self, target: Target, plan: Plan, retry: bool = False, brief: bool = False) -> Round:
        """A retry takes new connections, so that one bad connection is not mistaken for a bad route.

        A brief round asks one endpoint first, and the others only if that does not fail.
        """
        caller, began = self._caller, time.time()
        caller.follow(target, plan)
        endpoints = self._rota.choose(self._addresses.usable(plan.endpoints))
        if not endpoints:
            return Round(began, (_no_endpoint(plan),))
        if not retry:
            await caller.learn_model(
                next((endpoint for endpoint in endpoints if not endpoint.headers), endpoints[0])
            )
        attempts = []
        if brief:
            endpoints.remove(first := self._rota.likeliest_to_work(endpoints))
            attempts.append(await self._ask(first, retry))
        if not any(attempt.failed for attempt in attempts):
            attempts += await self._ask_beside_trial(endpoints, retry)
        self._rota.note(attempts)
        round_ = Round(began, tuple(self._addresses.note(attempts)))
        if any(a.generated for a in attempts) or not any(attempt.shut_out for attempt in attempts):
            return round_
        # TLS and auth come before routing, so they must not hide a route that is known to be gone.
        if plan.no_route and target.ready is False:
            return Round(began, (_no_endpoint(plan),))
        settled = any(attempt.failed for attempt in attempts) and not round_.may_serve_elsewhere
        if settled or not plan.service_host or plan.endpoints[0].direct:
            return round_
        endpoint = Endpoint.to_workload(plan.service_host)
        if not retry:
            await caller.learn_model(endpoint)
        return round_._replace(engines=(EngineCheck("", await caller.ask(endpoint, retry)),))

    async def _ask_beside_trial(self, endpoints: Sequence[Endpoint], fresh: bool) -> list[Attempt]:
        if not (trial := self._addresses.next_trial()):
            return await self._ask_each(endpoints, fresh)
        attempts, is_open = await asyncio.gather(
            self._ask_each(endpoints, fresh), self._caller.is_open(trial)
        )
        if is_open:
            self._addresses.note_open(trial.origin)
        return attempts

    async def _ask_each(self, endpoints: Sequence[Endpoint], fresh: bool) -> list[Attempt]:
        if len(endpoints) == 1:
            attempts = [await self._ask(endpoints[0], fresh)]
        else:
            attempts = await asyncio.gather(*(self._ask(endpoint, fresh) for endpoint in endpoints))
        plan = self._caller.plan
        for endpoint in _other_adapters(plan, endpoints) if plan.every_adapter else ():
            if all(attempt.passed for attempt in attempts if attempt.is_by(EndpointClass.ADAPTER)):
                attempts.append(await self._ask(endpoint, fresh))
        return attempts

    async def _ask(self, endpoint: Endpoint, fresh: bool) -> Attempt:
        attempt = await self._caller.ask(endpoint, fresh)
        # A policy may close one address to us, such as the publisher path, and leave another open.
        closed = attempt.shut_out or attempt.reason is Reason.PROBE_BLOCKED
        if closed and (other := self._rota.instead_of(attempt)):
            return await self._caller.ask(other, fresh)
        return attempt

    async def diagnose(self, attempt: Attempt, pods: Sequence[Pod], brief: bool = False) -> Diagnosis:
        """`attempt` is the one that failed or was slow. A brief diagnosis sends nothing through the route."""
        plan, endpoint = self._caller.plan, attempt.endpoint
        if not plan.service_host or not endpoint:
            return Diagnosis()
        engines = [pod for pod in pods if pod.role == "engine" and pod.ready and pod.address]
        asked = sorted(random.sample(engines, min(len(engines), MAX_PODS_ASKED)))
        hosts = {pod.name: pod.address for pod in asked} or {"": plan.service_host}
        if brief or endpoint.direct or (endpoint.published and not self._tools.settings.list_by_header):
            return Diagnosis(await self._check_each(hosts, endpoint))
        checks, listing = await asyncio.gather(
            self._check_each(hosts, endpoint),
            self._caller.ask(endpoint._replace(task=Task.MODELS), fresh=True),
        )
        return Diagnosis(checks, listing)

    async def _check_each(self, hosts: Mapping[str, str], like: Endpoint) -> tuple[EngineCheck, ...]:
        task = like.task if like.task is not Task.MODELS else None
        endpoints = (
            Endpoint.to_workload(host)._replace(model=like.model, task=task) for host in hosts.values()
        )
        return tuple(await asyncio.gather(*map(self._check, hosts, endpoints)))

    async def _check(self, pod: str, endpoint: Endpoint) -> EngineCheck:
        asking = asyncio.create_task(self._caller.ask(endpoint, fresh=True))
        before, attempt = await asyncio.gather(self._load_if_waiting(endpoint, asking), asking)
        late = attempt.timed_out or (attempt.first_token or 0) > self._tools.settings.slow
        after = await self._load(endpoint) if late and before else None
        if before and after and after[0] > before[0]:
            return EngineCheck(pod, attempt, int(after[1] or before[1]))
        return EngineCheck(pod, attempt)

    async def _load_if_waiting(
        self, endpoint: Endpoint, asking: asyncio.Task[Attempt]
    ) -> tuple[float, float] | None:
        """The page of metrics is large, and says nothing of an engine that answers at once."""
        await asyncio.wait([asking], timeout=min(self._tools.settings.slow, self._caller.timeout) / 10)
        return None if asking.done() else await self._load(endpoint)

    async def _load(self, endpoint: Endpoint) -> tuple[float, float] | None:
        """The tokens that the engine has generated so far, and the requests that wait for it."""
        for scheme in ("http", "https"):
            url = f"{scheme}{endpoint.url.removeprefix('http')}/metrics"
            timeout = min(_METRICS_TIMEOUT, self._caller.timeout)
            reply = await self._tools.transport.send(
                Request(url, endpoint.dial, timeout, direct=True, fresh=True)
            )
            if reply.status == 200:
                totals = {b"generation_tokens_total": 0.0, b"num_requests_waiting": 0.0}
                for series, value in _SAMPLE.findall(reply.body):
                    totals[series] += float(value)
                return totals[b"generation_tokens_total"], totals[b"num_requests_waiting"]
            if reply.end is End.TIMEOUT:
                break
        return None


def _other_adapters(plan: Plan, chosen: Sequence[Endpoint]) -> list[Endpoint]:
    """Those at the address of the one whose turn it is."""
    urls = [endpoint.url for endpoint in chosen if endpoint.endpoint_class is EndpointClass.ADAPTER][:1]
    return [
        w
        for w in plan.endpoints
        if w.endpoint_class is EndpointClass.ADAPTER and w.url in urls and w not in chosen
    ]


def _no_endpoint(plan: Plan) -> Attempt:
    if plan.no_route:
        return Attempt(
            Outcome.FAILED, Reason.ROUTE_MISSING, "cannot be reached by any client", layer=Layer.GATEWAY
        )
    return Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_BLOCKED, _NO_ADDRESS)
