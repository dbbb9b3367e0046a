"""The model servers of an InferenceService, and the paths at which each is asked."""

import re
from typing import NamedTuple

from llm_health.model.dialects import SERVER_READY

_V1, _V2 = "/v1/models/{}", "/v2/models/{}/ready"


class Runtime(NamedTuple):
    # Searched for in the model format, the runtime's name and the image, in lower case.
    pattern: str
    # Else it is asked only whether it is ready, unless llm-health/task says that it generates.
    generates: bool = False
    # Where its OpenAI API may be, the likeliest first.
    prefixes: tuple[str, ...] = ("/v1", "/openai/v1", "/v3")
    # Its container's variable that moves that API.
    prefix_variable: str = ""
    # KServe tells it the model's name. Others may take that from the model's files.
    is_named: bool = False

    def readiness(self, protocol: str, name_is_certain: bool) -> tuple[str, ...]:
        by_name = (_V2, _V1) if protocol == "v2" else (_V1, _V2)
        return by_name if name_is_certain else (*by_name, SERVER_READY)


# The first row that matches counts.
RUNTIMES = (
    # vllm/entrypoints/openai; sglang/srt/entrypoints/http_server.py.
    Runtime("vllm|sglang", True, ("/v1", "/openai/v1")),
    # KServe, python/kserve/kserve/protocol/rest/openai/endpoints.py.
    Runtime("huggingface", True, ("/openai/v1", "/v1"), "KSERVE_OPENAI_ROUTE_PREFIX"),
    # OpenVINO Model Server, docs/model_server_rest_api_chat.md.
    Runtime("openvino|ovms", prefixes=("/v3", "/v1")),
    # MLServer takes the name from model-settings.json, and Triton from the model's folder.
    Runtime("mlserver|triton"),
    # KServe, config/runtimes: each gets --model_name.
    Runtime(r"^(sklearn|xgboost|lightgbm|pmml|paddle) ", is_named=True),
    Runtime(""),
)


def runtime_of(server: str) -> Runtime:
    return next(each for each in RUNTIMES if re.search(each.pattern, server.lower()))
