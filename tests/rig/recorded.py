"""Error replies as real programs wrote them: the status, the body and the headers that matter."""

_ENVOY = {"server": "istio-envoy"}
_PASSED_ON = _ENVOY | {"x-envoy-upstream-service-time": "1"}

# Open Data Hub's payload processor, rhoai-3.4, behind Envoy 1.40.
NO_SECRET = (500, "inference error: Internal - provider 'openai' credentials not found", _ENVOY)
CHAT_ONLY = (400, "inference error: BadRequest - only /chat/completions input type is supported", _ENVOY)
OTHER_NAME = (
    404,
    "inference error: NotFound - model in request body 'x' doesn't match ExternalModel",
    _ENVOY,
)
PROCESSOR_DEAD = (500, "", _ENVOY)
ANTHROPIC_BAD_KEY = (
    401,
    {"error": {"code": "authentication_error", "message": "invalid x-api-key", "param": None}},
    _PASSED_ON,
)
# Envoy 1.40 itself.
RBAC_DENIED = (403, "RBAC: access denied", _ENVOY)
UNREACHED = (
    503,
    "upstream connect error or disconnect/reset before headers. reset reason: remote connection failure",
    _ENVOY,
)

# These are from the source, and were not run. Models as a Service's policy, while maas-api is away:
KEY_NOT_VALIDATED = (403, "Access denied", _ENVOY | {"x-ext-auth-reason": "unauthorized"})
OPENVINO_NO_SUCH_PATH = (400, {"error": "Invalid request URL"})


def tensorflow_status(*states: str) -> tuple[int, dict]:
    versions = [{"version": str(number), "state": state} for number, state in enumerate(states, 1)]
    return 200, {"model_version_status": versions}
