"""What an InferenceService's runtime serves. The refusals are those of KServe's Python server, 0.21."""

import re
from typing import NamedTuple

from aiohttp import web

from tests.rig.engine import Engine
from tests.rig.rules import Request

_READINESS = re.compile(r"/v1/models/([^/]+)|/v2/models/([^/]+)/ready")


class Predictor(NamedTuple):
    model: str
    # Where its OpenAI API is, if it has one.
    prefix: str | None = None
    # vLLM's own server has none of KServe's protocols.
    is_kserves: bool = True
    ready: bool = True

    @classmethod
    def of(cls, service: dict) -> "Predictor":
        name, model_format = service["metadata"]["name"], service["spec"]["predictor"]["model"]["modelFormat"]
        known = {"vLLM": cls(name, "", is_kserves=False), "huggingface": cls(name, "/openai")}
        return known.get(model_format["name"], cls(name))

    def answer(self, request: Request, path: str) -> web.Response:
        if self.prefix is not None and path.startswith(f"{self.prefix}/v1/"):
            return Engine([self.model]).answer(request, path.removeprefix(self.prefix))
        fixed = {"/v1/models": {"models": [self.model]}, "/v2/health/ready": {"ready": True}}
        asked = _READINESS.fullmatch(path)
        if request.method != "GET" or not self.is_kserves or not (asked or path in fixed):
            return web.json_response({"detail": "Not Found"}, status=404)
        if not asked:
            return web.json_response(fixed[path])
        name = asked[1] or asked[2]
        if name != self.model:
            return web.json_response({"error": f"Model with name {name} does not exist."}, status=404)
        if not self.ready:
            return web.json_response({"error": f"Model with name {name} is not ready."}, status=503)
        return web.json_response({"name": name, "ready": True})
