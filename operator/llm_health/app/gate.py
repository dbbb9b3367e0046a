"""`check --wait`: looks again and again, until all serve or more waiting is pointless."""

import asyncio
import logging
import time

from llm_health.app.live_scan import LiveScan
from llm_health.app.scan import Progress
from llm_health.cluster.api import ApiError
from llm_health.detectors.waiting import WaitResult, wait_result
from llm_health.text import some, span

_LOOKS_PER_INTERVAL = 6

log = logging.getLogger(__name__)


async def wait_until_served(scan: LiveScan, limit: float, show: Progress) -> bool:
    """False if the time ran out. It counts from the start of the look that was taken already."""
    context, failure, confirmed = scan.evaluator.context, None, False
    while True:
        results = {case: wait_result(case, context) for case in (*scan.cases, *scan.probed)}
        pending = [case for case, found in results.items() if found is WaitResult.PENDING]
        if WaitResult.HOPELESS in results.values() or (not pending and confirmed):
            return True
        left = scan.began + limit - time.monotonic()
        # What we saw before the API server went away is no verdict on the model.
        if left <= 0 and failure:
            raise failure
        if left <= 0:
            return not pending
        states = (f"{case.target.subject.name} ({case.verdict.serving})" for case in pending)
        show(f"Waiting up to {span(left)} more for {some(states)}")
        pause = context.settings.probe.interval / _LOOKS_PER_INTERVAL
        try:
            async with asyncio.timeout(left):
                await asyncio.sleep(
                    max(pause, failure.retry_after if failure else 0) if pending or failure else 0
                )
                # Lists are not taken at one moment, so a rollout may have begun between two of them.
                await (scan.take() if pending else scan.read())
                failure, confirmed = None, not pending
        # An API server that is away for a moment must not fail a pipeline.
        except ApiError as error:
            if not failure:
                log.warning("llm-health: %s. Still trying.", error)
            failure = error
        except TimeoutError:
            pass
