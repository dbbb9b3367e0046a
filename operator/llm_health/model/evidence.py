"""Facts that are read on demand.

A detector asks for one by its query. That does no I/O: it gets the cached answer, or `NotYet`, and the
query is noted for the gatherer. So nothing is read unless a detector has a reason to want it.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, cast

from llm_health.model.findings import Subject
from llm_health.model.nodes import Node
from llm_health.model.objects import Definition, Hook, Lease, Pod, Service, ServiceSpec, Silence
from llm_health.model.resources import Resource

T = TypeVar("T")

# A finding waits this long for its cause, and then goes without.
MAX_WAIT = 10


class NotYet(Exception):
    """The evidence is on its way. The last verdict stands until it arrives."""


class Unreadable(NamedTuple):
    why: str
    # A refusal stands, but an outage passes, and then the question is worth asking again.
    passing: bool = False
    # What the reader has no right to, in short.
    forbidden: tuple[str, ...] = ()


@dataclass(frozen=True)
class Query(Generic[T]):
    what: ClassVar[str]

    def __str__(self) -> str:
        return self.what.format_map(vars(self))


class Namespace(NamedTuple):
    deleted: float | None = None
    silence: Silence = Silence()
    uid: str = ""


@dataclass(frozen=True)
class NamespaceOf(Query[Namespace]):
    what = "the namespace {name}"
    name: str


@dataclass(frozen=True)
class WorkloadPods(Query[dict[Subject | None, list[Pod]]]):
    """By owner. One read serves a whole namespace, however many of its targets of that kind fail."""

    what = "the pods in {namespace}"
    namespace: str
    kind: Resource


@dataclass(frozen=True)
class ControllerPods(Query[list[Pod]]):
    what = "the pods in {namespace}"
    namespace: str
    selector: str


@dataclass(frozen=True)
class NodeOf(Query[Node | None]):
    what = "nodes"
    name: str


@dataclass(frozen=True)
class Names(Query[frozenset[str]]):
    """The objects that exist, whatever their labels, in one namespace or, with none, in all."""

    what = "the list of {resource.name}"
    resource: Resource
    namespace: str


@dataclass(frozen=True)
class DefinitionOf(Query[Definition | None]):
    what = "the CRD {crd}"
    crd: str


@dataclass(frozen=True)
class LeaseOf(Query[Lease | None]):
    what = "the Lease {namespace}/{name}"
    namespace: str
    name: str


@dataclass(frozen=True)
class HooksNamed(Query[list[Hook]]):
    what = "webhook configurations"
    name: str


@dataclass(frozen=True)
class ServiceFault(Query[str]):
    """Why the Service cannot answer; empty if it can."""

    what = "the Service {service}"
    service: Service


@dataclass(frozen=True)
class SpecOf(Query[ServiceSpec | None]):
    what = "the Service {service}"
    service: Service


class Entry(NamedTuple):
    value: Any
    read_at: float
    stamp: Hashable
    began: float = math.inf


class Evidence:
    def __init__(self, max_age: float, clock: Callable[[], float]) -> None:
        self.max_age = max_age
        self.clock = clock
        self._entries: dict[Query[Any], Entry] = {}
        self._last_asked: dict[Query[Any], float] = {}
        # When each piece of news was first and last mentioned.
        self._news: dict[Hashable, tuple[float, float]] = {}
        self.pending: dict[Query[Any], Hashable] = {}
        self._awaited_since: dict[Query[Any], float] = {}
        self._gaps: set[str] = set()
        # How many answers have come.
        self.stored = 0

    def ask(
        self, query: Query[T], *, until: Hashable = None, after: Hashable = None, not_before: float = 0
    ) -> T | Unreadable:
        """The answer, renewed when it is `max_age` old or, given `until`, only when that changes.

        `after` is news that the answer is to explain, so one from before its first mention will not do. Nor
        will one whose read began before `not_before`.
        """
        now = self._last_asked[query] = self.clock()
        entry = self._entries.get(query)
        heard = self._hear(after, now) if after else -math.inf
        if entry is None or entry.read_at < heard or entry.began < not_before:
            self.pending[query] = until
            if now - self._awaited_since.setdefault(query, now) < MAX_WAIT:
                raise NotYet
            entry = Entry(Unreadable(f"llm-health could not read {query} in time", passing=True), now, until)
        if until is not None and until != entry.stamp:
            self.pending[query] = until
        elif now - entry.read_at >= self.max_age and (
            until is None or getattr(entry.value, "passing", False)
        ):
            self.pending.setdefault(query, entry.stamp)
        if isinstance(entry.value, Unreadable):
            self._gaps.add(entry.value.why)
        return cast("T | Unreadable", entry.value)

    def take_gaps(self) -> set[str]:
        """What was asked for in vain since the last call, as sentences."""
        gaps, self._gaps = self._gaps, set()
        return gaps

    def _hear(self, news: Hashable, now: float) -> float:
        first, _ = self._news.get(news, (now, now))
        self._news[news] = (first, now)
        return first

    def store(
        self, query: Query[T], value: T | Unreadable, stamp: Hashable = None, began: float = math.inf
    ) -> None:
        self._entries[query] = Entry(value, self.clock(), stamp, began)
        self.stored += 1
        # A slow read may outlast the asking, and only what was asked for is ever forgotten.
        self._last_asked.setdefault(query, self.clock())
        self.pending.pop(query, None)
        self._awaited_since.pop(query, None)

    def unreadable(self) -> set[Unreadable]:
        return {entry.value for entry in self._entries.values() if isinstance(entry.value, Unreadable)}

    def forget_unused(self, age: float) -> None:
        """An answer from an earlier incident must not explain the next one."""
        horizon = self.clock() - age
        self._news = {news: times for news, times in self._news.items() if times[1] >= horizon}
        for query in [query for query, asked in self._last_asked.items() if asked < horizon]:
            del self._last_asked[query]
            self._entries.pop(query, None)
