"""Leader election on a Lease, with client-go's timings."""

import asyncio
import logging
import os
import socket
import time
from contextlib import suppress
from typing import Any

from llm_health.cluster.api import Api, ApiError
from llm_health.model.resources import LEASES
from llm_health.settings import LeaderElection
from llm_health.text import rfc3339

DURATION = 15
RENEW_DEADLINE = 10
RETRY = 2

log = logging.getLogger(__name__)


class Election:
    """A leader that cannot reach the Lease goes on leading, since no other can take it either."""

    def __init__(self, api: Api, settings: LeaderElection) -> None:
        self._api, self._enabled, self._name = api, settings.enabled, settings.name
        self._namespace = settings.namespace or api.connection.namespace
        # The same after a container restart, which can then go on at once.
        self.identity = f"{socket.gethostname()}_{os.getpid()}"
        self.leading = not settings.enabled
        self._clock = asyncio.get_running_loop().time
        self._renewed = 0.0
        self._seen: tuple[str, float] | None = None
        self._lease: dict[str, Any] | None = None

    @property
    def certain(self) -> bool:
        """Whether no other can be leading too. Only then may we spend money or write."""
        return self.leading and (not self._enabled or self._clock() - self._renewed < RENEW_DEADLINE)

    async def run(self) -> None:
        failures = 0
        while self._enabled:
            try:
                await self._campaign()
                failures, pause = 0, 0.0
            except ApiError as error:
                # The holder could not renew either, so it gets a full term when the server is back.
                self._seen = self._lease = None
                failures += 1
                pause = error.pause(failures, RETRY)
                # Another has written the Lease, and may be leading already.
                if failures == 1 and error.status == 409:
                    continue
                if failures == 1:
                    log.warning(
                        "cannot reach the Lease", extra={"error": str(error), "leading": self.leading}
                    )
            await asyncio.sleep(RETRY + pause)

    async def resign(self) -> None:
        if self._enabled and self.leading:
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(2):
                    lease = await self._api.get(LEASES.path(self._namespace, self._name))
                    if lease and lease["spec"].get("holderIdentity") == self.identity:
                        await self._write(lease, {"holderIdentity": ""})

    async def _campaign(self) -> None:
        began = self._clock()
        lease = self._lease or await self._api.get(LEASES.path(self._namespace, self._name))
        spec = (lease or {}).get("spec", {})
        holder = spec.get("holderIdentity")
        if lease and holder != self.identity and self.leading:
            # Even if that one has left again, it has written Events of which we know nothing.
            self._set_leading(False)
            return
        if lease and holder and holder != self.identity:
            # Clocks differ between nodes, so the term is timed from when we saw the Lease change.
            version = lease["metadata"]["resourceVersion"]
            if not self._seen or self._seen[0] != version:
                self._seen = (version, self._clock())
            if self._clock() - self._seen[1] < DURATION:
                return
        now = rfc3339(time.time(), "microseconds")
        claim = {"holderIdentity": self.identity, "leaseDurationSeconds": DURATION, "renewTime": now}
        if holder != self.identity:
            claim |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        self._lease = await self._write(lease, claim)
        self._renewed = began
        self._set_leading(True)

    async def _write(self, lease: dict[str, Any] | None, change: dict[str, Any]) -> dict[str, Any]:
        if not lease:
            body = {"metadata": {"name": self._name}, "spec": change}
            return await self._api.request("POST", LEASES.path(self._namespace), body)
        body = lease | {"spec": lease.get("spec", {}) | change}
        return await self._api.request("PUT", LEASES.path(self._namespace, self._name), body)

    def _set_leading(self, leading: bool) -> None:
        if leading != self.leading:
            log.info("leading" if leading else "standing by", extra={"identity": self.identity})
        self.leading = leading
