"""An event loop whose time stands still until a test moves it. Its sockets are real."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

_STEP = 0.1


class Clock(asyncio.SelectorEventLoop):
    def __init__(self):
        self._steps = 0
        super().__init__()

    def time(self) -> float:
        return 1000 + self._steps * _STEP

    async def move(self, seconds: float) -> None:
        """No time passes while a request is under way, so a busy machine changes no result."""
        for _ in range(round(seconds / _STEP)):
            await _all_asleep()
            self._steps += 1
            # One turn of the loop fires the timers, and the next runs what they woke.
            for _ in range(3):
                await asyncio.sleep(0)
        await _all_asleep()

    @classmethod
    def run(cls, coroutine: Coroutine) -> Any:
        with asyncio.Runner(loop_factory=cls) as runner:
            return runner.run(coroutine)


def now() -> float:
    return asyncio.get_running_loop().time()


async def move(seconds: float) -> None:
    await asyncio.get_running_loop().move(seconds)


async def _all_asleep() -> None:
    deadline = time.monotonic() + 60
    while busy := [task for task in asyncio.all_tasks() - {asyncio.current_task()} if not _sleeps(task)]:
        assert time.monotonic() < deadline, busy
        await asyncio.to_thread(time.sleep, 0.001)


def _sleeps(task: asyncio.Task) -> bool:
    coroutine = task.get_coro()
    while asyncio.iscoroutine(coroutine.cr_await) and hasattr(coroutine.cr_await, "cr_await"):
        coroutine = coroutine.cr_await
    return coroutine.cr_code is asyncio.sleep.__code__ and coroutine.cr_frame.f_locals["delay"] > 0
