"""How many billed requests one target may still be sent."""

from collections import deque

_DAY = 86400


class Budget:
    """A sliding day, so that no midnight lets twice the limit through."""

    def __init__(self, daily_limit: int) -> None:
        self._spent: deque[float] = deque(maxlen=daily_limit)

    def spend(self, now: float) -> bool:
        while self._spent and now - self._spent[0] >= _DAY:
            self._spent.popleft()
        if len(self._spent) == self._spent.maxlen:
            return False
        self._spent.append(now)
        return True
