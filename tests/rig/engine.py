"""What one vLLM serves. It refuses any other model, task or path in the words of the real one."""

from collections.abc import Sequence
from typing import NamedTuple

from aiohttp import web

from tests.rig import replies
from tests.rig.objects.routing import PICKED, model_names
from tests.rig.rules import Request


class Engine(NamedTuple):
    models: Sequence[str]
    # vLLM adds only the endpoints of the tasks that its model has.
    endpoints: Sequence[str] = PICKED
    # What it writes, and how. See `replies.chat`.
    tokens: Sequence[str] = replies.WORDS
    style: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, service: dict) -> "Engine":
        """KServe's presets serve each name with and without its publisher."""
        publisher = f"publishers/{service['metadata']['namespace']}/models/"
        return cls([form for name in model_names(service) for form in (name, publisher + name)])

    def answer(self, request: Request, path: str) -> web.Response:
        if (request.method, path) == ("GET", "/v1/models"):
            return replies.model_list(list(self.models))
        if request.method != "POST" or path not in self.endpoints:
            return web.json_response({"detail": "Not Found"}, status=404)
        if request.model not in self.models:
            return replies.unknown_model(request.model)
        return replies.generate(path, request.json, self.tokens, **dict(self.style))
