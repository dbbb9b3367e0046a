"""The results of one request that is repeated: to a replica, or for the route's model list."""

from collections.abc import Collection

from llm_health.model.probing import WORKING, Outcome, ReplicaCheck, ReplicaState
from llm_health.state.debounce import Debounce


class ReplicaRecord:
    def __init__(self, first: ReplicaCheck) -> None:
        self.latest = first
        self.last_bad: ReplicaCheck | None = None
        self.last_failure: ReplicaCheck | None = None
        # Since when it has not failed.
        self.good_since = first.at
        # When its latest successes began.
        self._worked: tuple[float, ...] = ()
        self.failing = Debounce()
        # Until it works again: its own metrics or a pod that works show that the fault is its own;
        # or it fails while the route works, so the fault is in how we ask it.
        self.at_fault = self.misasked = False
        self._excused, self._counted_until = False, 0.0

    def add(self, check: ReplicaCheck, threshold: int) -> None:
        before = self.latest
        # A busy engine's queue empties now and then, so it takes two looks to call it hung.
        in_doubt = check.attempt.timed_out and not check.load and before.state is ReplicaState.BUSY
        self._excused = in_doubt and not self._excused
        self.latest = check = check._replace(load=before.load) if self._excused else check
        failed = check.state is ReplicaState.FAILING
        self.last_bad = self.last_bad if check.state is ReplicaState.OK else check
        self.last_failure = check if failed else self.last_failure
        if before.state is not ReplicaState.OK and not (before.state is check.state is ReplicaState.BUSY):
            self.good_since = check.at
        self._worked = (*self._worked[-3:], check.at) if check.state is ReplicaState.OK else ()
        # Where it wants a key, its metrics are all that can ever clear it.
        works = check.state in WORKING or (check.state is ReplicaState.UNKNOWN and check.load is not None)
        if not (failed or works):
            self.failing.streak = 0
        # Two requests that hang side by side are one piece of news.
        elif check.at >= self._counted_until:
            self._counted_until = check.ended
            self.failing.note(failed, check.at, threshold)
        self.at_fault |= failed and check.load is not None
        if works and not self.failing.open:
            self.at_fault = self.misasked = False

    def during(self, start: float, end: float) -> ReplicaCheck | None:
        """What it says of a fault that was seen from `start` to `end`. A later recovery clears no one."""
        late_success = self._worked and not any(start <= at <= end for at in self._worked)
        check, failure = self.last_bad if late_success else self.latest, self.last_failure
        if not check or check.at < start:
            return None
        if self.misasked and not self.at_fault and check.attempt.status and check.attempt.failed:
            return check._replace(attempt=check.attempt._replace(outcome=Outcome.INCONCLUSIVE))
        # An engine that thaws has a queue to work off, which is not why the requests hung.
        thawed = check.state is ReplicaState.BUSY and self.failing.open and failure and failure.at >= start
        return failure if thawed else check


def compare_replicas(replicas: Collection[ReplicaRecord]) -> None:
    """Those that fail together, and recover one by one, never failed beside one that worked."""
    working = [checks for checks in replicas if checks.latest.state in WORKING]
    for checks in (checks for checks in replicas if checks.latest.state is ReplicaState.FAILING):
        checks.at_fault |= any(other.good_since <= checks.latest.at <= other.latest.at for other in working)
