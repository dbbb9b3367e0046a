"""Notices when our own event loop stands still, so that no route is blamed for it."""

import asyncio
import time
from typing import Any

_BEAT = 0.25


class StallDetector:
    def __init__(self) -> None:
        self._last_beat = time.monotonic()
        self._lost = 0.0

    @property
    def lost(self) -> float:
        """Seconds of standstill so far. It counts one that has just ended, before `run` has woken."""
        late = time.monotonic() - self._last_beat - _BEAT
        return self._lost + (late if late > _BEAT else 0)

    async def run(self) -> None:
        while True:
            self._lost, self._last_beat = self.lost, time.monotonic()
            await asyncio.sleep(_BEAT)


class Stalled(TimeoutError):
    """We stood still for longer than the whole time-out."""


class Deadline:
    """Like asyncio.timeout, but its clock stops while we stand still, so a stall only delays a verdict."""

    __slots__ = ("_granted", "_limit", "_lost", "_seconds", "_stalls", "_timer")

    def __init__(self, stalls: StallDetector, seconds: float) -> None:
        self._stalls, self._seconds = stalls, seconds
        self._lost, self._granted = stalls.lost, 0.0
        self._limit = asyncio.timeout(None)

    async def __aenter__(self) -> None:
        await self._limit.__aenter__()
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._expire)

    async def __aexit__(self, *failure: Any) -> None:
        self._timer.cancel()
        try:
            await self._limit.__aexit__(*failure)
        except TimeoutError:
            if self._granted > self._seconds:
                raise Stalled from None
            raise

    def _expire(self) -> None:
        stalled = self._stalls.lost - self._lost
        more, self._granted = stalled - self._granted, stalled
        if more > 0 and stalled <= self._seconds:
            self._timer = asyncio.get_running_loop().call_later(more, self._expire)
        else:
            self._limit.reschedule(0)
