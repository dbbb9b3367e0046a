"""Sends one round of requests through a target's route."""

import asyncio
import time
from collections.abc import Awaitable, Sequence

from llm_health.model.findings import Reason
from llm_health.model.probing import (
    UNROUTED,
    Attempt,
    Endpoint,
    EndpointClass,
    Outcome,
    Plan,
    ReplicaCheck,
    Round,
)
from llm_health.model.target import Task
from llm_health.probes.client import ModelClient
from llm_health.schedule import policy
from llm_health.state.probe_record import ProbeRecord
from llm_health.state.route_record import RouteRecord, failures
from llm_health.text import some

_NO_ADDRESS = (
    "has no address that llm-health can see. Let it read HTTPRoutes and Gateways,"
    " and add the Gateway's namespace to platformNamespaces"
)


async def send_round(
    client: ModelClient, record: ProbeRecord, route: RouteRecord, retry: bool, brief: bool
) -> Round:
    """A retry takes new connections, so that one bad connection is not mistaken for a bad route.

    A brief round asks one endpoint first, and the others only if that does not fail.
    """
    plan, began = client.plan, time.time()
    usable = policy.usable_endpoints(plan, record)
    if not (chosen := policy.choose_endpoints(usable, route)):
        return Round(began, (_no_endpoint(plan),))

    async def ask(endpoint: Endpoint) -> Attempt:
        route.unanswered.append(endpoint)
        try:
            attempt = record.interpret(await client.ask(endpoint, retry))
        finally:
            route.unanswered.remove(endpoint)
        if other := policy.instead_of(attempt, usable, route):
            return record.interpret(await client.ask(other, retry))
        return attempt

    if not retry:
        await client.learn_model(next((each for each in chosen if not each.headers), chosen[0]))
    attempts: list[Attempt] = []
    if brief:
        first = policy.ask_first(usable, route, client.tools.settings.failure_threshold)
        attempts += await asyncio.gather(*map(ask, first))
        chosen = [endpoint for endpoint in chosen if endpoint not in first]
    if not (attempts and all(attempt.failed for attempt in attempts)):
        trial = policy.trial(plan, record, route)
        results = await asyncio.gather(*map(ask, chosen), *([_try(client, record, trial)] if trial else ()))
        attempts += filter(None, results)
    for endpoint in _other_adapters(plan, chosen) if plan.every_adapter else ():
        if all(attempt.passed for attempt in attempts if attempt.is_by(EndpointClass.ADAPTER)):
            attempts.append(await ask(endpoint))
    return await _behind_auth(client, record, Round(began, tuple(attempts)), retry)


async def round_beside_sleepers(client: ModelClient, record: ProbeRecord) -> Round:
    """The route and the Service may choose a pod that sleeps, so one that is awake is asked instead."""
    began, sleepers = time.time(), record.sleepers
    said = f"is not asked through its route, which may choose a pod that sleeps: {some(sleepers)}"
    awake = [pod for pod in record.pods if pod.ready and pod.name not in sleepers]
    pod = awake[record.free.rounds % len(awake)]
    await client.learn_model(endpoint := Endpoint.to_pod(pod))
    check = ReplicaCheck(pod.name, await client.ask(endpoint, fresh=True), at=began)
    return Round(began, (Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_BLOCKED, said),), (check,))


async def with_comparison(sending: Awaitable[Round], client: ModelClient, record: ProbeRecord) -> Round:
    """A fault that comes and goes can be placed only by asking the hops at the same moment as the route."""
    plan, pods = client.plan, policy.pods_to_compare(record, record.comparisons)
    record.comparisons += 1
    engines = [(pod.name, pod.role == "prefill", Endpoint.to_pod(pod)) for pod in pods]
    engines = engines or [("", False, plan.service)] if plan.service else engines
    failure = failures(record.free.last_failing)[0] if record.free.last_failing else None
    routed = failure and failure.endpoint and not failure.direct and plan.has_picker
    lists = [failure.endpoint._replace(task=Task.MODELS)] if routed and failure and failure.endpoint else []
    asking = asyncio.gather(*(client.ask(each) for each in (*(endpoint for *_, endpoint in engines), *lists)))
    round_, attempts = await asyncio.gather(sending, asking)
    checks = (
        ReplicaCheck(name, each, None, prefill)
        for (name, prefill, _), each in zip(engines, attempts, strict=False)
    )
    return round_._replace(pods=tuple(checks), listing=attempts[-1] if lists else None)


async def _try(client: ModelClient, record: ProbeRecord, closed: Endpoint) -> None:
    if await client.is_open(closed):
        record.note_open(closed.origin)


async def _behind_auth(client: ModelClient, record: ProbeRecord, round_: Round, retry: bool) -> Round:
    """Where we lack the route's token or CA, the engine is asked instead."""
    plan, attempts = client.plan, round_.attempts
    # What stands before its engine may take no connection, while its pod does.
    unreached = not plan.service and all(attempt.unanswered and not attempt.failed for attempt in attempts)
    if any(a.generated for a in attempts) or not (unreached or any(a.shut_out for a in attempts)):
        return round_
    # TLS and auth come before routing, so they must not hide a route that is known to be gone.
    if plan.no_route and client.target.ready is False and not any(a.passed for a in attempts if a.direct):
        return Round(round_.at, (_no_endpoint(plan),))
    settled = any(attempt.failed for attempt in attempts) and not round_.may_serve_elsewhere
    pods = ((pod.name, Endpoint.to_pod(pod)) for pod in record.pods if pod.ready)
    name, endpoint = ("", plan.service) if plan.service else next(pods, ("", None))
    if settled or not endpoint or (plan.endpoints[0].direct and not unreached):
        return round_
    # To ask again would double the time that a hang takes to find.
    if asked := next((attempt for attempt in attempts if attempt.direct and not unreached), None):
        routed = tuple(attempt for attempt in attempts if attempt is not asked)
        return round_ if asked.passed else Round(round_.at, routed, (ReplicaCheck("", asked, at=round_.at),))
    if not retry:
        await client.learn_model(endpoint)
    return round_._replace(engines=(ReplicaCheck(name, await client.ask(endpoint, retry), at=round_.at),))


def _other_adapters(plan: Plan, chosen: Sequence[Endpoint]) -> list[Endpoint]:
    """Those at the address of the one whose turn it is."""
    adapters = [each for each in plan.endpoints if each.endpoint_class is EndpointClass.ADAPTER]
    urls = [each.url for each in chosen if each.endpoint_class is EndpointClass.ADAPTER][:1]
    return [each for each in adapters if each.url in urls and each not in chosen]


def _no_endpoint(plan: Plan) -> Attempt:
    if plan.no_route:
        return UNROUTED
    return Attempt(Outcome.INCONCLUSIVE, Reason.PROBE_BLOCKED, _NO_ADDRESS)
