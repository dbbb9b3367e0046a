"""What a kind of target must tell us, and the part that all kinds share."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from llm_health.kinds.annotations import read_options
from llm_health.kinds.errors import NO_SUCH_OBJECT, abridged, missing_kind
from llm_health.kinds.fields import Body, conditions, dig, moment, number, text, word
from llm_health.model.facts import Facts
from llm_health.model.findings import Layer
from llm_health.model.probing import Plan
from llm_health.model.resources import Resource
from llm_health.model.target import Condition, Fault, Target
from llm_health.text import printable

# A reason that matches neither, known or not, means waiting, or is advice.
NAMES_AN_ERROR = re.compile(r"Error|Fail|Invalid|NotFound|NotMet")
_NAMES_A_REFERENCE = ("ConfigNotFound", "RefsInvalid")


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


def readiness(body: Body, layers: Mapping[str, Layer], never_errors: Container[str] = ()) -> dict[str, Any]:
    """Ready, and the failing conditions among `layers`, which lists them from the deepest up to Ready."""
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
        "first_reconciled": min(filter(None, times), default=None),
        "failing": tuple(failing.values()),
    }


def _condition(item: Body, layer: Layer, never_an_error: bool) -> Condition:
    reason, message = printable(text(item, "reason"), 64), text(item, "message")
    fault = Fault.ERROR if NAMES_AN_ERROR.search(reason) and not never_an_error else Fault.WAITING
    if reason in _NAMES_A_REFERENCE or (reason.endswith("Error") and NO_SUCH_OBJECT.search(message)):
        fault = Fault.REFERENCE
    return Condition(
        type=word(item, "type"),
        reason=reason,
        message=abridged(message),
        since=moment(item, "lastTransitionTime"),
        fault=fault,
        layer=layer,
        lacks=missing_kind(message),
    )


def observed_generation(body: Body) -> int | None:
    """KServe keeps it on the status, Open Data Hub on each condition. None if there is no status."""
    if not dig(body, "status"):
        return None
    claims = [number(item, "observedGeneration") for item in conditions(body, "status").values()]
    claims.append(number(body, "status", "observedGeneration"))
    # A status that makes no claim cannot be shown to lag.
    return max((c for c in claims if c is not None), default=number(body, "metadata", "generation"))
