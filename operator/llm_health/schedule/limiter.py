"""Bounds what probing costs while many targets hang together, as when their Gateway does.

A hung request holds a connection and its TLS state for a whole time-out, and a full round and diagnosis of
one target hold up to a dozen. So only a sample gets those. The rest get brief rounds: one request while that
fails, and no diagnosis through the route.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# So many are in the sample, and as many more may be asked more often than usual.
SAMPLE = 50
# Past the sample's size, there is still room for this many from each namespace, up to the second limit.
SAMPLE_PER_NAMESPACE = 2
MAX_SAMPLE = 150
MAX_BRIEF_ROUNDS = 2000
# While more brief rounds than this are under way, nobody is asked more often than usual.
CROWD = 300
# A backlog that starts all at once finds no idle connection, and its TLS handshakes make a larger backlog.
_STARTS_PER_TURN = 4


class Places:
    """Room for a few targets, of which no namespace can take all."""

    def __init__(self) -> None:
        # Each member's namespace.
        self._members: dict[object, str] = {}
        self._by_namespace: Counter[str] = Counter()

    def join(self, member: object, namespace: str) -> bool:
        room = MAX_SAMPLE if self._by_namespace[namespace] < SAMPLE_PER_NAMESPACE else SAMPLE
        if member not in self._members and len(self._members) < room:
            self._members[member] = namespace
            self._by_namespace[namespace] += 1
        return member in self._members

    def leave(self, member: object) -> None:
        if (namespace := self._members.pop(member, None)) is not None:
            self._by_namespace[namespace] -= 1
            if not self._by_namespace[namespace]:
                del self._by_namespace[namespace]


class ProbeLimiter:
    def __init__(self) -> None:
        self.sample, self.hurried = Places(), Places()
        self._brief = asyncio.Semaphore(MAX_BRIEF_ROUNDS)
        self._turnstile = asyncio.Semaphore(_STARTS_PER_TURN)
        self._brief_rounds = 0

    def may_hurry(self, member: object, namespace: str) -> bool:
        """Rounds that overlap hold five times the connections."""
        return self._brief_rounds <= CROWD and self.hurried.join(member, namespace)

    async def wait_turn(self) -> None:
        async with self._turnstile:
            await asyncio.sleep(0)

    @asynccontextmanager
    async def round(self, member: object, namespace: str) -> AsyncIterator[bool]:
        """Waits until a round may start, and gives whether it must be brief."""
        await self.wait_turn()
        if self.sample.join(member, namespace):
            yield False
            return
        self._brief_rounds += 1
        try:
            async with self._brief:
                yield True
        finally:
            self._brief_rounds -= 1
