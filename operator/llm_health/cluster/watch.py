"""One feed, watched by a kopf of its own.

kopf cancels every task on its loop when it ends, and ends when any kind that it watches is deleted. So each
feed gets a thread, a loop and a kopf to itself, and one that ends takes nothing else with it.

kopf tells its handlers neither that a list is complete nor that the server is away. We lend it our HTTP
session, and learn both from the requests that pass.
"""

import asyncio
import concurrent.futures
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, Protocol
from weakref import WeakValueDictionary

import aiohttp
import kopf
import orjson

from llm_health.backoff import backoff
from llm_health.cluster.api import PAGE_SIZE, ApiError
from llm_health.cluster.connection import Connection
from llm_health.cluster.feeds import Feed, Item
from llm_health.kinds.fields import Body, text
from llm_health.model.findings import Subject
from llm_health.text import printable

_REQUEST_TIMEOUT = 60
# Nothing marks the end of what a resumed watch had missed, or says at once that it must list again.
_CATCH_UP = 1
# Lists that are closer together than this are a run, and the pause between them grows to half of it.
_LIST_RUN = 60


class Listener(Protocol):
    """Called on the loop that started the watch, in order. A scope is a namespace, or empty for all."""

    def put(self, feed: Feed, subject: Subject, item: Item | None) -> None: ...
    def sweep(self, feed: Feed, scope: str, keep: Collection[Subject]) -> None: ...
    def succeed(self, feed: Feed, scope: str) -> None: ...
    def fail(self, feed: Feed, scope: str, error: ApiError) -> None: ...


class ListPace:
    """After a 410 kopf lists again at once, for as long as the server keeps answering so."""

    def __init__(self) -> None:
        # By scope: how many lists the run has had, and when the last one ended.
        self._runs: dict[str, tuple[int, float]] = {}

    def note_list(self, scope: str) -> None:
        self._runs[scope] = (self.lists(scope) + 1, time.monotonic())

    def lists(self, scope: str) -> int:
        count, ended = self._runs.get(scope, (0, 0))
        return count if time.monotonic() - ended < _LIST_RUN else 0


class _NoDiffBase(kopf.DiffBaseStorage):
    """kopf copies and compares each object to find what changed, which we never ask."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _ignore_abandoned_tasks(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A kopf that fails leaves several behind, and we report its failure ourselves, once."""
    if "future" not in context:
        loop.default_exception_handler(context)


class Watch:
    def __init__(
        self,
        connection: Connection,
        feed: Feed,
        version: str,
        scopes: list[str],
        listener: Listener,
        timeout: float,
        pace: ListPace,
    ) -> None:
        self.version, self.scopes = version, scopes
        self._connection, self._feed, self._listener, self._timeout = connection, feed, listener, timeout
        self._pace = pace
        self._streams: WeakValueDictionary[str, aiohttp.ClientResponse] = WeakValueDictionary()
        self._home = asyncio.get_running_loop()
        self._stop: concurrent.futures.Future[None] = concurrent.futures.Future()
        # Or a kopf that ends by itself would cancel it, and we would take that for a stop.
        self._stop.set_running_or_notify_cancel()
        self._paths = {feed.resource.path(scope, version=version): scope for scope in scopes}
        self._failures: Counter[str] = Counter()
        # By scope: the objects of a list that is still being paged, and those that kopf has yet to hand us.
        self._listed: dict[str, set[Subject]] = {}
        self._awaited: dict[str, set[Subject]] = {}
        # The resource version at which each object was added, for those that came after the list.
        self._added_at: dict[Subject, int] = {}
        self._last_request = time.monotonic()
        self._thread = threading.Thread(target=self._run, name=f"watch {feed.resource.name}", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        """A kopf that did not find the kind at its start idles permanently, and asks nothing."""
        quiet = time.monotonic() - self._last_request
        return self._thread.is_alive() and quiet < self._timeout + _REQUEST_TIMEOUT

    def stop(self) -> None:
        if not self._stop.done():
            self._stop.set_result(None)

    def reconnect(self) -> None:
        """Closes the open watches, which kopf then resumes from where they were."""
        for response in filter(None, map(self._streams.get, self.scopes)):
            with suppress(RuntimeError):  # Its loop has ended.
                self._loop.call_soon_threadsafe(response.close)

    def _tell(self, method: Callable[..., None], *arguments: object) -> None:
        def deliver() -> None:
            if not self._stop.done():
                method(self._feed, *arguments)

        if not self._stop.done():
            self._home.call_soon_threadsafe(deliver)

    def _run(self) -> None:
        try:
            asyncio.run(self._operate())
        except Exception as error:
            why = printable(f"its watch ended with {type(error).__name__}: {error}")
            for scope in self.scopes:
                self._tell(self._listener.fail, scope, ApiError(500, why))

    async def _operate(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.set_exception_handler(_ignore_abandoned_tasks)
        resource, registry = self._feed.resource, kopf.OperatorRegistry()
        kopf.on.event(resource.group, self.version, resource.plural, registry=registry, id="feed")(
            self._handle
        )

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            session = self._connection.session(self._observe)
            return kopf.AiohttpSession(server=self._connection.server, aiohttp_session=session)

        await kopf.operator(
            registry=registry,
            settings=self._settings(),
            standalone=True,
            clusterwide=self.scopes == [""],
            namespaces=list(filter(None, self.scopes)),
            # For any other flag kopf blocks a pool thread, which keeps ours alive after kopf has ended.
            stop_flag=asyncio.wrap_future(self._stop),
        )

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.process.ultimate_exiting_timeout = None
        settings.persistence.diffbase_storage = _NoDiffBase()
        settings.networking.error_backoffs = ()
        settings.networking.connect_timeout = 10
        settings.networking.request_timeout = _REQUEST_TIMEOUT
        # A worker holds its object's body for as long as it idles.
        settings.queueing.idle_timeout = 0.05
        settings.watching.chunk_size = PAGE_SIZE
        # The server ends a healthy watch first, so one that outlasts this has gone silent.
        settings.watching.server_timeout = max(1, int(0.9 * self._timeout))
        settings.watching.client_timeout = settings.watching.inactivity_timeout = max(2, self._timeout)
        key = (self._feed.resource.group, self.version, self._feed.resource.plural)
        settings.watching.label_selectors[key] = self._feed.labels
        settings.watching.field_selectors[key] = self._feed.fields
        return settings

    async def _handle(self, event: kopf.RawEvent, **_: Any) -> None:
        body: Body = event["object"]
        subject = self._feed.subject(body)
        if self._is_news(subject, event):
            item = None if event["type"] == "DELETED" else self._feed.read(body)
            self._tell(self._listener.put, subject, item)
        scope = "" if self.scopes == [""] else subject.namespace
        if scope in self._awaited:
            self._awaited[scope].discard(subject)
            self._succeed_if_caught_up(scope)

    def _is_news(self, subject: Subject, event: kopf.RawEvent) -> bool:
        """kopf keeps order only for each UID, so DELETED can arrive after the recreated object's ADDED."""
        version = int(text(event["object"], "metadata", "resourceVersion"))
        if version < self._added_at.get(subject, 0):
            return False
        if event["type"] == "ADDED":
            self._added_at[subject] = version
        elif event["type"] == "DELETED":
            self._added_at.pop(subject, None)
        return True

    def _succeed_if_caught_up(self, scope: str) -> None:
        if not (scope in self._listed or self._awaited.get(scope) or self._failures[scope]):
            self._awaited.pop(scope, None)
            self._tell(self._listener.succeed, scope)

    async def _observe(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        scope = next((scope for path, scope in self._paths.items() if request.url.path.endswith(path)), None)
        if scope is None:
            return await send(request)
        self._last_request = time.monotonic()
        listing = "watch" not in request.url.query
        if listing and "continue" not in request.url.query:
            self._listed[scope], self._awaited[scope] = set(), set()
            self._added_at.clear()
            await self._wait_to_list(scope)
        try:
            response = await send(request)
            # The kind is gone, or our place in its history is: kopf ends, and is started afresh.
            if response.status == 404 or (response.status == 410 and not listing):
                return response
            if response.status != 200:
                raise ApiError.refusal(response, await response.read())
            if listing:
                self._note_page(scope, orjson.loads(await response.read()))
        except (ApiError, aiohttp.ClientError, TimeoutError) as error:
            failure = error if isinstance(error, ApiError) else ApiError.silence(error)
            self._tell(self._listener.fail, scope, failure)
            self._failures[scope] += 1
            await asyncio.sleep(failure.pause(self._failures[scope]))
            # The one kind of error after which kopf just tries again, from where it was.
            raise aiohttp.ClientConnectionError from None
        # After a failure, a list that works does not show that a watch will.
        if not listing:
            self._failures[scope], self._streams[scope] = 0, response
        self._loop.call_later(0 if listing else _CATCH_UP, self._succeed_if_caught_up, scope)
        return response

    async def _wait_to_list(self, scope: str) -> None:
        if lists := self._pace.lists(scope):
            if not self._failures[scope]:
                self._failures[scope] = 1
                self._tell(self._listener.fail, scope, ApiError(410, "the API server keeps ending its watch"))
            await asyncio.sleep(backoff(lists, _LIST_RUN / 2))

    def _note_page(self, scope: str, page: Body) -> None:
        subjects = set(map(self._feed.subject, page.get("items") or ()))
        self._listed[scope] |= subjects
        self._awaited[scope] |= subjects
        if not text(page, "metadata", "continue"):
            self._pace.note_list(scope)
            # What was deleted while we were away gets no event.
            self._tell(self._listener.sweep, scope, self._listed.pop(scope))
