"""Builds what probes need, for the operator and for one look alike."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from llm_health.cluster.api import Api
from llm_health.cluster.tokens import AccountTokens
from llm_health.probes.caller import Tools
from llm_health.probes.credentials import Credentials
from llm_health.probes.pulse import Pulse
from llm_health.probes.transport import Transport
from llm_health.settings import Probe


@asynccontextmanager
async def probe_tools(api: Api, settings: Probe) -> AsyncIterator[Tools]:
    pulse = Pulse()
    transport = Transport(settings, pulse)
    beating = asyncio.create_task(pulse.run())
    try:
        yield Tools(settings, transport, Credentials(settings, AccountTokens(api, settings)))
    finally:
        beating.cancel()
        await transport.close()
