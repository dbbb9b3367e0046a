"""Builds what probes need, for the operator and the CLI alike."""

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from llm_health.cluster.api import Api
from llm_health.cluster.tokens import AccountTokens
from llm_health.probes.client import Tools
from llm_health.probes.credentials import Credentials
from llm_health.probes.stalls import StallDetector
from llm_health.probes.transport import Transport
from llm_health.settings import Probe


@asynccontextmanager
async def probe_tools(api: Api, settings: Probe) -> AsyncIterator[Tools]:
    _allow_more_files()
    stalls = StallDetector()
    transport = Transport(settings, stalls)
    beating = asyncio.create_task(stalls.run())
    try:
        yield Tools(settings, transport, Credentials(settings, AccountTokens(api, settings)))
    finally:
        beating.cancel()
        await transport.close()


def _allow_more_files() -> None:
    """Each hung probe holds a socket, and the usual soft limit is 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536) if most > 0 else 10240, most))
