"""How many billed requests one target has been sent."""

from collections import Counter
from typing import NamedTuple

_HOUR = 3600


class Budget(NamedTuple):
    """A sliding day, so that no midnight lets twice the limit through. Whole hours keep it small to save."""

    # Hours since 1970, each with its count.
    hours: tuple[tuple[int, int], ...] = ()

    def spend(self, now: float, daily_limit: int) -> "Budget | None":
        """None if nothing is left."""
        hour = int(now // _HOUR)
        recent = Counter({then: count for then, count in self.hours if hour - then <= 24})
        if recent.total() >= daily_limit:
            return None
        recent[hour] += 1
        return Budget(tuple(recent.items()))
