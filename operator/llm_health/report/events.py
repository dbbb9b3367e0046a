"""Writes Events at a bounded rate, and keeps those that the API server cannot take yet."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import orjson

from llm_health.cluster.api import Api, ApiError, suppress_status
from llm_health.kinds.fields import Body, moment, number, text
from llm_health.kinds.warning_events import REPORTER
from llm_health.model.findings import Reason, Severity, Subject, Topic, TopicStatus
from llm_health.model.resources import EVENTS
from llm_health.report.backlog import Backlog, Queue
from llm_health.report.episodes import Event
from llm_health.report.notes import read_note, write_note
from llm_health.text import rfc3339

MAX_OWED = 10_000
WRITES_PER_SECOND = 20
FALLBACK_NAMESPACE = "default"
# Lets the next process carry on an Event's series, and close its episode.
_STATE = "llm-health/episode"
_LONGEST_PAUSE = 60

log = logging.getLogger(__name__)


class EventWriter:
    def __init__(self, api: Api, instance: str, may_write: Callable[[Event], bool]) -> None:
        self._api, self._instance, self._may_write = api, instance[:128], may_write
        self._owed = Backlog()
        self._wake = asyncio.Event()
        self._complained = -math.inf
        self.dropped = 0

    def owe(self, event: Event, urgent: bool = False) -> None:
        self._owed.add(event, urgent)
        if len(self._owed) > MAX_OWED:
            self._owed.drop_one()
            self.dropped += 1
        self._wake.set()

    def discard(self, subject: Subject) -> None:
        self._owed.discard(subject)

    def discard_all(self) -> None:
        self._owed = Backlog()

    async def earlier(self, namespaces: Collection[str]) -> list[Event]:
        """Raises ApiError if it is worth asking again."""
        events = []
        # An account that may write anywhere has put a Gateway's or a controller's Events beside it.
        everywhere = not namespaces or await self._api.may_list_everywhere(EVENTS)
        for namespace in [""] if everywhere else {*namespaces, FALLBACK_NAMESPACE}:
            try:
                events += await read_events(self._api, namespace)
            except ApiError as error:
                if error.status not in (400, 403, 404):
                    raise
                log.warning(
                    "cannot read our earlier Events, so their series start anew", extra={"error": str(error)}
                )
        return events

    async def run(self) -> None:
        """Each namespace has one write under way at most, since its webhooks may hold that for long."""
        async with asyncio.TaskGroup() as writes:
            while True:
                self._wake.clear()
                if turn := self._owed.take_turn(self._may_write):
                    turn[0].writing = True
                    writes.create_task(self._settle(*turn))
                    await asyncio.sleep(1 / WRITES_PER_SECOND)
                    continue
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), 1 if self._owed else None)

    async def _settle(self, queue: Queue, event: Event) -> None:
        count = event.count
        try:
            await self._write(event)
            queue.failures = 0
            # It may have happened again while it was being written.
            if event.count == count:
                self._owed.remove(event)
        except ApiError as error:
            self._note_failure(queue, event, error)
        finally:
            queue.writing = False
            self._wake.set()

    def _note_failure(self, queue: Queue, event: Event, error: ApiError) -> None:
        if time.monotonic() - self._complained > 60:
            self._complained = time.monotonic()
            log.warning("cannot write Events", extra={"error": str(error), "owed": len(self._owed)})
        if error.status in (400, 422):
            self.dropped += 1
            self._owed.remove(event)
            return
        queue.failures += 1
        most = _LONGEST_PAUSE if error.status == 403 else 10
        queue.resume_at = time.monotonic() + error.pause(queue.failures, most)
        # A policy may refuse this one Event alone.
        if error.status and event in queue.events:
            queue.events.move_to_end(event)

    async def _write(self, event: Event) -> None:
        if event.path:
            with suppress_status(404):
                await self._api.request("PATCH", event.path, _series(event))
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
        return await self._create(event, FALLBACK_NAMESPACE)

    async def _create(self, event: Event, namespace: str) -> None:
        body = self._body(event, namespace)
        # An earlier try arrived, and only its answer was lost.
        with suppress_status(409):
            await self._api.request("POST", EVENTS.path(namespace), body)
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
            "note": write_note(note, event.command),
            "regarding": regarding,
            "reportingController": REPORTER,
            "reportingInstance": self._instance,
            **_series(event),
        }


async def read_events(api: Api, namespace: str) -> list[Event]:
    bodies = api.each(EVENTS.path(namespace), fields=f"reportingController={REPORTER}")
    return [event async for body in bodies if (event := _parse(body))]


def _series(event: Event) -> dict[str, Any]:
    series = {"count": event.count, "lastObservedTime": rfc3339(event.last, "microseconds")}
    return {"series": series if event.count > 1 else None}


def _parse(body: Body) -> Event | None:
    """None unless it belongs to an episode."""
    namespace, name = text(body, "metadata", "namespace"), text(body, "metadata", "name")
    try:
        *subject, uid, layer, level = map(str, orjson.loads(text(body, "metadata", "annotations", _STATE)))
        about = TopicStatus(Subject(*subject), Topic(text(body, "action")), uid=uid)
        severity = Severity(level)
    except (ValueError, TypeError):
        return None
    # Tenants can write Events too, but only in their own namespaces.
    if namespace not in (about.subject.namespace, FALLBACK_NAMESPACE) or about.topic is Topic.RESTART:
        return None
    first = moment(body, "eventTime") or 0
    note, command = read_note(text(body, "note").removeprefix(f"[{layer}] "))
    return Event(
        about,
        reason=text(body, "reason"),
        severity=severity,
        layer=layer,
        note=note,
        first=first,
        last=moment(body, "series", "lastObservedTime") or first,
        count=number(body, "series", "count") or 1,
        path=EVENTS.path(namespace, name),
        command=command,
    )
