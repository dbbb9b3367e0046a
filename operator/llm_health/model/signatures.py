"""Error replies that show who wrote them, and what they mean."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from llm_health.model.findings import Layer


class Sign(Enum):
    # It works, and has more requests than it can take. A picker may also have no pod to choose.
    PICKER_FULL = auto()
    ENGINE_FULL = auto()
    # The endpoint picker and the payload processor word their errors alike.
    PICKER_OR_PROCESSOR = auto()
    PROCESSOR_FAILS = auto()
    NO_PROVIDER_KEY = auto()
    # A provider got a request that the payload processor had not prepared.
    NOT_PROCESSED = auto()
    # The request's form is refused, which says nothing of the model.
    WANTS_CHAT = auto()
    BAD_FORM = auto()
    AUTH_FAILS = auto()
    AUTH_REFUSES = auto()
    MESH_DENIES = auto()
    NO_ROUTE = auto()
    NO_BACKEND = auto()
    BACKEND_UNREACHED = auto()
    UNKNOWN_MODEL = auto()
    OUT_OF_CREDIT = auto()
    BAD_PROVIDER_KEY = auto()
    # The model spent all the tokens that we allowed, and so it works.
    OUT_OF_TOKENS = auto()


# A reply with one of these signs is a failure of that layer, whatever its status.
FAILURES: Mapping[Sign | None, Layer | None] = {
    Sign.PICKER_FULL: Layer.ENDPOINT_PICKER,
    Sign.ENGINE_FULL: Layer.ENGINE,
    Sign.PICKER_OR_PROCESSOR: None,
    Sign.PROCESSOR_FAILS: Layer.GATEWAY,
    Sign.NO_PROVIDER_KEY: Layer.GATEWAY,
    Sign.WANTS_CHAT: Layer.GATEWAY,
    Sign.BAD_FORM: None,
    Sign.AUTH_FAILS: Layer.AUTH,
    Sign.NO_ROUTE: Layer.GATEWAY,
}


class Signature(NamedTuple):
    sign: Sign
    # Searched for in `header` or, with none, in the start of the body. Both are in lower case.
    pattern: str
    # Any, if empty.
    statuses: tuple[int, ...] = ()
    header: str = ""
    # Whether it holds only for external models, or only for the others.
    external: bool | None = None


_EXT_PROC, _AUTH_REASON = r"^inference (error|gateway): ", "x-ext-auth-reason"
# Providers and engines answer in JSON, and gateways do not.
_JSON = r"(?s)^\s*[{\[].*"
# The first row that matches counts.
SIGNATURES = (
    # ai-gateway-payload-processing, pkg/plugins: model-provider-resolver, apikey-injection and nemo.
    Signature(Sign.WANTS_CHAT, _EXT_PROC + r".*(only /chat/completions|unsupported api endpoint)"),
    Signature(Sign.BAD_FORM, _EXT_PROC + r".*(doesn't match externalmodel|blocked by nemo)"),
    Signature(Sign.NO_PROVIDER_KEY, _EXT_PROC + r".*(credentials|api key was) not found"),
    Signature(Sign.PROCESSOR_FAILS, _EXT_PROC + r".*provider"),
    # llm-d-router, pkg/common/error. The picker's 429 is no rate limit of ours.
    Signature(Sign.BAD_FORM, _EXT_PROC + "badrequest"),
    Signature(
        Sign.PICKER_FULL,
        _EXT_PROC + r".*(resourceexhausted|endpoint|pods|admitted|in queue|flow control)",
        external=False,
    ),
    Signature(Sign.PICKER_FULL, r".", header="x-llm-d-request-dropped-reason", external=False),
    Signature(Sign.PICKER_OR_PROCESSOR, _EXT_PROC),
    # Kuadrant's wasm-shim cannot reach Authorino or Limitador. Others' 500s lack the full stop.
    Signature(Sign.AUTH_FAILS, r"^internal server error\.\s*$", (500,)),
    # Authorino, pkg/service/auth.go.
    Signature(Sign.AUTH_FAILS, r"^service not found", (404,), _AUTH_REASON),
    # Models as a Service, maas-api's subscription selector.
    Signature(Sign.AUTH_FAILS, r"model_unhealthy|internal_error", (403,), _AUTH_REASON),
    # Envoy's RBAC filter. Istio has it deny all while it cannot load a WasmPlugin, such as Kuadrant's.
    Signature(Sign.MESH_DENIES, r"^rbac: access denied", (403,)),
    # Envoy's router filter.
    Signature(Sign.NO_BACKEND, r"^no healthy upstream"),
    Signature(Sign.BACKEND_UNREACHED, r"^upstream (connect error|request timeout)"),
    # Envoy AI Gateway's default route.
    Signature(Sign.NO_ROUTE, r"^no matching route found", (404,)),
    # vLLM and SGLang. A provider may run them too, and its full queue is the provider's fault.
    Signature(Sign.ENGINE_FULL, r"the engine is currently busy|the request queue is full", external=False),
    # Knative Serving, pkg/queue/breaker.go.
    Signature(Sign.ENGINE_FULL, r"^pending request queue full", (503,), external=False),
    # Any other refusal of Authorino's, whatever its body says.
    Signature(Sign.AUTH_REFUSES, r".", (401, 403), _AUTH_REASON),
    # OpenAI and Anthropic: no key came, or a key of Models as a Service did.
    Signature(
        Sign.NOT_PROCESSED,
        _JSON + r"(didn't provide an api key|missing bearer|x-api-key header is required|sk-oai-)",
        (401,),
        external=True,
    ),
    # OpenAI and Anthropic.
    Signature(
        Sign.OUT_OF_CREDIT,
        _JSON + r"(insufficient_quota|credit balance|usage limits?\b.{0,80}regain|spend(ing)? (cap|limit)"
        r"|billing_not_active|billing_hard_limit_reached)",
        external=True,
    ),
    # OpenAI's reasoning models.
    Signature(Sign.OUT_OF_TOKENS, _JSON + "could not finish the message", (400,), external=True),
    # Gemini.
    Signature(Sign.BAD_PROVIDER_KEY, _JSON + "api key not valid", external=True),
    # vLLM, KServe's own server, OpenAI, Anthropic, Azure and Bedrock.
    Signature(
        Sign.UNKNOWN_MODEL,
        r"(?s)^(?!.*chat template)\s*[{\[].*(model_not_found|unknown model|no such model|deploymentnotfound"
        r"|(model|adapter)\b.{0,300}(not exist|not found|not served)|not_found_error.{0,30}model:"
        r"|model identifier is invalid)",
        (400, 403, 404),
    ),
)


def sign_of(status: int, headers: Mapping[str, str], body: str, external: bool = False) -> Sign | None:
    for each in SIGNATURES:
        text = headers.get(each.header, "").lower() if each.header else body
        applies = status in (each.statuses or (status,)) and each.external in (None, external)
        if applies and re.search(each.pattern, text):
            return each.sign
    return None
