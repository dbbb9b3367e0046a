"""What a kind of target must tell us, and the part that all kinds share."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import orjson

from llm_health.kinds.annotations import read_options
from llm_health.kinds.errors import NO_SUCH_OBJECT, abridged, missing_kind
from llm_health.kinds.fields import Body, conditions, dig, moment, number, text, word
from llm_health.model.facts import Facts
from llm_health.model.findings import Layer, Subject
from llm_health.model.objects import Companion
from llm_health.model.probing import Plan
from llm_health.model.resources import DEPLOYMENTS, Resource
from llm_health.model.target import Condition, ConditionClass, Obstacle, Target
from llm_health.text import printable

# A reason that matches neither, known or not, means waiting, or is advice.
NAMES_AN_ERROR = re.compile(r"Error|Fail|Invalid|NotFound|NotMet")
_NAMES_A_REFERENCE = ("ConfigNotFound", "RefsInvalid")


class PodRules(NamedTuple):
    """How a kind's Deployments, LeaderWorkerSets and pods are labelled and reached."""

    # All of them match it. Long names are hashed, so they are never found by name.
    selector: str
    # Its value is the target's name.
    owner_label: str
    # From the labels. See Pod.role.
    role: Callable[[Any], str]
    # The labels that pick the pods of a role, for the commands that we suggest.
    role_labels: Mapping[str, str]
    container: str
    # From the pod.
    port: Callable[[Body], int]
    workloads: tuple[Resource, ...] = (DEPLOYMENTS,)
    # See Workload.revision.
    revision_label: str = ""


class ServesAs(Enum):
    ITSELF = auto()
    # The targets whose `provider` it is.
    USERS = auto()
    # The first of its `backends` that exists.
    BACKEND = auto()


@dataclass(frozen=True, eq=False)
class Kind:
    """All that is particular to one kind of target."""

    resource: Resource
    # The Target fields that only this kind knows how to fill. None for an object that is left alone.
    describe: Callable[[Body], dict[str, Any] | None]
    # What we print for it, if not its kind in lower case.
    alias: str = ""
    serves_as: ServesAs = ServesAs.ITSELF
    # None while it must get no request.
    plan: Callable[[Target, Facts], Plan | None] = lambda target, facts: None
    pods: PodRules | None = None
    # The name of the target that an HTTPRoute belongs to, if it is one of this kind.
    route_owner: Callable[[Body], str] = lambda body: ""
    # The reasons of Warning Events that only sound like errors, and of those that end a reconcile for good.
    advisory_warnings: tuple[str, ...] = ()
    final_warnings: tuple[str, ...] = ()
    # What is wrong with it that no condition shows. Its backend is given, if it has one that we see.
    obstacle: Callable[[Target, Target | None, Facts], Obstacle | None] = lambda target, backend, facts: None
    # The other kinds that are watched for its sake, and the further CRDs that its targets may need.
    companions: Mapping[Resource, Callable[[Body], Companion]] = field(default_factory=dict)
    crds: tuple[Resource, ...] = ()
    # What it adds to the table of controllers, written as in the `controllers` setting.
    controllers: tuple[Mapping[str, Any], ...] = ()

    @property
    def name(self) -> str:
        return self.alias or self.resource.kind.lower()

    @property
    def names(self) -> tuple[str, ...]:
        """What people may call it, in lower case."""
        resource, singular = self.resource, self.resource.kind.lower()
        return self.name, singular, resource.plural, resource.name, f"{singular}.{resource.group}"

    @property
    def resources(self) -> tuple[Resource, ...]:
        return self.resource, *self.companions, *self.crds

    def owner(self, body: Body) -> Subject | None:
        """Of one of its workloads or pods."""
        name = self.pods and text(body, "metadata", "labels", self.pods.owner_label)
        return self.resource.subject(word(body, "metadata", "namespace"), name) if name else None

    def parse(self, body: Body, label_keys: Sequence[str] = ()) -> Target | None:
        metadata = body["metadata"]
        labels = metadata.get("labels") or {}
        try:
            particulars = self.describe(body)
        except ValueError as error:
            particulars = {"unreadable": printable(str(error))}
        if particulars is None:
            return None
        return Target(
            resource=self.resource,
            subject=self.resource.subject(word(metadata, "namespace"), text(metadata, "name")),
            uid=text(metadata, "uid"),
            api_version=word(body, "apiVersion"),
            generation=number(metadata, "generation") or 0,
            created=moment(metadata, "creationTimestamp") or 0,
            spec_written=last_write(body),
            deleted=moment(metadata, "deletionTimestamp"),
            finalizers=tuple(map(word, metadata.get("finalizers") or ())),
            labels=tuple((key, labels[key]) for key in label_keys if key in labels),
            options=read_options(body),
            status_digest=_digest(body.get("status")),
            **particulars,
        )


def last_write(body: Body) -> float | None:
    managers = dig(body, "metadata", "managedFields") or ()
    times = (moment(manager, "time") for manager in managers if not manager.get("subresource"))
    return max(filter(None, times), default=None)


def _digest(status: Any) -> int:
    try:
        return hash(orjson.dumps(status))
    except orjson.JSONEncodeError:  # Nested deeper than any controller writes.
        return 0


def readiness(body: Body, layers: Mapping[str, Layer], never_errors: Container[str] = ()) -> dict[str, Any]:
    """What its status says. `layers` lists the conditions that count, from the deepest up to Ready."""
    found = conditions(body, "status")
    ready = found.get("Ready")
    failing: dict[tuple[str, str], Condition] = {}
    for name, layer in layers.items():
        item = found.get(name, {})
        if text(item, "status") in ("False", "Unknown") and text(item, "reason") != "Stopped":
            # A summary repeats the words of the condition that it sums up.
            words = (text(item, "reason"), text(item, "message"))
            failing.setdefault(words, _condition(item, layer, name in never_errors))
    times = (moment(item, "lastTransitionTime") for item in found.values())
    return {
        "ready": {"True": True, "False": False, "Unknown": False}.get(text(ready, "status")),
        "ready_changed": moment(ready, "lastTransitionTime"),
        "observed_generation": _observed_generation(body),
        "first_reconciled": min(filter(None, times), default=None),
        "failing": tuple(failing.values()),
    }


def _condition(item: Body, layer: Layer, never_an_error: bool) -> Condition:
    reason, message = printable(text(item, "reason"), 64), text(item, "message")
    fault = (
        ConditionClass.ERROR
        if NAMES_AN_ERROR.search(reason) and not never_an_error
        else ConditionClass.WAITING
    )
    if reason in _NAMES_A_REFERENCE or (reason.endswith("Error") and NO_SUCH_OBJECT.search(message)):
        fault = ConditionClass.REFERENCE
    return Condition(
        type=word(item, "type"),
        reason=reason,
        message=abridged(message),
        since=moment(item, "lastTransitionTime"),
        fault=fault,
        layer=layer,
        lacks=missing_kind(message),
    )


def label_reader(key: str) -> Callable[[Body], str]:
    return lambda body: text(body, "metadata", "labels", key)


def _observed_generation(body: Body) -> int | None:
    """KServe keeps it on the status, Open Data Hub on each condition. None if there is no status."""
    if not dig(body, "status"):
        return None
    claims = [number(item, "observedGeneration") for item in conditions(body, "status").values()]
    claims.append(number(body, "status", "observedGeneration"))
    # A status that makes no claim cannot be shown to lag.
    return max((c for c in claims if c is not None), default=number(body, "metadata", "generation"))
