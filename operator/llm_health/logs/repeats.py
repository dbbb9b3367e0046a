"""What a process that still runs says again and again until its log ends: an error, or that it waits."""

from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise

from llm_health.logs import signs
from llm_health.logs.causes import without_particulars
from llm_health.logs.error import Error
from llm_health.logs.ledger import Moment, Tally

LONG_WAIT = 120
# An error recurs if this many of its occasions are in the log's last seconds or its last records.
_OCCASIONS = 3
_RECENT = Moment(time=900, line=200)
# It has ended once the log goes on without it for this long, and for three times its longest pause.
_SHORT_PAUSE = Moment(time=60, line=20)
MAX_DIFFERENT_ERRORS = 100
_MOST_FOR_ONE_REQUEST = 16


@dataclass
class Repeat:
    error: Error
    tally: Tally
    # All ranks log one failure at once, and that is one occasion.
    occasions: deque[Moment] = field(default_factory=lambda: deque(maxlen=10))

    def lasts_until(self, end: Moment) -> bool:
        for axis, short in enumerate(_SHORT_PAUSE):
            longest = max((b[axis] - a[axis] for a, b in pairwise(self.occasions)), default=0)
            if end[axis] - self.tally.last[axis] > max(short, 3 * longest):
                return False
        return True

    def recurs_until(self, end: Moment) -> bool:
        if len(self.occasions) < _OCCASIONS:
            return False
        since = self.occasions[-_OCCASIONS]
        is_recent = end.line - since.line <= _RECENT.line or 0 < end.time - since.time <= _RECENT.time
        return is_recent and self.lasts_until(end)


class Repeats:
    """A moment's `line` counts the records of this process alone."""

    def __init__(self) -> None:
        self.errors = 0
        self._by_words: dict[str, Repeat] = {}
        # The latest, until it is clear that they were not a client's mistake.
        self._held: list[tuple[Error, Moment]] = []
        self._wait: Repeat | None = None
        # The first and the last of the latest records in a row that show no request.
        self._idle = Moment(0, -1), Moment(0, -1)
        # The last record that was no error, and the last since the wait began that showed no progress.
        self._calm = self._still = 0
        # The latest records that were no wait. To say one of them again is no progress.
        self._others: deque[str] = deque(maxlen=4)

    def add_error(self, error: Error, at: Moment) -> None:
        self.errors += 1
        if signs.HARMS_NO_REQUEST.search(error.text, 0, 1000):
            return
        if self._held and (at.time - self._held[0][1].time > 1 or len(self._held) > _MOST_FOR_ONE_REQUEST):
            self._count_held()
        self._held.append((error, at))

    def add_remark(self, said: str, at: Moment) -> None:
        """A record that is no error."""
        may_wait = signs.may_be_a_wait(said)
        if not (may_wait or self._held or self._by_words or self._wait or '" 5' in said):
            return
        if self._held and signs.REFUSED_REQUEST.search(said):
            self._held.clear()
        elif signs.FAILED_REQUEST.search(said):
            self.add_error(Error(said.partition(" - ")[2] or said, at.time, vague=True), at)
        self._count_held()
        if self._by_words and signs.BEGINS_WORK.search(said):
            self._by_words.clear()
        self._calm = at.line
        if may_wait and signs.WAITING.search(said, 0, 200):
            self._add_wait(said, at)
        elif signs.IDLING.search(said):
            self._idle = self._idle[0] if at.line == self._idle[1].line + 1 else at, at
            self.stands_still(at.line)
        elif self._wait and not signs.SERVING.search(said):
            if said in self._others or signs.WINDING_DOWN.search(said, 0, 200):
                self.stands_still(at.line)
            self._others.append(said)

    def stands_still(self, line: int) -> None:
        """Any record that is passed over here is progress, and ends the wait."""
        if line == self._still + 1:
            self._still = line

    def made_progress(self) -> None:
        self._wait = None

    def _add_wait(self, said: str, at: Moment) -> None:
        if self._wait and at.line == self._still + 1 and self._wait.tally.first.time:
            self._wait.tally.add(at, said)
            self._wait.error = Error(said, at.time, vague=True)
        else:
            self._wait = Repeat(Error(said, at.time, vague=True), Tally(at, at, said))
        self._wait.occasions.append(at)
        self._still = at.line

    def _count_held(self) -> None:
        held, self._held = self._held, []
        if any(signs.CLIENTS_MISTAKE.search(error.text) for error, _ in held):
            return
        for error, at in held:
            words = without_particulars(error.text[:200])
            if repeat := self._by_words.pop(words, None):
                repeat.tally.add(at, words)
            else:
                repeat = Repeat(error, Tally(at, at, words))
            last = repeat.occasions[-1] if repeat.occasions else None
            if not last or at.time - last.time >= 1 or self._calm > last.line:
                repeat.occasions.append(at)
            # The one that has been quiet for longest makes room.
            self._by_words[words] = repeat
            if len(self._by_words) > MAX_DIFFERENT_ERRORS:
                del self._by_words[next(iter(self._by_words))]

    def recurring_error(self, end: Moment) -> Repeat | None:
        self._count_held()
        # With no request since, nothing shows that the error has ended.
        end = self._idle[0] if self._idle[1].line == end.line else end
        recurring = (each for each in self._by_words.values() if each.recurs_until(end))
        return min(recurring, key=lambda e: (e.error.rank, -e.tally.count, e.tally.first), default=None)

    def lasting_wait(self, end: Moment) -> Repeat | None:
        wait = self._wait
        is_long = wait and wait.tally.last.time - wait.tally.first.time >= LONG_WAIT
        return wait if wait and is_long and self._still == end.line and wait.lasts_until(end) else None
