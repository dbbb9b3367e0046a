"""Reads from an engine's metrics how many requests it has answered, and how many of them failed. Pure."""

import re

from llm_health.model.probing import Counters
from llm_health.probes.load import series_pattern

COUNTER = series_pattern(
    (b"http_requests_total", b"sglang:http_responses_total", b"vllm:request_success_total")
)
# Of these series alone. 64 data-parallel ranks write 40 kB.
_MOST_BYTES = 128 * 1024
# vLLM gives the class of a status, and SGLang the code.
_STATUS = re.compile(rb'[{,](?:status="([25])xx|status_code="([25])\d\d)"')


def read_counters(page: bytes) -> Counters | None:
    """None if it has no such series. A series appears with its first request."""
    if len(page) > _MOST_BYTES:
        return None
    answered = server_errors = generation_errors = 0.0
    for _, labels, written in COUNTER.findall(b"\n%s\n" % page):
        if b'method="POST"' in labels and (status := _STATUS.search(labels)):
            answered += float(written)
            server_errors += float(written) * (b"5" in status.groups())
        elif b'finished_reason="error"' in labels:
            generation_errors += float(written)
    return Counters(answered, server_errors, generation_errors) if answered else None
