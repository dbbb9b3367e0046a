"""The cluster as we last saw it."""

from collections.abc import Callable, Collection, Iterable
from typing import Generic, TypeVar

from llm_health.model.evidence import Evidence
from llm_health.model.findings import Subject
from llm_health.model.objects import (
    Companion,
    Config,
    ControllerDeployment,
    Gateway,
    Presence,
    Route,
    WarningEvent,
    WatchFailure,
    Workload,
)
from llm_health.model.resources import Resource
from llm_health.model.target import Target

T = TypeVar("T")


class Index(Generic[T]):
    """Objects by their own name, and by each of the keys that `keys` gives for them."""

    def __init__(self, keys: Callable[[T], Iterable[Subject | str | None]]) -> None:
        self._keys = keys
        self._items: dict[Subject, T] = {}
        self._by_key: dict[Subject | str, dict[Subject, T]] = {}

    def __setitem__(self, subject: Subject, item: T) -> None:
        self.pop(subject, None)
        self._items[subject] = item
        for key in filter(None, self._keys(item)):
            self._by_key.setdefault(key, {})[subject] = item

    def pop(self, subject: Subject, default: None) -> T | None:
        item = self._items.pop(subject, default)
        for key in filter(None, self._keys(item)) if item else ():
            del self._by_key[key][subject]
            if not self._by_key[key]:
                del self._by_key[key]
        return item

    def get(self, subject: Subject) -> T | None:
        return self._items.get(subject)

    def of(self, key: Subject | str) -> tuple[T, ...]:
        return tuple(self._by_key.get(key, {}).values())


class Facts:
    def __init__(self, evidence: Evidence) -> None:
        self.targets: dict[Subject, Target] = {}
        self.gateways: dict[Subject, Gateway] = {}
        # The Deployments that are named or labelled as controllers, and those of them that we believe.
        self.candidates: dict[Subject, ControllerDeployment] = {}
        self.controllers: dict[Subject, ControllerDeployment] = {}
        # The believed ones that were deleted while we watched, and when.
        self.deleted_controllers: dict[Subject, tuple[ControllerDeployment, float]] = {}
        # When a candidate that we do not believe last came or changed.
        self.stranger_changed: float = 0
        self.configs: dict[Subject, Config] = {}
        # A route is also found by each model name that it publishes.
        self.routes = Index[Route](lambda route: (route.owner, *route.published))
        self.companions = Index[Companion](lambda companion: companion.faults.keys())
        self.workloads = Index[Workload](lambda workload: [workload.owner])
        self.warnings = Index[WarningEvent](lambda event: [event.owner])
        # A CRD that is in neither state for certain has no entry.
        self.crds: dict[str, Presence] = {}
        # The CRDs that we know only because a condition or an Event names their kind.
        self.named_crds: dict[str, Resource] = {}
        self.unwatched: dict[Resource, WatchFailure] = {}
        # The resources that have been listed in full at least once, and where; the empty name stands for all.
        self.listed: dict[Resource, frozenset[str]] = {}
        # In a capture, the group and kind, and the namespace, of each list that was cut short.
        self.partly_listed: Collection[tuple[tuple[str, str], str]] = ()
        self.evidence = evidence

    def installed(self, resource: Resource) -> bool:
        presence = self.crds.get(resource.name)
        return bool(presence and presence.version)

    def missing(self, resource: Resource) -> bool:
        presence = self.crds.get(resource.name)
        return bool(presence and not presence.version)

    def unmet(self, needs: Iterable[tuple[Resource, ...]]) -> list[Resource]:
        """Each need is a choice of CRDs, and the first of them stands for it."""
        return [choices[0] for choices in needs if all(map(self.missing, choices))]

    def sees(self, resource: Resource, namespace: str) -> bool:
        """Whether an object's absence here means that it does not exist."""
        failure = self.unwatched.get(resource)
        looked = not self.listed.get(resource, frozenset()).isdisjoint(("", namespace))
        is_whole = ((resource.group, resource.kind), namespace) not in self.partly_listed
        return looked and is_whole and not (failure and failure.covers(namespace))

    def has(self, subject: Subject) -> bool:
        return subject in self.targets or subject in self.gateways or bool(self.routes.get(subject))
