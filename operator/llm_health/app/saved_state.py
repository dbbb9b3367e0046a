"""Loads what the last leader knew, and saves what we know whenever that changes."""

import asyncio
import logging
import time
import zlib
from contextlib import suppress

from llm_health.app.state_format import State, Unusable, decode, encode
from llm_health.cluster.api import Api, ApiError
from llm_health.cluster.lease import Election
from llm_health.cluster.state_store import StateStore
from llm_health.detectors.evaluator import Evaluator
from llm_health.detectors.remembered import (
    TargetMemory,
    recall_platform,
    recall_target,
    remember_platform,
    remember_target,
)
from llm_health.settings import Settings

_NOTHING = TargetMemory()
_LONGEST_PAUSE = 60

log = logging.getLogger(__name__)


class SavedState:
    def __init__(self, api: Api, settings: Settings, election: Election, evaluator: Evaluator) -> None:
        self._store, self._election = StateStore(api, settings.leader_election), election
        self._evaluator, self._gap = evaluator, settings.probe.interval / 10
        self._trust = zlib.crc32(settings.probe.ca_file.read_bytes()) if settings.probe.ca_file else 0
        self._saving = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self.stand_down()

    def stand_down(self) -> None:
        if self._task:
            self._task.cancel()
        # Until the first try to load it has ended, a verdict would lack what the last leader knew.
        self.awaited = True
        self._loaded = self._refused = False
        self._stored: State | None = None
        # For the targets that we have not yet listed or planned.
        self._unclaimed: dict[str, TargetMemory] = {}
        self._saved_at = self._looked_at = self._next_try = 0.0
        self._failures, self._was_full = 0, False

    @property
    def allows_billing(self) -> bool:
        """The day's count must be known first. But no wait may end a refusal, so probes go on then."""
        return self._loaded or self._refused

    def keep_up(self) -> None:
        """Called at each of the leader's ticks, once the plans are current."""
        self._hand_out()
        if (not self._task or self._task.done()) and time.monotonic() >= self._next_try:
            self._task = asyncio.create_task(self.save() if self._loaded else self._load())

    def _hand_out(self) -> None:
        evaluator, context = self._evaluator, self._evaluator.context
        if not self._unclaimed:
            return
        for case in evaluator.cases.values():
            if case.history.seen and (memory := self._unclaimed.pop(case.target.uid, None)):
                recall_target(case, memory, context.now)
                if memory.served:
                    evaluator.note_served(case.target.subject, case.target.uid, self._saved_at)
                evaluator.note_change(case.target.subject)
        watched = (kind for kind in context.kinds if context.facts.installed(kind))
        if all(kind in context.facts.listed and kind not in context.facts.unwatched for kind in watched):
            uids = {target.uid for target in context.facts.targets.values()}
            self._unclaimed = {uid: memory for uid, memory in self._unclaimed.items() if uid in uids}

    async def _load(self) -> None:
        try:
            # With nothing listed, all would seem to have been deleted.
            if self._evaluator.context.facts.listed:
                self._adopt(await self._store.read())
        except ApiError as error:
            self._refused = error.status == 403
            self._note_failure("cannot read our saved state", error)
        self.awaited = False

    def _adopt(self, content: bytes | None) -> None:
        self._loaded, self._failures = True, 0
        if content is None:
            log.info("there is no saved state, so we start afresh", extra={"configMap": str(self._store)})
            return
        try:
            state, self._saved_at = decode(content)
        except Unusable as why:
            details = {"configMap": str(self._store), "error": str(why)}
            log.warning("cannot use the saved state, so we start afresh", extra=details)
            return
        same_cas = state.trust == self._trust
        self._stored = state
        self._unclaimed = {
            uid: m if same_cas else m._replace(verified=()) for uid, m in state.targets.items()
        }
        recall_platform(state.platform, self._evaluator.context)
        self._evaluator.note_wide_change()

    async def save(self) -> None:
        """Returns once what we know now is stored, or cannot be. Those that call together share a write."""
        asked_at = time.monotonic()
        async with self._saving:
            if (
                self._looked_at > asked_at
                or not self._loaded
                or (self._failures and asked_at < self._next_try)
            ):
                return
            await asyncio.sleep(self._next_try - time.monotonic())
            began = time.monotonic()
            self._next_try = began + self._gap
            await self._write()
            self._looked_at = began

    async def save_at_exit(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self._write()

    async def _write(self) -> None:
        state = self._snapshot()
        if state == self._stored or not (self._loaded and self._election.certain):
            return
        content, left_out = await asyncio.to_thread(encode, state, time.time())
        try:
            await self._store.write(content)
        except ApiError as error:
            self._note_failure("cannot save our state, so a restart will forget it", error)
            return
        if left_out and not self._was_full:
            log.warning("the saved state is full, and leaves out some models", extra={"models": left_out})
        self._stored, self._failures, self._was_full = state, 0, bool(left_out)

    def _snapshot(self) -> State:
        known = ((case.target.uid, remember_target(case)) for case in self._evaluator.cases.values())
        targets = {uid: memory for uid, memory in known if memory != _NOTHING} | self._unclaimed
        return State(self._trust, remember_platform(self._evaluator.context), targets)

    def _note_failure(self, what: str, error: ApiError) -> None:
        self._failures += 1
        self._next_try = time.monotonic() + error.pause(self._failures, _LONGEST_PAUSE)
        if self._failures == 1:
            log.warning(what, extra={"configMap": str(self._store), "error": str(error)})
