"""Sends one round of requests through a target's route."""

import asyncio
import time
from collections.abc import Awaitable

from llm_health.model.findings import Reason
from llm_health.model.probing import UNROUTED, Attempt, Endpoint, EndpointClass, Outcome, ReplicaCheck, Round
from llm_health.probes.client import ModelClient
from llm_health.schedule import choices
from llm_health.schedule.choices import Engine
from llm_health.state.case import Case
from llm_health.state.probe_record import ProbeRecord
from llm_health.state.route_record import RouteRecord
from llm_health.text import some

_NO_ADDRESS = Attempt(
    Outcome.INCONCLUSIVE,
    Reason.PROBE_BLOCKED,
    "has no address that llm-health can see. Let it read HTTPRoutes and Gateways,"
    " and add the Gateway's namespace to platformNamespaces",
)


async def send_round(client: ModelClient, case: Case, route: RouteRecord, retry: bool, brief: bool) -> Round:
    """A retry takes new connections, so that one bad connection is not mistaken for a bad route, and
    no request that is cut off gets a second try.

    A brief round asks one endpoint first, and the others only if that does not fail.
    """
    plan, record, began = client.plan, case.record, time.time()
    usable = choices.usable_endpoints(plan, record)
    if not (chosen := choices.choose_endpoints(usable, route)):
        return Round(began, (UNROUTED if plan.no_route else _NO_ADDRESS,))

    questioned = choices.to_question(chosen, route) if client.questions else ()
    plain = client._replace(questions=()) if client.questions else client

    async def ask(endpoint: Endpoint) -> Attempt:
        asker = client if endpoint in questioned else plain
        route.unanswered.append(endpoint)
        try:
            attempt = record.interpret(await asker.ask(endpoint, retry))
        finally:
            route.unanswered.remove(endpoint)
        route.note_access(endpoint, attempt)
        if other := choices.instead_of(attempt, usable, route):
            return record.interpret(await asker.ask(other, retry))
        return attempt

    await client.learn_model(next((each for each in chosen if not each.headers), chosen[0]))
    attempts: list[Attempt] = []
    if brief:
        first = choices.ask_first(usable, route, client.tools.settings.failure_threshold)
        attempts += await asyncio.gather(*map(ask, first))
        chosen = [endpoint for endpoint in chosen if endpoint not in first]
    if not (attempts and all(attempt.failed for attempt in attempts)):
        trial = choices.trial(plan, record, route)
        results = await asyncio.gather(*map(ask, chosen), *([_try(client, record, trial)] if trial else ()))
        attempts += filter(None, results)
    for endpoint in choices.other_adapters(plan, chosen):
        if all(attempt.passed for attempt in attempts if attempt.is_by(EndpointClass.ADAPTER)):
            attempts.append(await ask(endpoint))
    round_ = Round(began, tuple(attempts))
    if not isinstance(engine := choices.behind_auth(round_, case, plan), Engine):
        return engine
    await client.learn_model(engine.endpoint)
    return round_._replace(engines=(engine.check(await client.ask(engine.endpoint, retry), began),))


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
    engines, lists = choices.hops_to_compare(client.plan, record)
    record.comparisons += 1
    asking = asyncio.gather(
        *(client.ask(each, fresh=True) for each in (*(e.endpoint for e in engines), *lists))
    )
    round_, attempts = await asyncio.gather(sending, asking)
    checks = tuple(engine.check(each, round_.at) for engine, each in zip(engines, attempts, strict=False))
    return round_._replace(pods=checks, listing=attempts[-1] if lists else None)


async def _try(client: ModelClient, record: ProbeRecord, closed: Endpoint) -> None:
    if await client.is_open(closed):
        record.note_open(closed.origin)
