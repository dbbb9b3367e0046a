"""`check --wait`: looks again and again, until all serve or more waiting is pointless."""

import asyncio
import time
from contextlib import suppress

from llm_health.app.look import Look, Progress
from llm_health.cluster.api import ApiError
from llm_health.detectors.outlook import Outlook, outlook
from llm_health.text import some, span

_LOOKS_PER_INTERVAL = 6


async def wait_until_served(look: Look, limit: float, show: Progress) -> bool:
    """False if the time ran out. It counts from the start of the look that was taken already."""
    context = look.assessor.context
    while True:
        outlooks = {case: outlook(case, context) for case in (*look.cases, *look.probed)}
        pending = [case for case, found in outlooks.items() if found is Outlook.PENDING]
        if not pending or Outlook.HOPELESS in outlooks.values():
            return True
        left = look.began + limit - time.monotonic()
        if left <= 0:
            return False
        states = (f"{case.target.subject.name} ({case.verdict.serving})" for case in pending)
        show(f"Waiting up to {span(left)} more for {some(states)}")
        # An API server that is away for a moment must not fail a pipeline.
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(left):
                await asyncio.sleep(context.settings.probe.interval / _LOOKS_PER_INTERVAL)
                await look.take()
