"""Keeps one watch running for each feed that the cluster serves."""

import asyncio
import logging
from contextlib import suppress

from llm_health.app.inventory import Inventory
from llm_health.backoff import backoff
from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.feeds import Feed
from llm_health.cluster.watch import Watch
from llm_health.settings import Settings

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, api: Api, inventory: Inventory, settings: Settings) -> None:
        self._api, self._inventory, self._settings = api, inventory, settings
        self._watches: dict[Feed, Watch] = {}

    async def run(self) -> None:
        failures, period = 0, self._settings.watch.discovery
        while True:
            await self._api.connection.refresh()
            try:
                await self._inventory.discover(self._api)
                await self._align()
            except ApiError as error:
                failures += 1
                if failures == 1:
                    log.warning("cannot ask the API server what it serves", extra={"error": str(error)})
            else:
                if failures:
                    log.info("the API server answers again")
                failures = 0
            await asyncio.sleep(backoff(failures) if failures else period)

    def stop(self) -> None:
        for watch in self._watches.values():
            watch.stop()

    async def _align(self) -> None:
        inventory = self._inventory
        versions = {feed: feed.version(inventory.facts) for feed in inventory.feeds}
        outdated = [feed for feed, version in versions.items() if not self._is_current(feed, version)]
        # All are opened together, so that the inventory never looks complete with some still to come.
        scopes = {feed: await feed.scopes(self._api, self._settings) for feed in outdated}
        for feed in outdated:
            with suppress(KeyError):
                self._watches.pop(feed).stop()
            if version := versions[feed]:
                inventory.open(feed, scopes[feed])
                self._watches[feed] = Watch(
                    self._api.connection, feed, version, scopes[feed], inventory, self._settings.watch.timeout
                )
            else:
                inventory.close(feed)

    def _is_current(self, feed: Feed, version: str | None) -> bool:
        watch = self._watches.get(feed)
        return watch.alive and watch.version == version if watch else version is None
