"""What a kind of target must tell us, and the part that all kinds share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from llm_health.kinds.annotations import read_options
from llm_health.kinds.fields import Body, conditions, dig, moment, number, text, word
from llm_health.model.facts import Facts
from llm_health.model.findings import Layer
from llm_health.model.probing import Plan
from llm_health.model.resources import Resource
from llm_health.model.target import Condition, Fault, Target
from llm_health.text import printable

# First match wins. Any other reason, known or not, means waiting.
_FAULTS = (
    (re.compile(r"^(ConfigNotFound|RefsInvalid)$"), Fault.REFERENCE),
    (re.compile(r"Error|Fail|Invalid|NotFound|NotMet"), Fault.ERROR),
)


class Kind(NamedTuple):
    resource: Resource
    # Names that `explain KIND/NAME` takes, besides the resource's own.
    aliases: tuple[str, ...]
    # The Target fields that only this kind knows how to fill.
    describe: Callable[[Body], dict[str, Any]]
    # None for a kind that takes no requests of its own.
    plan: Callable[[Target, Facts], Plan] | None

    def parse(self, body: Body, label_keys: Sequence[str] = ()) -> Target:
        metadata = body["metadata"]
        labels = metadata.get("labels") or {}
        try:
            particulars = self.describe(body)
        except ValueError as error:
            particulars = {"unreadable": printable(str(error))}
        return Target(
            resource=self.resource,
            subject=self.resource.subject(word(metadata, "namespace"), text(metadata, "name")),
            uid=text(metadata, "uid"),
            api_version=word(body, "apiVersion"),
            generation=number(metadata, "generation") or 0,
            created=moment(metadata, "creationTimestamp") or 0,
            spec_written=_last_write(metadata.get("managedFields") or ()),
            deleted=moment(metadata, "deletionTimestamp"),
            finalizers=tuple(map(word, metadata.get("finalizers") or ())),
            labels=tuple((key, labels[key]) for key in label_keys if key in labels),
            options=read_options(body),
            status_digest=_digest(body.get("status")),
            **particulars,
        )


def _last_write(managers: Iterable[Body]) -> float | None:
    times = (moment(manager, "time") for manager in managers if not manager.get("subresource"))
    return max(filter(None, times), default=None)


def _digest(status: Any) -> int:
    try:
        return hash(orjson.dumps(status))
    except orjson.JSONEncodeError:  # Nested deeper than any controller writes.
        return 0


def readiness(body: Body, layers: Mapping[str, Layer]) -> dict[str, Any]:
    """Ready, and the failing conditions among `layers`, which lists them from the deepest up to Ready."""
    found = conditions(body, "status")
    ready = found.get("Ready")
    failing = [
        _condition(found[name], layer)
        for name, layer in layers.items()
        if text(found.get(name), "status") in ("False", "Unknown")
        and text(found[name], "reason") != "Stopped"
    ]
    return {
        "ready": {"True": True, "False": False, "Unknown": False}.get(text(ready, "status")),
        "ready_changed": moment(ready, "lastTransitionTime"),
        "failing": tuple(failing),
    }


def _condition(item: Body, layer: Layer) -> Condition:
    reason = printable(text(item, "reason"), 64)
    return Condition(
        type=word(item, "type"),
        reason=reason,
        message=printable(text(item, "message"), 300),
        since=moment(item, "lastTransitionTime"),
        fault=next((fault for pattern, fault in _FAULTS if pattern.search(reason)), Fault.WAITING),
        layer=layer,
    )


def observed_generation(body: Body) -> int | None:
    """KServe keeps it on the status, Open Data Hub on each condition. None if there is no status."""
    if not dig(body, "status"):
        return None
    claims = [number(item, "observedGeneration") for item in conditions(body, "status").values()]
    claims.append(number(body, "status", "observedGeneration"))
    # A status that makes no claim cannot be shown to lag.
    return max((c for c in claims if c is not None), default=number(body, "metadata", "generation"))
