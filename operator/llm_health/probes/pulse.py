"""Notices when our own event loop stands still, so that no route is blamed for it."""

import asyncio
import time

_BEAT = 0.25


class Pulse:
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
