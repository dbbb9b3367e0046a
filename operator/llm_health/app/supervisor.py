"""Keeps one watch running for each feed that the cluster serves."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress

from llm_health.app.inventory import Inventory
from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.feeds import Feed
from llm_health.cluster.watch import ListPace, Watch
from llm_health.settings import Settings

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, api: Api, inventory: Inventory, settings: Settings) -> None:
        self._api, self._inventory, self._settings = api, inventory, settings
        self._watches: dict[Feed, Watch] = {}
        # These outlive a watch, which ends if the server answers 410 as its status.
        self._paces: dict[Feed, ListPace] = defaultdict(ListPace)

    async def run(self) -> None:
        failures, was_silent = 0, False
        while True:
            await self._api.connection.refresh()
            try:
                await self._inventory.discover()
                await self._align()
            except ApiError as error:
                failures += 1
                pause = error.pause(failures)
                if not error.status:
                    was_silent = True
                    self._doubt_watches(error)
                if failures == 1:
                    log.warning("cannot ask the API server what it serves", extra={"error": str(error)})
            else:
                if failures:
                    log.info("the API server answers again")
                for watch in self._watches.values() if was_silent else ():
                    watch.reconnect()
                failures, was_silent, pause = 0, False, self._settings.watch.discovery
            await asyncio.sleep(pause)

    def _doubt_watches(self, error: ApiError) -> None:
        """A watch on a dead connection looks like a quiet one, so each must prove itself on a new one."""
        for feed, watch in self._watches.items():
            for scope in watch.scopes:
                self._inventory.fail(feed, scope, error)

    def stop(self) -> None:
        for watch in self._watches.values():
            watch.stop()

    async def _align(self) -> None:
        inventory, connection, timeout = self._inventory, self._api.connection, self._settings.watch.timeout
        versions = {feed: feed.version(inventory.facts) for feed in inventory.feeds}
        outdated = [feed for feed, version in versions.items() if not self._is_current(feed, version)]
        # All are opened together, so that the inventory never looks complete with some still to come.
        scopes = {feed: await feed.scopes(inventory.source, self._settings) for feed in outdated}
        for feed in outdated:
            with suppress(KeyError):
                self._watches.pop(feed).stop()
            if version := versions[feed]:
                inventory.open(feed, scopes[feed])
                pace = self._paces[feed]
                self._watches[feed] = Watch(connection, feed, version, scopes[feed], inventory, timeout, pace)
            else:
                inventory.close(feed)

    def _is_current(self, feed: Feed, version: str | None) -> bool:
        watch = self._watches.get(feed)
        return watch.alive and watch.version == version if watch else version is None
