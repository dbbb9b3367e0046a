"""Error replies that show which layer wrote them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from llm_health.model.findings import Layer


class Signature(NamedTuple):
    layer: Layer
    # Searched for in this header or, with none, in the lower-case start of the body.
    pattern: str
    header: str = ""
    status: int | None = None
    # The layer works, and may only have more requests than it can take.
    shed: bool = False


_SIGNATURES = (
    # The picker's 429 is no rate limit of ours: it has no endpoint, or its queue is full.
    Signature(Layer.ENDPOINT_PICKER, r"^inference (error|gateway):", shed=True),
    Signature(Layer.ENDPOINT_PICKER, r".", "x-llm-d-request-dropped-reason", shed=True),
    # Kuadrant's filter cannot reach Authorino or Limitador. Others' 500s lack the full stop.
    Signature(Layer.AUTH, r"^internal server error\.\s*$", status=500),
    Signature(Layer.AUTH, r"^service not found", "x-ext-auth-reason", status=404),
    Signature(Layer.AUTH, r"model_unhealthy|internal_error", "x-ext-auth-reason", status=403),
    Signature(Layer.GATEWAY, r"^no matching route found", status=404),
    Signature(Layer.ENGINE, r"the engine is currently busy|the request queue is full", shed=True),
    # Knative's, before an engine that has all the requests that it may take.
    Signature(Layer.ENGINE, r"^pending request queue full", status=503, shed=True),
)


def signature(status: int, headers: Mapping[str, str], body: str) -> Signature | None:
    for each in _SIGNATURES:
        text = headers.get(each.header, "").lower() if each.header else body
        if each.status in (None, status) and re.search(each.pattern, text):
            return each
    return None
