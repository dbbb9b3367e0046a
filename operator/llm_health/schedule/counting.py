"""Reads the counters of a target's engines."""

import asyncio
import time

from llm_health.probes.client import ModelClient
from llm_health.probes.counters import COUNTER, read_counters
from llm_health.probes.replicas import metrics_page
from llm_health.schedule import choices
from llm_health.state.case import Case


async def read_engines_counters(client: ModelClient, case: Case) -> None:
    engines = choices.engines_to_count(case, client.plan)
    pages = await asyncio.gather(*(metrics_page(client, each, COUNTER) for each in engines.values()))
    readings = {
        source: found for source, page in zip(engines, pages, strict=True) if (found := read_counters(page))
    }
    if case.record.traffic.add(readings, time.time(), client.tools.settings.interval):
        # An engine may restart so quickly that its workload never shows it.
        case.record.pods_as_of = None
