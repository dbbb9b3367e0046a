"""Time that passes only when every task waits, and chance that a seed decides."""

import asyncio
import random
import selectors
from contextlib import ExitStack, contextmanager
from datetime import datetime
from unittest.mock import patch

from tests.rig.objects import common

EPOCH = 1_800_000_000


class Clock:
    """`now` counts from the start of the story. To stall the product, add to it."""

    now = 0.0

    @contextmanager
    def in_charge(self, seed):
        clock, state = self, random.getstate()

        class Date(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.fromtimestamp(EPOCH + clock.now, tz)

        replacements = {
            "time.time": lambda: EPOCH + clock.now,
            "time.monotonic": lambda: 1000 + clock.now,
            "secrets.token_hex": lambda size: random.randbytes(size).hex(),
        }
        with ExitStack() as stack:
            for name, replacement in replacements.items():
                stack.enter_context(patch(name, replacement))
            stack.enter_context(patch.object(common, "datetime", Date))
            stack.callback(random.setstate, state)
            random.seed(seed)
            yield

    def run(self, coroutine):
        """One process's life. Its end cancels every task, as a kill would."""
        with asyncio.Runner(loop_factory=lambda: _Loop(_Skipper(self))) as runner:
            return runner.run(coroutine)


class _Skipper(selectors.SelectSelector):
    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def select(self, timeout=None):
        self._clock.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor, function, *args):
        """A thread would finish at a time that no seed decides."""
        done = self.create_future()
        done.set_result(function(*args))
        return done
