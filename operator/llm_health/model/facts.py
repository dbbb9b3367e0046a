"""The cluster as we last saw it."""

from collections.abc import Iterable, Iterator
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

Owned = TypeVar("Owned", bound=Route | Workload | WarningEvent)


class OwnerIndex(Generic[Owned]):
    """Objects by their own name, and by the target that they belong to."""

    def __init__(self) -> None:
        self._items: dict[Subject, Owned] = {}
        self._by_owner: dict[Subject | None, tuple[Owned, ...]] = {}

    def __setitem__(self, subject: Subject, item: Owned) -> None:
        self.pop(subject, None)
        self._items[subject] = item
        if item.owner:
            self._by_owner[item.owner] = (*self._by_owner.get(item.owner, ()), item)

    def pop(self, subject: Subject, default: None) -> Owned | None:
        item = self._items.pop(subject, default)
        if item and item.owner:
            siblings = tuple(other for other in self._by_owner.pop(item.owner) if other is not item)
            if siblings:
                self._by_owner[item.owner] = siblings
        return item

    def get(self, subject: Subject) -> Owned | None:
        return self._items.get(subject)

    def of(self, owner: Subject) -> tuple[Owned, ...]:
        return self._by_owner.get(owner, ())


class RouteIndex(OwnerIndex[Route]):
    """Routes by the published model names too."""

    def __init__(self) -> None:
        super().__init__()
        self._by_model: dict[str, set[Subject]] = {}

    def __setitem__(self, subject: Subject, item: Route) -> None:
        super().__setitem__(subject, item)
        for model in item.published:
            self._by_model.setdefault(model, set()).add(subject)

    def pop(self, subject: Subject, default: None) -> Route | None:
        item = super().pop(subject, default)
        for model in item.published if item else ():
            self._by_model[model].discard(subject)
            if not self._by_model[model]:
                del self._by_model[model]
        return item

    def publishing(self, model: str) -> Iterator[Route]:
        return (self._items[subject] for subject in self._by_model.get(model, ()))


class CompanionIndex:
    """Companions by their own name, and by the targets that they name."""

    def __init__(self) -> None:
        self._items: dict[Subject, Companion] = {}
        self._by_target: dict[Subject, set[Subject]] = {}

    def __setitem__(self, subject: Subject, item: Companion) -> None:
        self.pop(subject, None)
        self._items[subject] = item
        for target in item.faults:
            self._by_target.setdefault(target, set()).add(subject)

    def pop(self, subject: Subject, default: None) -> Companion | None:
        item = self._items.pop(subject, default)
        for target in item.faults if item else ():
            self._by_target[target].discard(subject)
            if not self._by_target[target]:
                del self._by_target[target]
        return item

    def get(self, subject: Subject) -> Companion | None:
        return self._items.get(subject)

    def naming(self, target: Subject, kind: Resource) -> list[Companion]:
        return [
            self._items[each] for each in sorted(self._by_target.get(target, ())) if each.kind == kind.kind
        ]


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
        self.routes = RouteIndex()
        self.companions = CompanionIndex()
        self.workloads = OwnerIndex[Workload]()
        self.warnings = OwnerIndex[WarningEvent]()
        # A CRD that is in neither state for certain has no entry.
        self.crds: dict[str, Presence] = {}
        # The CRDs that we know only because a condition or an Event names their kind.
        self.named_crds: dict[str, Resource] = {}
        self.unwatched: dict[Resource, WatchFailure] = {}
        # The resources that have been listed in full at least once, and where; the empty name stands for all.
        self.listed: dict[Resource, frozenset[str]] = {}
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
        return looked and not (failure and failure.covers(namespace))

    def has(self, subject: Subject) -> bool:
        return subject in self.targets or subject in self.gateways or bool(self.routes.get(subject))
