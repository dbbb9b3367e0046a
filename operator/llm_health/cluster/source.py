"""Where facts come from: a live cluster, or a capture of one. Each has its own clock."""

import time
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Protocol

from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.discovery import discover
from llm_health.kinds.fields import Body
from llm_health.logs.crashes import TAIL_LINES, read_crash
from llm_health.model.objects import Container, Crash, Presence
from llm_health.model.resources import PODS, Resource

_LOG_TAIL = {"tailLines": str(TAIL_LINES), "limitBytes": str(16 << 20)}


class NotCollected(ApiError):
    """Like a refusal, it stands, and says nothing of whether the objects exist."""

    def __init__(self) -> None:
        super().__init__(403, "the capture does not hold them")


class Source(Protocol):
    """A read that cannot be answered raises ApiError. The empty namespace stands for all."""

    def now(self) -> float: ...

    def read_at(self, body: Body) -> float:
        """The earliest time at which this object may have been read."""

    async def discover(
        self, resources: Iterable[Resource], known: Mapping[str, Presence]
    ) -> dict[str, Presence]: ...

    async def scopes(self, resource: Resource, wanted: list[str], prefer_all: bool) -> list[str]:
        """The namespaces to read it in."""

    async def get(self, resource: Resource, namespace: str, name: str) -> Body | None: ...

    def each(
        self,
        resource: Resource,
        namespace: str,
        *,
        version: str = "",
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> AsyncIterator[Body]: ...

    async def crash(self, container: Container) -> Crash | None:
        """What the log of its last failed run says."""


class LiveCluster:
    def __init__(self, api: Api) -> None:
        self._api = api

    def now(self) -> float:
        return time.time()

    def read_at(self, body: Body) -> float:
        return self.now()

    async def discover(
        self, resources: Iterable[Resource], known: Mapping[str, Presence]
    ) -> dict[str, Presence]:
        return await discover(self._api, resources, known, self.now())

    async def scopes(self, resource: Resource, wanted: list[str], prefer_all: bool) -> list[str]:
        if not wanted or (prefer_all and await self._api.may_list_everywhere(resource)):
            return [""]
        return wanted

    async def get(self, resource: Resource, namespace: str, name: str) -> Body | None:
        return await self._api.get(resource.path(namespace, name))

    def each(
        self,
        resource: Resource,
        namespace: str,
        *,
        version: str = "",
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> AsyncIterator[Body]:
        path = resource.path(namespace, version=version)
        return self._api.each(path, labels=labels, fields=fields, metadata_only=metadata_only)

    async def crash(self, container: Container) -> Crash | None:
        which = {"container": container.name, "previous": "true" * container.restarted}
        log = await self._api.read(f"{PODS.path(container.namespace, container.pod)}/log", which | _LOG_TAIL)
        return read_crash(log.decode(errors="replace").splitlines(), self.now())
