"""Short-lived tokens of the probe account that a tenant has created in its own namespace."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple

from llm_health.cluster.api import Api, ApiError
from llm_health.settings import Probe

LIFETIME = 600
_RENEW_AFTER = 0.7 * LIFETIME


class _Grant(NamedTuple):
    token: str | None
    expires: float
    asked: float
    good: bool


class AccountTokens:
    def __init__(self, api: Api, settings: Probe) -> None:
        self._api, self._settings = api, settings
        self._grants: OrderedDict[str, _Grant] = OrderedDict()
        self._requests: dict[str, asyncio.Task[None]] = {}

    async def get(self, namespace: str, refused: bool = False) -> str | None:
        """`refused` asks for a new one sooner: the account may have been deleted and made again."""
        grant, now = self._grants.get(namespace), time.monotonic()
        pause = _RENEW_AFTER if grant and grant.good and not refused else 2 * self._settings.interval
        if (not grant or now - grant.asked >= pause) and namespace not in self._requests:
            self._requests[namespace] = asyncio.create_task(self._request(namespace))
        if grant and grant.expires > now:
            return grant.token
        # A slow API server must not hold up the probes, so none waits where the last request failed.
        if not grant or (grant.good and namespace in self._requests):
            await asyncio.shield(self._requests[namespace])
            grant = self._grants[namespace]
            return grant.token if grant.good else None
        return None

    async def _request(self, namespace: str) -> None:
        settings, now = self._settings, time.monotonic()
        spec = {"expirationSeconds": LIFETIME, "audiences": [settings.audience] if settings.audience else []}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{settings.service_account}/token"
        try:
            reply = await self._api.request("POST", path, {"spec": spec})
            grant = _Grant(reply["status"]["token"], now + LIFETIME - 30, now, good=True)
        except ApiError:
            grant = self._grants.get(namespace, _Grant(None, 0, 0, False))._replace(asked=now, good=False)
        finally:
            del self._requests[namespace]
        self._grants[namespace] = grant
        self._grants.move_to_end(namespace)
        while now - next(iter(self._grants.values())).asked >= 2 * LIFETIME:
            self._grants.popitem(last=False)
