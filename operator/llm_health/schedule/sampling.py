"""Sends a gate's run of requests: through each open address in turn, and straight to each pod in turn."""

import asyncio
import time

from llm_health.model.findings import Reason
from llm_health.model.probing import Attempt, Endpoint, EndpointClass, ReplicaState
from llm_health.probes.client import ModelClient
from llm_health.schedule.choices import usable_endpoints
from llm_health.state.case import Case
from llm_health.state.samples import Samples

# A slow model's requests overlap, but never so many that they would be the load.
_MOST_AT_ONCE = 8


def open_addresses(case: Case) -> list[Endpoint]:
    usable = usable_endpoints(case.plan, case.record) if case.plan else ()
    main = (
        each for each in usable if each.endpoint_class not in (EndpointClass.LISTING, EndpointClass.ADAPTER)
    )
    return [each for each in main if each not in case.record.free.closed]


async def send_run(client: ModelClient, case: Case, samples: Samples, gap: float, pause: float) -> None:
    """It ends when enough have passed, or as soon as one fails or every address is throttled."""
    record, room = case.record, asyncio.Semaphore(_MOST_AT_ONCE)
    reached = {name for name, checks in record.replicas.items() if checks.latest.state is ReplicaState.OK}
    pods = [Endpoint.to_pod(pod) for pod in record.pods if pod.name in reached]
    attempts: list[Attempt] = []
    passed = 0

    async def sample(endpoint: Endpoint, turn: int) -> None:
        nonlocal passed
        # A new connection may meet another replica of the gateway, and of the model.
        asked = (endpoint, *pods[turn % max(len(pods), 1) :][:1])
        results = await asyncio.gather(*(client.ask(each, fresh=True) for each in asked))
        routed = record.interpret(results[0])
        record.free.note_access(endpoint, routed)
        if routed.passed:
            samples.served.add(endpoint)
        elif routed.reason is Reason.PROBE_THROTTLED:
            samples.throttled[endpoint] = time.time() + max(routed.retry_after, pause)
        attempts.extend((routed, *results[1:]))
        passed += routed.passed
        room.release()

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(samples.needed - samples.in_a_row):
                await room.acquire()
                addresses = [a for a in open_addresses(case) if samples.throttled.get(a, 0) <= time.time()]
                if not addresses or any(each.failed for each in attempts):
                    break
                group.create_task(sample(addresses[samples.turn % len(addresses)], samples.turn))
                samples.turn += 1
                await asyncio.sleep(gap)
    finally:
        samples.end_run(attempts, passed, time.time())
