"""The ConfigMap in our own namespace that holds our saved state."""

import base64

from llm_health.cluster.api import Api, suppress_status
from llm_health.kinds.fields import dig
from llm_health.model.resources import CONFIG_MAPS
from llm_health.settings import LeaderElection

_KEY = "state.json.gz"


class StateStore:
    def __init__(self, api: Api, settings: LeaderElection) -> None:
        self._api = api
        self._namespace, self._name = settings.namespace or api.connection.namespace, f"{settings.name}-state"

    def __str__(self) -> str:
        return f"{self._namespace}/{self._name}"

    async def read(self) -> bytes | None:
        """None if there is no such ConfigMap."""
        body = await self._api.get(CONFIG_MAPS.path(self._namespace, self._name))
        return base64.b64decode(dig(body, "binaryData", _KEY) or "") if body else None

    async def write(self, content: bytes) -> None:
        body = {"metadata": {"name": self._name}, "binaryData": {_KEY: base64.b64encode(content).decode()}}
        with suppress_status(404):
            await self._api.request("PUT", CONFIG_MAPS.path(self._namespace, self._name), body)
            return
        await self._api.request("POST", CONFIG_MAPS.path(self._namespace), body)
