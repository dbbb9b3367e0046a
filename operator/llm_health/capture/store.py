"""Objects held in memory that answer as the API server would, at the time that they were taken."""

import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

import orjson

from llm_health.capture.selectors import selector
from llm_health.cluster.source import NotCollected
from llm_health.kinds.fields import Body, items, moment, text
from llm_health.model.objects import Container, Crash, Presence
from llm_health.model.resources import CRDS, Resource

# A group and a kind.
Type = tuple[str, str]


def type_of(body: Body) -> Type:
    return text(body, "apiVersion").rpartition("/")[0], text(body, "kind")


def _type(resource: Resource) -> Type:
    return resource.group, resource.kind


class Capture:
    def __init__(self, time: float = 0) -> None:
        self.time = time
        # By namespace and name. Compressed, since a must-gather may hold a hundred thousand.
        self._objects: dict[Type, dict[str, dict[str, bytes]]] = defaultdict(lambda: defaultdict(dict))
        # The namespaces in which each kind was collected; the empty name stands for all.
        self.collected: dict[Type, set[str]] = defaultdict(set)
        # Those of them that only a file that was cut short has, so that an absence there shows nothing.
        self.partial: set[tuple[Type, str]] = set()
        # From discovery or a full list of CRDs: the versions of every resource that the cluster had.
        self.served: dict[str, list[str]] | None = None
        # The CRDs that a controller says it lacks.
        self.lacked: set[str] = set()
        # Collecting takes minutes, so an object may be as old as `began`, or the latest time in its file.
        self.began: float | None = None
        self.file_times: dict[tuple[str, str], float] = {}
        self.crashes: dict[Container, Crash] = {}

    def put(self, body: Body) -> None:
        namespace, name = text(body, "metadata", "namespace"), text(body, "metadata", "name")
        self._objects[type_of(body)][namespace][name] = zlib.compress(orjson.dumps(body), 1)

    def remove(self, body: Body) -> None:
        del self._objects[type_of(body)][text(body, "metadata", "namespace")][text(body, "metadata", "name")]

    def find(self, type_: Type, namespace: str, name: str) -> dict[str, Any] | None:
        packed = self._objects[type_].get(namespace, {}).get(name)
        return orjson.loads(zlib.decompress(packed)) if packed else None

    def bodies(self, resource: Resource, namespace: str = "") -> Iterator[Body]:
        held = self._objects[_type(resource)]
        for objects in [held.get(namespace, {})] if namespace else held.values():
            yield from (orjson.loads(zlib.decompress(packed)) for packed in objects.values())

    @property
    def namespaces(self) -> set[str]:
        held = {namespace for by_namespace in self._objects.values() for namespace in by_namespace}
        return held.union(*self.collected.values()) - {""}

    def has_collected(self, resource: Resource, namespace: str) -> bool:
        return not self.collected[_type(resource)].isdisjoint(("", namespace))

    def now(self) -> float:
        return self.time

    def read_at(self, body: Body) -> float:
        key = (text(body, "metadata", "namespace"), text(body, "metadata", "name"))
        return (
            self.time if self.began is None else min(self.time, max(self.began, self.file_times.get(key, 0)))
        )

    async def discover(
        self, resources: Iterable[Resource], known: Mapping[str, Presence]
    ) -> dict[str, Presence]:
        return {resource.name: found for resource in resources if (found := self._presence(resource))}

    def _presence(self, resource: Resource) -> Presence | None:
        """None if the capture does not show whether it was installed."""
        crd = self.find(_type(CRDS), "", resource.name)
        listed = [text(each, "name") for each in items(crd, "spec", "versions") if each.get("served")]
        served = listed or (self.served or {}).get(resource.name, [])
        uid, created = text(crd, "metadata", "uid"), moment(crd, "metadata", "creationTimestamp") or 0
        if version := next((each for each in resource.versions or served if each in served), None):
            return Presence(version, uid, since=created)
        if self.collected[_type(resource)] and not served:
            return Presence(resource.versions[0] if resource.versions else "v1")
        if served or self.served is not None or resource.name in self.lacked:
            return Presence(None, uid, tuple(served), self.time)
        return None

    async def scopes(self, resource: Resource, wanted: list[str], prefer_all: bool) -> list[str]:
        collected = self.collected[_type(resource)]
        if wanted and not prefer_all:
            return [namespace for namespace in wanted if self.has_collected(resource, namespace)]
        return [""] if "" in collected else sorted(collected)

    async def get(self, resource: Resource, namespace: str, name: str) -> Body | None:
        body = self.find(_type(resource), namespace, name)
        # What belongs to no namespace is often collected by name, so its absence shows nothing.
        is_whole = (
            self.has_collected(resource, namespace) and (_type(resource), namespace) not in self.partial
        )
        if body is None and namespace and not is_whole:
            raise NotCollected
        return body

    async def each(
        self,
        resource: Resource,
        namespace: str,
        *,
        version: str = "",
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
    ) -> AsyncIterator[Body]:
        if not self.has_collected(resource, namespace):
            raise NotCollected
        for body in filter(selector(labels, fields), self.bodies(resource, namespace)):
            yield body

    async def crash(self, container: Container) -> Crash | None:
        return self.crashes.get(container)
