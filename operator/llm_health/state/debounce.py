"""Makes single results steady enough to page on."""

SUCCESSES_TO_CLOSE = 2


class Debounce:
    """Opens after enough bad news in a row, and closes after two pieces of good news."""

    __slots__ = ("open", "since", "streak")

    def __init__(self) -> None:
        self.open = False
        self.streak = 0
        self.since = 0.0

    def note(self, bad: bool, at: float, threshold: int) -> None:
        if bad == self.open:
            self.streak = 0
            return
        if bad and not self.streak:
            self.since = at
        self.streak += 1
        if self.streak >= (threshold if bad else SUCCESSES_TO_CLOSE):
            self.open, self.streak = bad, 0

    @property
    def confirming(self) -> bool:
        return not self.open and self.streak > 0
