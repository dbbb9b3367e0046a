"""Asks one engine whether it sleeps, or for a token, and reads its metrics if that says too little."""

import asyncio
import re

from llm_health.kinds.fields import dig
from llm_health.model.findings import Reason
from llm_health.model.probing import Attempt, Endpoint, Load, Outcome, ReplicaState, Sleep
from llm_health.probes.client import ModelClient
from llm_health.probes.load import SAMPLE, Reading, asleep, compare, read_ranks
from llm_health.probes.output import parse_json
from llm_health.probes.transport import End, Request

_METRICS_TIMEOUT = 2
# So many successes in a row would be luck for a hop that fails half its requests.
FIRM = 6


async def ask_sleep(client: ModelClient, endpoint: Endpoint, can_sleep: bool) -> Sleep:
    """`can_sleep` says that it has shown so before.

    vLLM has /is_sleeping only where it has /sleep, so a 404 settles the matter for good.
    """
    reply = await client.look_up(endpoint, "/is_sleeping")
    document = parse_json(reply.body)
    if isinstance(said := dig(document, "is_sleeping"), bool):
        return Sleep.ASLEEP if said else Sleep.AWAKE
    # A gateway's own refusal is no JSON, and says nothing of the engine.
    status = reply.status if document is not None or not endpoint.by_gateway else 0
    if status == 404 and not can_sleep:
        return Sleep.NEVER
    gauges = await _read(client, endpoint) if endpoint.direct and reply.connected else {}
    if asleep(gauges):
        return Sleep.ASLEEP
    if can_sleep:
        return Sleep.AWAKE
    # The question goes to the engine's core, so one that hangs gives no answer.
    if (reply.connected and reply.end is End.TIMEOUT) or any("asleep" in rank for rank in gauges.values()):
        return Sleep.UNSURE
    return Sleep.NEVER if status in (200, 400, 405) else Sleep.UNREACHED


async def ask_firmly(client: ModelClient, endpoint: Endpoint, successes: int) -> Attempt:
    """One error condemns no hop. One that is quick is asked until it fails twice, or has `successes`."""
    attempts: list[Attempt] = []
    while len(attempts) < FIRM and sum(a.first_token or 0 for a in attempts) < client.timeout / 10:
        attempts.append(last := await client.ask(endpoint, fresh=True))
        if last.timed_out or last.shed or (last.failed and any(each.failed for each in attempts[:-1])):
            return last
        if not (last.conclusive or last.reason is Reason.PROBE_THROTTLED):
            return last
        if len(attempts) >= successes and all(each.passed for each in attempts):
            break
    if odd := next((each for each in attempts if each.failed), None):
        return odd._replace(outcome=Outcome.INCONCLUSIVE, reason=None, detail=f"once {odd.detail}")
    return next((each for each in attempts if each.passed), last)


async def ask_engine(
    client: ModelClient, endpoint: Endpoint, slow: float, *, successes: int, shedding: bool, limit: int
) -> tuple[Attempt, Load | None]:
    """`shedding` says that the route turns requests away, and `limit` that a proxy may hold them back.

    With no `successes` to wait for, it is asked once.
    """
    once = not successes
    asking = asyncio.create_task(
        client.ask(endpoint, fresh=True) if once else ask_firmly(client, endpoint, successes)
    )
    before, attempt = await asyncio.gather(_read_if_waiting(client, endpoint, asking, slow), asking)
    late = attempt.timed_out or (attempt.first_token or 0) > slow
    has_key = attempt.status == 401
    if not (late or has_key or shedding or limit or attempt.shed):
        return attempt, None
    if not late and (before := await _read(client, endpoint)) and not asleep(before):
        # To call it hung by its metrics alone, we must outwait its slowest step.
        await asyncio.sleep(client.timeout / (2 if has_key else 10))
    after = await _read(client, endpoint) if before else {}
    load = asleep(after) or compare(before, after, attempt.shed, limit)
    if has_key and after and not load:
        load = Load(ReplicaState.UNKNOWN, f"{attempt.detail}, and its metrics show no stuck request")
    return attempt, None if load and load.state is ReplicaState.FAILING and attempt.passed else load


async def _read_if_waiting(
    client: ModelClient, endpoint: Endpoint, asking: asyncio.Task[Attempt], slow: float
) -> Reading:
    """The page is large, and says nothing of an engine that answers at once."""
    await asyncio.wait([asking], timeout=min(slow, client.timeout) / 10)
    return {} if asking.done() else await _read(client, endpoint)


async def _read(client: ModelClient, endpoint: Endpoint) -> Reading:
    return read_ranks(await metrics_page(client, endpoint, SAMPLE))


async def metrics_page(client: ModelClient, endpoint: Endpoint, keep: re.Pattern[bytes]) -> bytes:
    """Empty unless it came whole, since a part may lack the very series that matters."""
    dial, timeout = await client.dial(endpoint), min(_METRICS_TIMEOUT, client.timeout)
    for scheme in () if dial.refusal else dict.fromkeys((client.hints.scheme, "http", "https")):
        url = f"{scheme}{(dial.url or endpoint.url).removeprefix('http')}/metrics"
        reply = await client.tools.transport.send(
            Request(url, dial.host, timeout, direct=True, fresh=True, keep=keep)
        )
        # A server may answer the wrong scheme with 400.
        if reply.status not in (0, 400) or reply.end is End.TIMEOUT:
            return bytes(reply.body) if reply.status == 200 and reply.end is End.COMPLETE else b""
    return b""
