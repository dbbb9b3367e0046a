"""Writes Events at a bounded rate, and keeps those that the API server cannot take yet."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import Any

import orjson

from llm_health.backoff import backoff
from llm_health.cluster.api import Api, ApiError
from llm_health.kinds.fields import Body, moment, number, text
from llm_health.kinds.warning_events import REPORTER
from llm_health.model.findings import Answer, Reason, Severity, Subject, Topic
from llm_health.model.resources import EVENTS
from llm_health.report.episodes import Event
from llm_health.text import rfc3339

MAX_OWED = 10_000
WRITES_PER_SECOND = 20
MAX_NOTE_BYTES = 1024
_FALLBACK_NAMESPACE = "default"
# Lets the next process carry on an Event's series, and close its episode.
_STATE = "llm-health/episode"
_LONGEST_PAUSE = 60

log = logging.getLogger(__name__)


class EventWriter:
    def __init__(self, api: Api, instance: str, may_write: Callable[[], bool]) -> None:
        self._api, self._instance, self._may_write = api, instance[:128], may_write
        self._owed: OrderedDict[Event, None] = OrderedDict()
        # For each namespace that refuses Events: how often it has, and when to try it again.
        self._refusals: dict[str, tuple[int, float]] = {}
        self._wake = asyncio.Event()
        self._complained = 0.0
        self.dropped = 0

    def owe(self, event: Event, urgent: bool = False) -> None:
        self._owed[event] = None
        self._owed.move_to_end(event, last=not urgent)
        if len(self._owed) > MAX_OWED:
            self._owed.popitem(last=urgent)
            self.dropped += 1
        self._wake.set()

    def discard_all(self) -> None:
        self._owed.clear()

    async def earlier(self, namespaces: Collection[str]) -> list[Event]:
        """Raises ApiError if it is worth asking again."""
        events = []
        # An account that may write anywhere has put a Gateway's or a controller's Events beside it.
        everywhere = not namespaces or await self._api.may_list_everywhere(EVENTS)
        for namespace in [""] if everywhere else {*namespaces, _FALLBACK_NAMESPACE}:
            try:
                async for body in self._api.each(
                    EVENTS.path(namespace), fields=f"reportingController={REPORTER}"
                ):
                    events.append(_parse(body))
            except ApiError as error:
                if error.status not in (400, 403, 404):
                    raise
                log.warning(
                    "cannot read our earlier Events, so their series start anew", extra={"error": str(error)}
                )
        return list(filter(None, events))

    async def run(self) -> None:
        failures = 0
        while True:
            await self._wake.wait()
            event = next(filter(self._is_due, self._owed), None) if self._may_write() else None
            if not self._owed:
                self._wake.clear()
                self._refusals.clear()
            elif not event:
                await asyncio.sleep(1)
            else:
                failures = 0 if await self._settle(event) else failures + 1
                await asyncio.sleep(backoff(failures) if failures else 1 / WRITES_PER_SECOND)

    def _is_due(self, event: Event) -> bool:
        refusal = self._refusals.get(event.about.subject.namespace)
        return not refusal or refusal[1] <= time.monotonic()

    async def _settle(self, event: Event) -> bool:
        """False if the API server as a whole needs a rest."""
        namespace = event.about.subject.namespace
        try:
            await self._write(event)
        except ApiError as error:
            if time.monotonic() - self._complained > 60:
                self._complained = time.monotonic()
                log.warning("cannot write Events", extra={"error": str(error), "owed": len(self._owed)})
            if error.status == 403:
                count = self._refusals.get(namespace, (0, 0))[0] + 1
                self._refusals[namespace] = (count, time.monotonic() + backoff(count, _LONGEST_PAUSE))
            if error.status not in (400, 422):
                # One namespace that refuses must not hold up the others.
                if error.status and event in self._owed:
                    self._owed.move_to_end(event)
                return error.status == 403
            self.dropped += 1
        self._owed.pop(event, None)
        self._refusals.pop(namespace, None)
        return True

    async def _write(self, event: Event) -> None:
        if event.path:
            try:
                await self._api.request("PATCH", event.path, _series(event))
            except ApiError as error:
                if error.status != 404:
                    raise
            else:
                return None
        home = event.about.subject.namespace
        if home and event.reason != Reason.NAMESPACE_TERMINATING:
            try:
                return await self._create(event, home)
            except ApiError as error:
                # We may be let read a Gateway or a controller where we may not write.
                if not (
                    error.status == 404
                    or "being terminated" in str(error)
                    or (event.shared and error.status == 403)
                ):
                    raise
        return await self._create(event, _FALLBACK_NAMESPACE)

    async def _create(self, event: Event, namespace: str) -> None:
        body = self._body(event, namespace)
        try:
            await self._api.request("POST", EVENTS.path(namespace), body)
        except ApiError as error:
            # An earlier try arrived, and only its answer was lost.
            if error.status != 409:
                raise
        event.path = EVENTS.path(namespace, body["metadata"]["name"])

    def _body(self, event: Event, namespace: str) -> dict[str, Any]:
        about, subject = event.about, event.about.subject
        regarding = {
            "apiVersion": about.api_version,
            "kind": subject.kind,
            "name": subject.name,
            "uid": about.uid,
        }
        note = f"[{event.layer}] {event.note}" if event.layer else event.note
        if subject.namespace == namespace:
            regarding["namespace"] = namespace
        else:
            note = f"{subject}: {note}" if subject.namespace or subject.name not in note else note
            if subject.namespace:
                regarding = {"apiVersion": "v1", "kind": "Namespace", "name": subject.namespace}
        state = orjson.dumps([*subject, about.uid, event.layer, event.severity]).decode()
        return {
            "metadata": {
                # kubectl describe lists Events of this API by name, so the name starts with the time.
                "name": f"{subject.name[:200].rstrip('.-')}.{int(event.first * 1e6):x}{event.suffix}",
                "annotations": {_STATE: state},
            },
            "eventTime": rfc3339(event.first, "microseconds"),
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "action": about.topic,
            "note": note.encode()[:MAX_NOTE_BYTES].decode(errors="ignore"),
            "regarding": regarding,
            "reportingController": REPORTER,
            "reportingInstance": self._instance,
            **_series(event),
        }


def _series(event: Event) -> dict[str, Any]:
    series = {"count": event.count, "lastObservedTime": rfc3339(event.last, "microseconds")}
    return {"series": series if event.count > 1 else None}


def _parse(body: Body) -> Event | None:
    namespace, name = text(body, "metadata", "namespace"), text(body, "metadata", "name")
    try:
        *subject, uid, layer, level = map(str, orjson.loads(text(body, "metadata", "annotations", _STATE)))
        about = Answer(Subject(*subject), Topic(text(body, "action")), uid=uid)
        severity = Severity(level)
    except (ValueError, TypeError):
        return None
    # Tenants can write Events too, but only in their own namespaces.
    if namespace not in (about.subject.namespace, _FALLBACK_NAMESPACE):
        return None
    first = moment(body, "eventTime") or 0
    return Event(
        about,
        reason=text(body, "reason"),
        severity=severity,
        layer=layer,
        note=text(body, "note").removeprefix(f"[{layer}] "),
        first=first,
        last=moment(body, "series", "lastObservedTime") or first,
        count=number(body, "series", "count") or 1,
        path=EVENTS.path(namespace, name),
    )
