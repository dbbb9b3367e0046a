"""Outages that are each too short to page, and that together lose users many requests."""

# Three within so many intervals recur, and so do two that fill a third of their time.
_WITHIN, _THAT_RECUR, _DENSE = 24, 3, 1 / 3
# In seconds, for probes that are quicker than by default.
_AT_LEAST_WITHIN = 720


class Recurrence:
    __slots__ = ("began", "open", "outages", "rounds")

    def __init__(self) -> None:
        # When each of the latest began and ended.
        self.outages: tuple[tuple[float, float], ...] = ()
        self.open = False
        # Of the one that goes on: when it began, and how many rounds it has failed.
        self.began, self.rounds = 0.0, 0

    def add(self, outage: bool, at: float, interval: float, least_rounds: int) -> None:
        """Fewer failed rounds in a row than `least_rounds` may be chance, unless they span much time."""
        within = max(_AT_LEAST_WITHIN, _WITHIN * interval)
        # One lost request is no outage, however long it hung.
        least = interval / 2 if self.rounds >= least_rounds else 2 * interval
        current = ((self.began, at),) * (self.rounds >= 2 and at - self.began >= least)
        recent = tuple(each for each in (*self.outages, *current) if at - each[1] <= within)
        # One that lasts has its own page, which must not change its name halfway or come back afterwards.
        is_short = at - self.began <= within / (12 if outage else 4)
        if current and len(recent) > 1 and is_short:
            down = sum(end - start for start, end in recent)
            self.open |= len(recent) >= _THAT_RECUR or down >= max(within / 12, _DENSE * (at - recent[0][0]))
        if outage:
            self.began, self.rounds = self.began if self.rounds else at, self.rounds + 1
            return
        self.rounds = 0
        if current:
            self.outages = recent[-_THAT_RECUR:]
        if self.open and not (self.outages and at - self.outages[-1][1] <= within / 2):
            self.open, self.outages = False, ()
