"""When a capture was taken."""

import re
from collections.abc import Iterator

from llm_health.kinds.fields import Body, maps, moment, number

# Go's default form, as `oc` writes it, or RFC 3339.
_LINE = re.compile(r"(\d{4}-\d\d-\d\d)[ T]([\d:.]{8,18}) ?(Z|[-+]\d\d:?\d\d)")
_CONDITION_TIMES = ("lastTransitionTime", "lastUpdateTime", "lastHeartbeatTime")


def stamped_times(written: str) -> list[float]:
    """Those in a `timestamp` file: each run adds a line at its start and at its end."""
    return list(filter(None, (moment(f"{day}T{clock}{zone}") for day, clock, zone in _LINE.findall(written))))


def latest_time(body: Body) -> float:
    """Of those that tell of the past, unlike a silence's or a certificate's end."""
    return max(filter(None, _past_times(body)), default=0)


def _past_times(body: Body) -> Iterator[float | None]:
    metadata = body.get("metadata")
    yield from (moment(metadata, "creationTimestamp"), moment(body, "spec", "renewTime"))
    yield from (moment(body, key) for key in ("lastTimestamp", "eventTime"))
    yield moment(body, "series", "lastObservedTime")
    if deleted := moment(metadata, "deletionTimestamp"):
        yield deleted - max(0, number(metadata, "deletionGracePeriodSeconds") or 0)
    yield from (moment(manager, "time") for manager in maps(body, "metadata", "managedFields"))
    yield from (moment(each, key) for each in maps(body, "status", "conditions") for key in _CONDITION_TIMES)
    for container in maps(body, "status", "containerStatuses"):
        yield moment(container, "state", "running", "startedAt")
        yield from (moment(container, state, "terminated", "finishedAt") for state in ("state", "lastState"))
