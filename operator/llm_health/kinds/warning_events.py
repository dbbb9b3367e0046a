"""The Warning Events that a controller posts on a target."""

import re

from llm_health.kinds.errors import abridged, missing_kind
from llm_health.kinds.fields import Body, moment, number, text
from llm_health.kinds.kind import NAMES_AN_ERROR, Kind
from llm_health.model.findings import Subject
from llm_health.model.objects import WarningEvent
from llm_health.model.resources import CORE_EVENTS

REPORTER = "llm-health"
# An update that lost a race, which the controller simply tries again.
CONFLICT = re.compile(r"the object has been modified|Operation cannot be fulfilled")


def field_selector(kind: str) -> str:
    return f"type=Warning,involvedObject.kind={kind},reportingComponent!={REPORTER}"


def parse_warning(body: Body, kind: Kind) -> WarningEvent | None:
    """None for one that is no failed reconcile: advice, a change of Ready, or a conflict that is retried."""
    message, about = text(body, "message"), body.get("involvedObject")
    reason = text(body, "reason")
    is_error = NAMES_AN_ERROR.search(reason) and reason not in kind.advisory_warnings
    if not (is_error or reason in kind.final_warnings) or CONFLICT.search(message):
        return None
    created = moment(body, "metadata", "creationTimestamp") or 0
    first = moment(body, "firstTimestamp") or moment(body, "eventTime") or created
    group = text(about, "apiVersion").partition("/")[0]
    return WarningEvent(
        subject=CORE_EVENTS.subject(text(body, "metadata", "namespace"), text(body, "metadata", "name")),
        owner=Subject(group, text(about, "kind"), text(about, "namespace"), text(about, "name")),
        owner_uid=text(about, "uid"),
        message=abridged(message),
        first=first,
        last=moment(body, "series", "lastObservedTime") or moment(body, "lastTimestamp") or first,
        repeats=number(body, "series", "count") or number(body, "count") or 1,
        lacks=missing_kind(message),
        final=reason in kind.final_warnings,
    )
